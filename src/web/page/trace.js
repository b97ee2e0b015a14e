// The whole run on one strip: time runs to the right, and each worker has a row.

import { go } from "./address.js";
import { h, refresh, svg } from "./dom.js";
import { hue } from "./format.js";

/** With more bars than this, gaps between them would hide them. */
const MOST_PARTED = 150;

export function trace() {
  const [strip, legend] = [svg("svg", { preserveAspectRatio: "none" }), h("p.legend")];
  const onclick = ({ target }) => target.dataset.step && go({ step: target.dataset.step });
  // The timeline says all this in words.
  const element = h("div.trace", { onclick, "aria-hidden": "true" }, strip, legend);
  const [bars, open, roles] = [new Map(), new Set(), new Set()];
  let rows = 1;
  return {
    element,
    /** @type {(run: import("./types.js").Run, changed: import("./types.js").Entry[], now: number) => void} */
    update({ entries }, changed, now) {
      for (const entry of [...changed, ...[...open].map((id) => entries[id])]) {
        if (entry.type !== "step" || entry.kind === "pipeline" || entry.kind === "batch") continue;
        if (!bars.has(entry.id)) {
          let task = entry;
          while (task && task.type !== "task") task = entries[task.parent];
          const row = task?.slot ?? 0;
          rows = Math.max(rows, row + 1);
          if (entry.kind === "agent") roles.add(entry.what);
          const title = svg("title", [entry.task, entry.what].filter(Boolean).join(": "));
          const bar = svg(
            `rect.${entry.kind === "agent" ? hue(entry.what) : ""}`,
            { x: entry.start, y: row, height: 1, "data-step": entry.step },
            title,
          );
          bars.set(entry.id, strip.appendChild(bar));
        }
        const end = entry.end ?? (entry.undone ? entry.start : now);
        bars.get(entry.id).setAttribute("width", Math.max(0, end - entry.start));
        bars.get(entry.id).classList.toggle("undone", entry.undone);
        open[entry.end == null ? "add" : "delete"](entry.id);
      }
      strip.setAttribute("viewBox", `0 0 ${Math.max(now, 0.001)} ${rows}`);
      const caption = rows > 1 ? "Steps over time, a row for each worker" : "Steps over time";
      refresh(legend, [rows, roles.size], () => [
        h("span", caption),
        [...roles].map((role) => h("span", h(`i.swatch.${hue(role)}`), role)),
      ]);
      element.style.setProperty("--rows", rows);
      element.classList.toggle("parted", bars.size <= MOST_PARTED);
    },
  };
}
