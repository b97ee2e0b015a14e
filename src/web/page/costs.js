// Cost and time by role and by cycle, for one run or for two on the same scales.

import { go, here, link } from "./address.js";
import { get, isReport } from "./api.js";
import { empty, fill, h, load, section } from "./dom.js";
import { hue, money, runName, span, verdict } from "./format.js";

const MEASURES = [
  { field: "cost_usd", title: "Cost", show: money, units: [1] },
  { field: "seconds", title: "Time", show: span, units: [3600, 60, 1] },
];
/** Past this many cycles, neighbours are added up into one column. */
const MOST_COLUMNS = 120;

/** @type {() => import("./types.js").View} */
export function costsView() {
  const [picker, charts] = [h("div"), h("div")];
  let shown;
  return {
    element: h("div.page", h("header.headline", h("h1", "Cost and time"), picker), charts),
    update({ standing, entries }) {
      const { against } = here();
      const facts = JSON.stringify([against, standing.cost_usd, standing.outcome, entries.length]);
      if (facts === shown) return;
      if (!shown && !isReport)
        get("api/runs").then(
          (runs) => fill(picker, choice(runs, standing.run, against)),
          () => {},
        );
      shown = facts;
      load(charts, async () =>
        compare(await Promise.all([standing.run, against].filter(Boolean).map((id) => get(`api/runs/${id}/costs`)))),
      );
    },
  };
}

const name = (run) => [run.project, runName(run.run), run.pipeline, run.strategy].filter(Boolean).join(" · ");

function choice(runs, own, against) {
  const others = runs.filter((run) => run.run !== own).reverse();
  if (!others.length)
    return h("p.soft", "To compare with another project's runs: ", h("code", "pipe ui --compare DIR"));
  const options = others.map((run) => h("option", { value: run.run, selected: run.run === against }, name(run)));
  const onchange = ({ target }) => go({ against: target.value });
  return h("label", "Compare with", h("select", { onchange }, h("option", { value: "" }, "no other run"), options));
}

function compare(runs) {
  if (runs.every((run) => !run.by_cycle.length))
    return empty("No agent has run yet", "Charts appear with the first cycle.");
  const roles = [...new Set(runs.flatMap((run) => run.by_cycle.map((cycle) => cycle.role)))];
  const row = (draw) => h("div.sides", { "--sides": runs.length }, runs.map(draw));
  const longest = Math.max(...runs.map((run) => run.by_cycle.length));
  const width = Math.ceil(longest / MOST_COLUMNS);
  const columns = ({ field, title, show, units }) => {
    const series = runs.map((run) => grouped(run.by_cycle, width, field));
    const scale = {
      top: ceiling(
        series.flat().map((column) => column.value ?? 0),
        units,
      ),
      slots: Math.ceil(longest / width),
      show,
    };
    return section(
      `${title} by cycle`,
      width > 1 && `${width} cycles a column`,
      row((_, index) => byCycle(series[index], scale, index === 0)),
    );
  };
  const most = (field) =>
    Math.max(...runs.flatMap((run) => Object.values(run.by_role).map((share) => share[field] ?? 0)));
  return [
    row((run, index) => totals(run, index > 0 && runs[0])),
    section(
      "By role",
      "failed and rewound attempts included",
      row((run) => byRole(run, roles, most)),
    ),
    MEASURES.map(columns),
  ];
}

function totals(run, base) {
  const figure = (title, field, show) => {
    const change = base && base[field] && run[field] != null && Math.round((run[field] / base[field] - 1) * 100);
    return h(
      "div",
      h("dt", title),
      h("dd", h("b", show(run[field])), !!change && h("span.soft", ` ${change > 0 ? "+" : "−"}${Math.abs(change)}%`)),
    );
  };
  const [word, tone] = verdict(run);
  return h(
    "div.totals",
    h("p", h("span", name(run)), h(`span.status.${tone}`, word)),
    h("dl", figure("Cost", "cost_usd", money), figure("Time", "seconds", span), figure("Cycles", "cycles", String)),
  );
}

function byRole(run, roles, most) {
  const row = (role) => {
    const share = Object.hasOwn(run.by_role, role) && run.by_role[role];
    const bar = ({ field, show }) =>
      h(
        "td",
        share &&
          h("div.bar-cell", h("span", show(share[field])), h("i", { "--share": share[field] / most(field) || 0 })),
      );
    return h(
      `tr.${hue(role)}`,
      h("th", { scope: "row" }, h("i.swatch"), role),
      h("td.count", share ? share.steps : "–"),
      MEASURES.map(bar),
    );
  };
  return h(
    "table.roles",
    h("thead", h("tr", h("th", "Role"), h("th.count", "Steps"), h("th", "Cost"), h("th", "Time"))),
    h("tbody", roles.map(row)),
  );
}

/** A column takes the colour of its largest cycle, and opens that step. */
function grouped(cycles, width, field) {
  return Array.from({ length: Math.ceil(cycles.length / width) }, (_, index) => {
    const group = cycles.slice(index * width, (index + 1) * width);
    const known = group.filter((cycle) => cycle[field] != null);
    const largest = known.reduce((one, other) => (other[field] > one[field] ? other : one), group[0]);
    return {
      ...largest,
      cycle: group[0].cycle,
      value: known.length ? known.reduce((sum, cycle) => sum + cycle[field], 0) : null,
    };
  });
}

/** A round number that no value passes, in the largest unit that suits them. */
function ceiling(values, units) {
  const most = Math.max(...values);
  const unit = units.find((one) => one <= most) ?? 1;
  const power = unit * 10 ** Math.floor(Math.log10(most / unit));
  return [1, 1.5, 2, 3, 4, 6, 8, 10].map((times) => times * power).find((top) => top >= most) ?? 0;
}

function byCycle(series, { top, slots, show }, opens) {
  if (series.every((column) => column.value == null))
    return h("p.soft", "Not known: no agent of this run has reported a cost.");
  const every = Math.ceil(slots / 16);
  const column = ({ step, cycle, role, value }, index) => {
    const label = `Cycle ${cycle}, ${role}: ${show(value)}`;
    const attributes = {
      href: opens && link({ step }),
      title: label,
      "aria-label": label,
      "--share": value / top || 0,
    };
    return h(`${opens ? "a" : "span"}.${hue(role)}`, attributes, h("i"), index % every === 0 && h("small", cycle));
  };
  const axis = h(
    "div.axis",
    [top, top / 2, 0].map((value) => h("span", value ? show(value) : "0")),
  );
  return h("div.chart", axis, h("div.columns", { "--slots": Math.max(slots, 8) }, series.map(column)));
}
