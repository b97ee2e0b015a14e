// The project's knowledge: focus, task board, changelog, decisions and directives.

import { get } from "./api.js";
import { h, load, prose, section } from "./dom.js";

/** @type {() => import("./types.js").View} */
export function knowledgeView() {
  const element = h("div.page");
  let shown;
  return {
    element,
    update({ standing, head, latest, entries }) {
      const taken = entries
        .filter((entry) => latest && entry.type === "task" && entry.end == null && !entry.undone)
        .map((entry) => entry.task);
      const facts = JSON.stringify([head, standing.cycles, standing.outcome, taken]);
      if (facts === shown) return;
      shown = facts;
      load(element, async () => page(await get(`api/runs/${standing.run}/knowledge`), latest, taken));
    },
  };
}

/** A task that a worker has `taken` stays in the backlog's file until it is merged. */
function page(known, latest, taken) {
  const { project, focus, blockers, objectives, completed, decisions } = known;
  const moved = known.backlog.items.filter(({ id }) => taken.includes(id));
  const backlog = {
    items: known.backlog.items.filter((one) => !moved.includes(one)),
    total: known.backlog.total - moved.length,
  };
  const in_progress = { items: [...known.in_progress.items, ...moved], total: known.in_progress.total + moved.length };
  const directives = [...known.directives, ...known.strategy_directives.map((one) => ({ ...one, inherited: true }))];
  const column = (title, tasks, none) =>
    h(
      "div",
      { "--weight": Math.min(tasks.total, 4) },
      h("h3", title, " ", h("span.soft", tasks.total)),
      list("ul.cards", tasks, task, none),
    );
  return [
    h("header.intro", h("h1", prose(project?.name || "This project")), h("p.soft", prose(project?.description))),
    !latest && h("p.warn", "This is the project as it is now, after later runs."),
    focus && h("div.banner.live", h("p", h("b", "Focus"), " ", prose(focus))),
    blockers.map((blocker) => h("div.banner.bad", h("p", h("b", "Blocked"), " ", prose(blocker)))),
    objectives.total > 0 && section("Objectives", "", list("ul.list", objectives, objective)),
    section(
      "Tasks",
      "",
      h(
        "div.board",
        column("Backlog", backlog, "Nothing waits."),
        column("In progress", in_progress, "Nothing is under way."),
        column("Completed", completed, "Nothing is finished yet."),
      ),
    ),
    h(
      "div.sides",
      { "--sides": 2 },
      section(
        "Changelog",
        "newest first",
        list("ul.list", completed, change, "A completed task's summary appears here."),
      ),
      section(
        "Decisions",
        "newest first",
        list(
          "ul.list",
          decisions,
          (one) => pair(one.decision, prose(one.reason)),
          "No agent has recorded a decision yet.",
        ),
      ),
    ),
    section(
      "Directives",
      "rules that bind the agents",
      list("ul.list", whole(directives), directive, "Neither the project nor its strategy has any."),
    ),
  ];
}

const whole = (items) => ({ items, total: items.length });
const pair = (text, below) => [h("p", prose(text)), h("p.soft", below)];

function list(tag, { items, total }, draw, none) {
  if (!total) return h("p.soft.none", none);
  return h(
    tag,
    items.map((item) => h("li", draw(item))),
    total > items.length && h("li.soft", `${total - items.length} more are in .knowledge/`),
  );
}

function task({ id, title, description, priority, depends_on }) {
  const facts = [
    h("code", prose(id)),
    priority != null && ["priority ", prose(priority)],
    depends_on?.length > 0 && ["after ", prose([depends_on].flat().join(", "))],
  ];
  const head = [
    h("p", prose(title)),
    h(
      "p.facts",
      facts.filter(Boolean).map((fact) => h("span", fact)),
    ),
  ];
  return description ? h("details", h("summary", head), h("p.words.soft", prose(description))) : head;
}

function change({ id, title, summary }) {
  return pair(summary || title, [h("code", prose(id)), " ", summary && prose(title)]);
}

function objective({ title, metric, target }) {
  return pair(title, [prose(metric), target != null && [metric ? ": " : "", prose(target)]]);
}

function directive({ id, rule, evidence, roles, inherited }) {
  return pair(rule, [
    h("code", id),
    inherited ? " from the strategy" : " learned here",
    roles?.length > 0 && `, for ${roles.join(", ")}`,
    ". ",
    prose(evidence),
  ]);
}
