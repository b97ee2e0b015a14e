// The bar at the top: the project, its runs, the views, the report and the theme.

import { go, link } from "./address.js";
import { get, isReport } from "./api.js";
import { h, refresh, svg } from "./dom.js";
import { runName, verdict } from "./format.js";

const NAMES = { run: "Run", costs: "Cost and time", knowledge: "Knowledge", pipeline: "Pipeline" };

export function bar() {
  const [project, picker, views, report] = [
    h("span.project"),
    h("span"),
    h("nav", { "aria-label": "Views" }),
    h("span"),
  ];
  const mark = svg(
    "svg.mark",
    { viewBox: "0 0 20 20", "aria-hidden": "true" },
    svg("path", { d: "M3 15h4a3 3 0 0 0 3-3V8a3 3 0 0 1 3-3h4" }),
  );
  const links = Object.entries(NAMES).map(([name, title]) => h("a", { "data-view": name }, title));
  views.append(...links);
  return {
    element: h(
      "header.bar",
      h("span.brand", mark, "pipe"),
      project,
      picker,
      views,
      h("span.tools", report, themeButton()),
    ),
    /** @type {(site: import("./types.js").Site, run: ?import("./types.js").Run, view: string) => void} */
    update(site, run, view) {
      const id = run?.standing.run;
      refresh(project, site.project, () => site.project);
      refresh(
        picker,
        [site.runs, id, run?.standing.outcome],
        () => site.runs.length > !!id && runPicker(site.runs, id),
      );
      refresh(report, id, () =>
        isReport
          ? h("span.soft", "Report")
          : id && h("a.button", { href: `api/runs/${id}/report`, download: `pipe-run-${id}.html` }, "Save report"),
      );
      for (const one of links) {
        one.href = link({ view: one.dataset.view });
        one.hidden = one.dataset.view === "pipeline" && !site.authoring;
        one.ariaCurrent = one.dataset.view === view ? "page" : null;
      }
    },
  };
}

/**
 * Choosing the latest run goes on to follow whichever is the latest.
 * @type {(ids: string[], shown?: string) => HTMLElement}
 */
function runPicker(ids, shown) {
  const options = new Map(ids.map((id) => [id, h("option", { value: id, selected: id === shown }, runName(id))]));
  const describe = (run) => options.get(run.run)?.append(` · ${run.pipeline} · ${verdict(run)[0].toLowerCase()}`);
  get("api/runs").then(
    (runs) => runs.forEach(describe),
    () => {},
  );
  const onchange = ({ target }) => go({ run: target.value === ids.at(-1) ? null : target.value, against: null });
  return h(
    "select",
    { "aria-label": "Run", onchange },
    !shown && h("option", "Choose a run"),
    [...options.values()].reverse(),
  );
}

function themeButton() {
  const root = document.documentElement;
  // A browser may refuse a file its storage.
  root.dataset.theme = (!isReport && sessionStorage.theme) || "";
  const onclick = () => {
    const dark = root.dataset.theme
      ? root.dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
    if (!isReport) sessionStorage.theme = root.dataset.theme;
  };
  const icon = svg(
    "svg",
    { viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("circle", { cx: 8, cy: 8, r: 6.25, fill: "none", stroke: "currentColor", "stroke-width": 1.5 }),
    svg("path", { d: "M8 2a6 6 0 0 1 0 12z", fill: "currentColor" }),
  );
  return h("button.icon", { onclick, "aria-label": "Switch between light and dark", title: "Light or dark" }, icon);
}
