// Keeps the run up to date, and shows the view that the address names.

import { go, here } from "./address.js";
import { follow } from "./api.js";
import { bar } from "./bar.js";
import { costsView } from "./costs.js";
import { empty, fill, h } from "./dom.js";
import { draftView } from "./draft.js";
import { verdict } from "./format.js";
import { knowledgeView } from "./knowledge.js";
import { runView } from "./run.js";
import { stepSheet } from "./step.js";

const VIEWS = { run: runView, costs: costsView, knowledge: knowledgeView, pipeline: draftView };

const top = bar();
const main = h("main");
const sheet = stepSheet();
const offline = h(
  "p.offline",
  { role: "alert", hidden: true },
  "The connection is lost, and what you see may be old. Trying again. If pipe ui was restarted, open its new address.",
);
document.body.append(top.element, offline, main, sheet.element);

/** @type {?import("./types.js").Site} */
let site = null;
/** @type {?import("./types.js").Run} */
let run = null;
/** @type {?import("./types.js").View} */
let view = null;
let shown, followed, unfollow;

/** A message with graphs holds the whole run; any other, only the entries that changed. */
function hear({ run: news, ...about }) {
  site = about;
  if (!news) {
    run = null;
    return draw([]);
  }
  const entries = news.graphs ? [] : run.entries;
  for (const entry of news.entries) entries[entry.id] = entry;
  run = { ...run, ...news, entries, received: performance.now() };
  draw(news.entries);
}

/** @param {import("./types.js").Entry[]} changed */
function draw(changed) {
  if (!site) return;
  const asked = here().view ?? (site.authoring ? "pipeline" : "run");
  const name = Object.hasOwn(VIEWS, asked) && (asked !== "pipeline" || site.authoring) ? asked : "run";
  const key = name === "pipeline" ? name : `${name} ${run?.standing.run ?? site.error}`;
  if (key !== shown) {
    view?.close?.();
    view = run || name === "pipeline" ? VIEWS[name]() : { element: nothing() };
    fill(main, view.element);
    [shown, changed] = [key, run?.entries];
  }
  if (run) view.update?.(run, changed);
  top.update(site, run, name);
  sheet.update(run, here().step);
  document.title = [run && verdict(run.standing)[0], site.project, "pipe"].filter(Boolean).join(" · ");
}

function nothing() {
  if (site.error) return empty("This run cannot be read", site.error);
  return empty(
    "No run yet",
    'Start one with `pipe run saas "what to build"`, and it appears here by itself. ' +
      "If the project is in another folder, name it with `pipe ui --project DIR`.",
  );
}

function navigate() {
  const wanted = here().run ?? "";
  if (wanted === followed) return draw([]);
  unfollow?.();
  followed = wanted;
  const address = wanted ? `api/live?${new URLSearchParams({ run: wanted })}` : "api/live";
  unfollow = follow(address, hear, (connected) => (offline.hidden = connected));
}

addEventListener("hashchange", navigate);
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
  const [name, by] = [Object.keys(VIEWS)[Number(event.key) - 1], { j: 1, k: -1 }[event.key]];
  if (name) go({ view: name });
  if (!by) return;
  if (sheet.element.open) return sheet.move(by);
  const steps = [...document.querySelectorAll("a.step")].filter((step) => step.checkVisibility());
  const at = steps.indexOf(document.activeElement);
  (at < 0 ? steps.at(by > 0 ? 0 : -1) : steps[at + by])?.focus();
});
// Clocks run between events.
setInterval(() => run?.standing.live && offline.hidden && draw([]), 1000);
navigate();
