// The pipeline as it is saved: its graph, what `pipe check` finds, and a dry run.

import { follow } from "./api.js";
import { empty, fill, h, prose, section } from "./dom.js";
import { counted } from "./format.js";
import { graph } from "./graph.js";
import { walk } from "./walk.js";

/** @type {() => import("./types.js").View} */
export function draftView() {
  const [heading, found, picture] = [h("div.headline", h("h1", "Checking…")), h("div"), graph()];
  const dry = walk((position, tone) => picture.light(position, tone));
  const element = h(
    "div.run",
    h("div.summary", heading),
    h("div.panes", picture.element, h("div.pane.bench", found, dry.element)),
  );

  const close = follow("api/draft", (draft) => {
    const { findings = [], graphs, error } = draft;
    fill(heading, headline(draft));
    // A file is often broken between two saves. The last picture stays, dimmed.
    picture.element.classList.toggle("stale", !graphs);
    dry.element.hidden = !graphs;
    if (graphs) picture.draw(graphs);
    picture.flag(graphs ? findings : []);
    const show = (one) => {
      picture.flag(findings, one.place);
      if (one.scenario) dry.play(one.scenario);
    };
    const list =
      findings.length > 0 &&
      section(
        "Findings",
        "as pipe check reports them",
        findings.map((one) => finding(one, show)),
      );
    fill(found, error ? empty("The pipeline cannot be read", error) : list);
    if (graphs) dry.replay(findings.find((one) => one.severity === "error" && one.scenario)?.scenario);
  });
  return { element, close };
}

function headline({ name, description, errors, warnings, error, fewest_cycles, most_cycles }) {
  let [word, tone] = most_cycles == null ? ["Proof inconclusive", "warn"] : ["Sound", "good"];
  if (warnings) [word, tone] = [`${word}, with ${counted(warnings, "warning")}`, "warn"];
  if (errors || error) [word, tone] = [counted(errors ?? 1, "error"), "bad"];
  const facts = [
    description,
    fewest_cycles != null && `succeeds in ${counted(fewest_cycles, "cycle")} at the fewest`,
    most_cycles != null && `takes ${most_cycles} at the most, with no step sent back`,
    "redrawn as you save",
  ];
  return [
    h(
      "div.heading",
      h("h1", name ?? "The pipeline does not load"),
      h(
        "p.facts",
        facts.filter(Boolean).map((fact) => h("span", fact)),
      ),
    ),
    h(`span.status.${tone}`, { role: "status" }, word),
  ];
}

function finding(one, show) {
  const { severity, code, message, help, file, line, column, excerpt, path, place, scenario } = one;
  return h(
    `article.finding.${severity === "error" ? "bad" : "warn"}`,
    h("h3", prose(message)),
    h("p.facts", h("span", `${severity}: ${code}`), file && h("span", h("code", `${file}:${line}:${column}`))),
    excerpt && h("pre", { tabindex: 0 }, excerpt),
    path.length > 0 &&
      h(
        "p.path",
        h("span.soft", "Shortest run: "),
        path.map((phase, index) => [index > 0 && " → ", h("code", phase)]),
      ),
    help && h("p.soft", prose(help)),
    (place || scenario) && h("button", { onclick: () => show(one) }, scenario ? "Play this run" : "Show on the graph"),
  );
}
