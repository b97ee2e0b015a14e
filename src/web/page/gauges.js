// Each limit as a gauge, and the countdown to each review.

import { h, refresh } from "./dom.js";
import { money, span } from "./format.js";

const NAMES = { cycles: "Cycles", cost: "Cost", time: "Time", stalls: "Stalls", retries: "Retries" };
/** Up to this limit, a count is drawn as that many cells. */
const MOST_CELLS = 12;

/** @type {(element: HTMLElement, all: import("./types.js").Gauge[], unpriced?: boolean) => void} */
export function gauges(element, all, unpriced) {
  refresh(element, all, () => all.map((one) => gauge(one, unpriced)));
}

function gauge({ kind, phase, used, limit }, unpriced) {
  const show = { cost: money, time: span }[kind] ?? String;
  let [name, value, rest] = [
    NAMES[kind] ?? [kind === "review" ? "Review of " : "Steps of ", h("code", phase)],
    show(used),
    limit == null ? "no limit" : `of ${show(limit)}`,
  ];
  if (kind === "cost" && unpriced && used != null) value += "+";
  if (kind === "review") {
    const left = limit - used;
    [value, rest] = left > 0 ? [`in ${left}`, left === 1 ? "step" : "steps"] : ["due", "next"];
  }
  const share = limit ? Math.min(1, (used ?? 0) / limit) : 0;
  const tone = kind !== "review" && share >= 0.8 ? "warn" : "";
  const cells = show === String && limit <= MOST_CELLS ? limit : 1;
  const meter = { role: "meter", "aria-valuenow": used ?? 0, "aria-valuemax": limit, "aria-label": phase ?? kind };
  return h(
    "div.gauge",
    { "data-gauge": kind },
    h("dt", name),
    h(
      "dd",
      h("b", value),
      " ",
      h("span.soft", rest),
      limit != null && h(`div.meter.${tone}`, { ...meter, "--share": share, "--cells": cells }),
    ),
  );
}
