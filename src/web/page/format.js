// Numbers and states in words, and the colour of each role.

import { isReport } from "./api.js";

/** A cost that is not known is never shown as nothing. @type {(usd: ?number) => string} */
export const money = (usd) => (usd == null ? "unknown" : `$${usd.toFixed(2)}`);

/** A length of time, in its two largest units. @type {(seconds: number) => string} */
export function span(seconds) {
  const two = (number) => String(Math.floor(number) % 60).padStart(2, "0");
  if (seconds < 10) return `${seconds.toFixed(1)}s`;
  if (seconds < 60) return `${Math.floor(seconds)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${two(seconds)}s`;
  return `${Math.floor(seconds / 3600)}h ${two(seconds / 60)}m`;
}

const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @type {(timestamp: string) => string} */
export const moment = (timestamp) => dates.format(new Date(timestamp));

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(id: string) => string} */
export const runName = (id) => `Run ${id.split("-")[0]}`;

/** How far a run is by now. @type {(run: import("./types.js").Run) => number} */
export const elapsed = ({ standing, received }) =>
  standing.seconds + (standing.live && !isReport ? (performance.now() - received) / 1000 : 0);

/**
 * A name and what goes with it, from `"sent_back"` or `{next: 0}` as events spell them.
 * @type {(value: unknown) => [string, unknown?]}
 */
export const variant = (value) => (value instanceof Object ? Object.entries(value)[0] : [value]);

const OUTCOMES = {
  success: ["Succeeded", "good"],
  failed: ["Failed", "bad"],
  limit: ["Reached a limit", "bad"],
  stuck: ["Stuck", "bad"],
  paused: ["Paused", "warn"],
  stopped: ["Stopped", "warn"],
};

/**
 * A word for how a run stands, and its tone.
 * @type {(standing: Partial<import("./types.js").Standing>) => [string, string]}
 */
export function verdict({ outcome, crashed, question, waiting_until }) {
  if (crashed) return ["Crashed", "bad"];
  if (question && (!outcome || outcome === "paused")) return ["Needs an answer", "warn"];
  if (outcome) return OUTCOMES[outcome];
  return new Date(waiting_until) > new Date() ? ["Waiting", "warn"] : ["Running", "live"];
}

const hues = new Map();

/** The class that colours a role, the same in every view. @type {(role: string) => string} */
export function hue(role) {
  if (!hues.has(role)) hues.set(role, `hue${hues.size % 8}`);
  return hues.get(role);
}
