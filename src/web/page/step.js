// One step, opened: what came of it, its prompt, transcript, diff and checks.

import { go, link } from "./address.js";
import { get } from "./api.js";
import { diff } from "./diff.js";
import { empty, fill, h, load, prose, refresh, section } from "./dom.js";
import { elapsed, hue, moment, money, span, variant } from "./format.js";
import { reader } from "./reader.js";

/** @typedef {import("./types.js").Entry} Entry */

const RULES = {
  always: "An `always` edge held",
  sent_back: "The step was sent back",
  cadence: "The review cadence decided",
  next: "The first edge of `next` that held",
  on_limit: "An `on_limit` edge held",
};
const RESULTS = {
  passed: "passed",
  cached: "passed before on this tree",
  failed: "failed",
  left_out: "left out of this recording",
};
/** How often an open step that is in flight is read again. */
const REREAD_MS = 1000;

export function stepSheet() {
  const [title, tabs, body] = [
    h("div.sheet-title"),
    h("nav", { "aria-label": "Parts of the step" }),
    h("div.sheet-body", { tabindex: 0, autofocus: true }),
  ];
  const button = (label, sign, onclick) => h("button.icon", { "aria-label": label, title: label, onclick }, sign);
  const buttons = [
    button("Previous step (k)", "↑", () => move(-1)),
    button("Next step (j)", "↓", () => move(1)),
    button("Close (Esc)", "✕", () => element.close()),
  ];
  const element = h(
    "dialog.sheet",
    {
      "aria-label": "Step",
      onclose: () => entry && !element.open && go({ step: null }),
      onclick: ({ target }) => target === element && element.close(),
    },
    h("header", title, h("span.buttons", buttons)),
    tabs,
    body,
  );
  /** @type {?Entry} */
  let entry = null;
  let [run, tab, timer, file] = [null, "Result", null, null];

  function move(by) {
    const steps = run.entries.filter((one) => one.type === "step");
    const next = steps[steps.findIndex((one) => one.id === entry.id) + by];
    if (next) location.replace(link({ step: next.step }));
  }

  async function part() {
    const [shown, base] = [entry, `api/runs/${run.standing.run}/steps/${entry.step}`];
    const details = await get(base);
    if (tab === "Result") return result(shown, details);
    if (tab === "Checks") return checks(details, base);
    if (tab === "Diff" && details.commit) return diff(await get(`${base}/diff`));
    if (tab === "Diff")
      return shown.end == null
        ? empty("No diff yet", "A step's changes are committed when it finishes.")
        : empty("This step changed no file");
    const names = details.files.filter((name) => /^\d+-/.test(name) && name.includes("prompt") === (tab === "Prompt"));
    if (!names.length)
      return empty(
        `This step has no ${tab.toLowerCase()}`,
        run.scenario && tab === "Transcript" && "A scenario stood in for the agent.",
      );
    const key = `${base} ${names}`;
    if (file?.key === key) await file.reread();
    else file = { key, ...(await reader(base, names)) };
    return file.element;
  }

  function choose(name) {
    const names =
      entry.kind === "agent"
        ? ["Result", "Prompt", "Transcript", "Diff", "Checks"]
        : ["Result", "Output", "Diff", "Checks"];
    [tab, file] = [names.includes(name) ? name : "Result", null];
    refresh(tabs, names, () => names.map((one) => h("button", { onclick: () => choose(one) }, one)));
    for (const one of tabs.children) one.ariaCurrent = one.textContent === tab ? "true" : null;
    load(fill(body), part);
  }

  function reread() {
    timer = null;
    if (!entry) return;
    // A reader redraws itself, and keeps its place.
    if (file)
      part().then(
        (content) => content.isConnected || fill(body, content),
        () => {},
      );
    else load(body, part);
  }

  return {
    element,
    move,
    /** @type {(fresh: ?import("./types.js").Run, step?: string) => void} */
    update(fresh, step) {
      const [before, other] = [entry, fresh?.standing.run !== run?.standing.run];
      [run, entry] = [fresh, step && fresh?.entries.find((one) => one.step === Number(step))];
      if (!entry) return element.close();
      const now = entry.end ?? elapsed(run);
      refresh(title, [entry, now], () => heading(entry, now));
      if (!element.open) element.showModal();
      if (other || entry.id !== before?.id) choose(before ? tab : "Result");
      else if (entry !== before) timer ??= setTimeout(reread, REREAD_MS);
    },
  };
}

