// A dry run, a step at a time. The page only collects each step's result; the server's machine routes.

import { post } from "./api.js";
import { fill, h, prose } from "./dom.js";
import { verdict } from "./format.js";
import { gauges } from "./gauges.js";
import { timeline } from "./timeline.js";

/** Kept while another view is open. Until the author steers, the run shown is the first error's. */
let [scenario, steered] = [{ step: [] }, false];

/** @param {(position: ?import("./types.js").Position, tone: string) => void} light */
export function walk(light) {
  const [steps, dials, next, file] = [timeline(), h("dl.gauges"), h("div.next"), h("pre", { tabindex: 0 })];
  const title = h("h2");
  const back = h("button", { onclick: () => play({ ...scenario, step: scenario.step.slice(0, -1) }) }, "Back");
  const again = h("button", { onclick: () => play({ step: [] }) }, "Start over");
  const saved = h(
    "details.fold",
    h("summary", h("b", "This run as a scenario"), h("span.soft", "for pipe test")),
    file,
  );
  const element = h(
    "section.walk",
    h("header.rule", title, h("span.buttons", back, again)),
    dials,
    steps.element,
    next,
    saved,
  );
  let turn = 0;

  async function play(chosen, { quietly = false } = {}) {
    const mine = ++turn;
    [scenario, steered] = [chosen, steered || !quietly];
    fill(title, !steered && chosen.step.length ? "Dry run: the shortest way to the first error" : "Dry run");
    back.disabled = again.disabled = saved.hidden = !scenario.step.length;
    const played = await post("api/walk", scenario).catch((error) => ({ mismatch: error.message, entries: [] }));
    if (mine !== turn) return;
    const { position, entries, outcome, mismatch } = played;
    light(scenario.step.length ? position : null, outcome ? verdict({ outcome })[1] : "live");
    gauges(dials, position?.gauges.filter(({ kind }) => kind !== "cost" && kind !== "time") ?? []);
    steps.update(entries, entries, { now: 0, live: !outcome, dry: true });
    fill(file, played.toml);
    const take = (step) => play({ ...scenario, step: [...scenario.step, step] });
    fill(
      next,
      played.next && form(played.next, take),
      mismatch && h("div.banner.warn", h("p", prose(mismatch), " Go back, or start over.")),
    );
    if (!quietly) (next.querySelector("button") ?? back).focus();
  }

  return { element, play, replay: (offered = { step: [] }) => play(steered ? scenario : offered, { quietly: true }) };
}

/** Asks how one step went. What is left as it was stays out of the scenario. */
function form(waiting, take) {
  const { phase, task, kind, role, question, claims, checks, values } = waiting;
  const [agent, writers] = [kind === "agent", []];
  const field = (label, input, write) => {
    writers.push((step) => write(step, input));
    return h("label", input.type === "checkbox" ? [input, label] : [label, input]);
  };
  const tick = (label, checked, change) =>
    field(
      label,
      h("input", { type: "checkbox", checked }),
      (step, input) => input.checked !== checked && change(step, input.checked),
    );
  const entry = (label, attributes, change) =>
    field(
      label,
      h("input", attributes),
      (step, input) => input.value !== input.defaultValue && change(step, input.value),
    );
  const count = (label, key) =>
    waiting[key] != null &&
    entry(
      label,
      { type: "number", min: 0, max: 10000, required: true, value: waiting[key] },
      (step, value) => (step[key] = Number(value)),
    );
  const choose = (label, key, options) =>
    field(
      label,
      h(
        "select",
        options.map((value) => h("option", { value }, value || "nothing")),
      ),
      (step, { value }) => value && (step[key] = value),
    );
  const named = ({ table, key, value }) =>
    entry(
      h("code", `${table}.${key}`),
      { value: typeof value === "string" ? value : JSON.stringify(value ?? undefined) },
      (step, text) => {
        (step[table] ??= {})[key] = table === "knowledge" ? literal(text) : text;
      },
    );

  const groups = question
    ? [[choose(question[0], "answer", question[1])]]
    : [
        [
          claims.length > 0 && agent && choose("Claims", "claim", ["", ...claims]),
          count("Open tasks", "open_tasks"),
          count("Open plan items", "plan_open"),
          values.map(named),
        ],
        [
          !agent && tick("Succeeds", true, (step) => (step.ok = false)),
          kind !== "action" && tick("Changes code", waiting.changed, (step, on) => (step.changed = on)),
          agent && waiting.said_done && tick("Says it is done", false, (step) => (step.message = "<DONE/>")),
          agent && tick("Runs out of turns", false, (step) => (step.out_of_turns = true)),
        ],
        checks.map((name) => tick([h("code", name), " passes"], true, (step) => ((step.checks ??= {})[name] = false))),
      ];
  const onsubmit = (event) => {
    event.preventDefault();
    const step = { phase, task };
    writers.forEach((write) => write(step));
    take(step);
  };
  const title = h(
    "h3",
    "How does ",
    role ?? "the step",
    " do in ",
    h("code", phase),
    task && [" for ", h("code", task)],
    "?",
  );
  return h(
    "form",
    { onsubmit },
    title,
    groups.map((fields) => h("div.fields", fields)),
    h("button.primary", "Take the step"),
  );
}

/** `true` and `3` are values, and anything else is text. */
function literal(text) {
  try {
    return JSON.parse(text) ?? text;
  } catch {
    return text;
  }
}
