// Steps in order, those of an included pipeline set in, and workers side by side. Only what changed is redrawn.

import { link } from "./address.js";
import { fill, h, prose } from "./dom.js";
import { hue, money, span } from "./format.js";

/** @typedef {import("./types.js").Entry} Entry */
/** @typedef {{now: number, live: boolean, dry?: boolean}} Clock A dry run has no time, cost or files. */

const MARKS = { passed: "✓", cached: "✓", failed: "✗", left_out: "–" };
const SIGNS = { command: "$", action: "↗", ask: "?", pipeline: "⋯", batch: "∥" };

export function timeline() {
  const list = h("ol.entries");
  // The scroller is laid out from its end, so it stays there as entries come, unless the reader has moved.
  const element = h("div.timeline", list);
  const [rows, open] = [new Map(), new Set()];
  let known;

  /** @type {(entry: Entry, clock: Clock) => {item: HTMLElement, head: HTMLElement, inner?: HTMLElement, foot?: HTMLElement}} */
  function place(entry, { dry }) {
    const holds = entry.type === "task" || entry.kind === "pipeline" || entry.kind === "batch";
    const opens = entry.type === "step" && !dry;
    const head = opens
      ? h("a.step", { href: link({ step: entry.step }), "data-step": entry.step })
      : h(`div.${entry.type}`);
    const [inner, foot] = holds ? [h(entry.kind === "batch" ? "div.workers" : "ol.entries"), h("div.foot")] : [];
    const row = { item: h("li", head, inner, foot), head, inner, foot };
    let into = rows.get(entry.parent)?.inner ?? list;
    if (entry.type === "task") {
      while (into.children.length <= entry.slot)
        into.append(h("ol.entries.worker", { "aria-label": `Worker ${into.children.length + 1}` }));
      into = into.children[entry.slot];
    }
    into.append(row.item);
    rows.set(entry.id, row);
    return row;
  }

  return {
    element,
    /** @type {(entries: Entry[], changed: Entry[], clock: Clock) => void} */
    update(entries, changed, clock) {
      if (entries !== known) {
        [known, changed] = [entries, entries];
        [rows, open].forEach((kept) => kept.clear());
        fill(list);
      }
      for (const entry of new Set([...changed, ...[...open].map((id) => entries[id])])) {
        const { item, head, foot } = rows.get(entry.id) ?? place(entry, clock);
        const flying = entry.type !== "note" && entry.end == null && !entry.undone;
        const status = !flying ? entry.status : clock.live ? "live" : "halted";
        item.className = `entry is-${status}${entry.undone ? " undone" : ""}`;
        if (entry.type === "note") fill(head, h("span.node"), h("p", h("b", entry.label), " ", prose(entry.message)));
        else if (entry.type === "task")
          fill(head, h("code", entry.task), " ", h("b", { title: entry.title }, entry.title));
        else fill(head, step(entry, status, clock), !foot && outcome(entry));
        if (foot) fill(foot, entry.type === "task" ? landing(entry) : outcome(entry));
        open[flying ? "add" : "delete"](entry.id);
      }
    },
  };
}

/** @type {(entry: Entry, status: string, clock: Clock) => import("./dom.js").Child} */
function step(entry, status, { now, dry }) {
  const { kind, what, activity, message } = entry;
  const agent = kind === "agent";
  const figures = !dry && [
    entry.attempts > 1 && h("span.warn", `attempt ${entry.attempts}`),
    entry.undone && h("span", "rewound"),
    status === "halted"
      ? h("span.warn", kind === "ask" ? "unanswered" : "unfinished")
      : (entry.end ?? !entry.undone) && h("span", span((entry.end ?? now) - entry.start)),
    agent &&
      (entry.cost_usd != null || entry.end != null) &&
      h("span", entry.cost_usd == null ? "cost unknown" : money(entry.cost_usd)),
  ];
  const doing =
    status === "live" &&
    activity &&
    (activity.tool ? [h("b", activity.tool.name), " ", activity.tool.detail] : activity.text);
  return [
    h(
      `span.node.${agent ? hue(what) : "sign"}`,
      { title: agent ? `Cycle ${entry.cycle}` : kind },
      agent ? entry.cycle : SIGNS[kind],
    ),
    h(
      "div.line",
      h("b", agent ? what : entry.entered),
      h("code", agent ? entry.entered : what),
      h("span.figures", figures),
    ),
    doing ? h("p.activity", doing) : message && h("p.message", prose(message)),
  ];
}

/** A step's checks, and where the run went from it and why. @type {(entry: Entry) => import("./dom.js").Child} */
function outcome({ checks, routes }) {
  const passed = checks.filter(([, result]) => MARKS[result] === "✓");
  const others = checks.filter((one) => !passed.includes(one));
  const shown = [...others, ...(passed.length > 2 ? [[`${passed.length} checks`, "passed"]] : passed.sort())];
  const check = ([name, result]) =>
    h(`span.check.${result}`, { title: result.replace("_", " ") }, h("i", MARKS[result]), " ", name);
  const route = ({ to, rule, reason }) =>
    rule === "sent_back"
      ? h("span.route.warn", h("span", "↺ sent back"), reason && h("span.why", prose(reason)))
      : h("span.route", h("span", "→ ", h("code", to)), reason && h("span.why", prose(reason)));
  return (
    checks.length + routes.length > 0 &&
    h("p.outcome", checks.length > 0 && h("span.checks", shown.map(check)), routes.map(route))
  );
}

/** @param {Entry} task */
function landing({ status, message }) {
  if (status === "done") return h("p.good", "✓ Merged");
  return status === "failed" && h("p.bad", "✗ Failed, and stays open. ", h("span.soft", prose(message)));
}
