// The run: how it stands, its limits, its graph and its timeline.

import { controls } from "./controls.js";
import { h, prose, refresh } from "./dom.js";
import { counted, elapsed, moment, runName, verdict } from "./format.js";
import { gauges } from "./gauges.js";
import { graph } from "./graph.js";
import { timeline } from "./timeline.js";
import { trace } from "./trace.js";

/** @type {() => import("./types.js").View} */
export function runView() {
  const [heading, status, dials] = [h("div.heading"), h("span", { role: "status" }), h("dl.gauges")];
  const [picture, steps, strip, steer, count] = [graph(), timeline(), trace(), controls(), h("span.soft")];
  const keys = h("span.keys", h("kbd", "j"), h("kbd", "k"), " to move");
  const element = h(
    "div.run",
    h(
      "div.summary",
      h("div.headline", heading, h("div.actions", status, steer.buttons)),
      steer.banner,
      dials,
      strip.element,
    ),
    h(
      "div.panes",
      picture.element,
      h("section.pane", h("header.pane-title", h("h2", "Timeline"), count, keys), steps.element, steer.composer),
    ),
  );
  return {
    element,
    update(run, changed) {
      const { standing } = run;
      const [[word, tone], now] = [verdict(standing), elapsed(run)];
      refresh(heading, [standing.open_tasks, standing.url, run.inputs], () => describe(run));
      refresh(status, word, () => h(`span.status.${tone}`, word));
      refresh(count, run.entries.length, () => counted(run.entries.filter((entry) => entry.step).length, "step"));
      gauges(
        dials,
        run.position.gauges.map((gauge) => (gauge.kind === "time" ? { ...gauge, used: now } : gauge)),
        run.unpriced,
      );
      steer.update(run);
      strip.update(run, changed, now);
      steps.update(run.entries, changed, { now, live: standing.live });
      picture.draw(run.graphs);
      picture.light(run.position, tone);
    },
  };
}

/** @param {import("./types.js").Run} run */
function describe({ standing, inputs, description, strategy, agent, model, scenario, entries }) {
  const title = inputs.task?.trim() || description || standing.pipeline;
  const facts = [
    runName(standing.run),
    h("code", standing.pipeline),
    strategy && ["strategy ", h("code", strategy)],
    scenario
      ? h("span.warn", prose(`the scenario \`${scenario}\` stands in for the agent`))
      : `agent: ${model ?? agent}`,
    entries[0] && moment(entries[0].at),
    standing.open_tasks > 0 && counted(standing.open_tasks, "open task"),
    standing.url && address(standing.url),
  ];
  return [
    h("h1", { title }, title),
    h(
      "p.facts",
      facts.filter(Boolean).map((fact) => h("span", fact)),
    ),
  ];
}

/** A step wrote it, so only a web address becomes a link. @param {string} url */
function address(url) {
  return /^https?:\/\//.test(url) ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, url) : url;
}