/** @type {(entry: Entry, now: number) => import("./dom.js").Child} */
function heading(entry, now) {
  const agent = entry.kind === "agent";
  const facts = [
    agent && `Cycle ${entry.cycle}`,
    h("code", entry.entered),
    entry.task && ["task ", h("code", entry.task)],
    moment(entry.at),
    span(now - entry.start),
    agent && `cost ${money(entry.cost_usd)}`,
    entry.undone && "rewound",
  ];
  return [
    h("h2", agent && h(`i.swatch.${hue(entry.what)}`), entry.what),
    h(
      "p.facts",
      facts.filter(Boolean).map((fact) => h("span", fact)),
    ),
  ];
}

/** @param {Entry} entry */
function result({ kind, routes, end, message }, { attempts, claim, commit, restored }) {
  const said = attempts.map(({ attempt, report: { ending, message, cost_usd, outputs = {} } }) => {
    const how = variant(ending)[0].replaceAll("_", " ");
    const name =
      attempts.length > 1 ? `Attempt ${attempt}` : ({ agent: "Final message", ask: "Answer" }[kind] ?? "Result");
    const text = message.trim()
      ? h(kind === "agent" || kind === "ask" ? "p.words" : "pre", kind === "agent" ? prose(message) : message)
      : h("p.soft", "Nothing was said.");
    const aside = [
      how !== "done" && h("span.warn", how),
      attempts.length > 1 && kind === "agent" && ` · ${money(cost_usd)}`,
    ];
    return section(
      name,
      aside,
      text,
      Object.entries(outputs).map(([name, value]) => h("p", h("code", `${name} = ${value}`))),
    );
  });
  const facts = [
    claim && ["Claimed", h("code", claim)],
    ...routes.map(({ to, rule, reason }) => [
      "Went to",
      [h("code", to), h("p.soft", prose(RULES[variant(rule)[0]]), reason ? [": ", prose(reason)] : ".")],
    ]),
    ...restored.flat().map(({ path, reason }) => ["Restored", [h("code", path), h("p.soft", prose(reason))]]),
    commit && ["Commit", h("code", commit.slice(0, 12))],
  ].filter(Boolean);
  if (!said.length && end == null)
    return empty("No result yet", "The transcript or output shows what the step has done so far.");
  return [
    said.length ? said : message && section("Result", "", h("p.words", prose(message))),
    facts.length > 0 &&
      section(
        "What came of it",
        "",
        h(
          "dl.table",
          facts.map(([name, value]) => [h("dt", name), h("dd", value)]),
        ),
      ),
  ];
}

function checks({ checks, files }, base) {
  if (!checks.length) return empty("No check has run for this step");
  // A task's checks run again on the merged code, and the last result stands.
  const last = [...new Map(checks.map((check) => [check.name, check])).values()];
  last.sort(
    (one, other) => (other.result === "failed") - (one.result === "failed") || one.name.localeCompare(other.name),
  );
  return last.map(({ name, result, output, log }) => {
    const content = h("div");
    const fetched = async () =>
      files.includes(log) ? (await reader(base, [log])).element : h("pre", output || "It printed nothing here.");
    const ontoggle = ({ target }) => target.open && !content.hasChildNodes() && load(content, fetched);
    const summary = h(
      "summary",
      h("b", name),
      h(`span.${{ failed: "bad", left_out: "warn" }[result] ?? "good"}`, RESULTS[result]),
    );
    return h("details.fold", { open: result === "failed", ontoggle }, summary, content);
  });
}
