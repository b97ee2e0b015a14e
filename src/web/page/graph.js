// The pipeline's picture, which the server draws, with a run's way or an author's findings marked on it.

import { fill, h, svg } from "./dom.js";
import { variant } from "./format.js";

/** The only markup that the page ever parses. Its text was escaped where it was drawn. */
const policy = globalThis.trustedTypes?.createPolicy("graph", { createHTML: (text) => text });
const parse = (text) =>
  new DOMParser().parseFromString(policy?.createHTML(text) ?? text, "image/svg+xml").documentElement;

/** @type {(place: import("./types.js").Place) => string} */
function key({ pipeline, phase, from, rule, index }) {
  const [name, number = index] = variant(rule);
  return JSON.stringify([pipeline, phase, from, name, number].map((part) => `${part ?? ""}`));
}

export function graph() {
  const canvas = h("div.canvas", { tabindex: 0, role: "group", "aria-label": "The pipeline's graph" });
  const element = h("section.pane.graph", canvas);
  let [figures, parts, lit, focus] = [null, [], "", ""];

  /** Gives the class to the parts at these places, and to no others. */
  function mark(name, places) {
    const keys = new Set(places.map(key));
    return parts.filter(({ node, place }) => node.classList.toggle(name, keys.has(place))).map(({ node }) => node);
  }

  function reveal(node) {
    if (!node) return;
    const [own, frame] = [node.getBoundingClientRect(), canvas.getBoundingClientRect()];
    if (own.top < frame.top || own.bottom > frame.bottom)
      canvas.scrollTop += (own.top + own.bottom - frame.top - frame.bottom) / 2;
  }

  return {
    element,
    /** @param {import("./types.js").Figure[]} fresh */
    draw(fresh) {
      if (fresh === figures) return;
      [figures, lit] = [fresh, ""];
      fill(
        canvas,
        figures.map(({ pipeline, svg }, index) =>
          h("figure", index > 0 && h("figcaption", "Included: ", h("code", pipeline)), parse(svg)),
        ),
      );
      parts = [...canvas.querySelectorAll(".phase, .edge")].map((node) => ({ node, place: key(node.dataset) }));
    },
    /** @type {(position: ?import("./types.js").Position, tone: string) => void} */
    light(position, tone) {
      const { here = [], visits = [], edges = [] } = position ?? {};
      const facts = JSON.stringify([here, visits, edges, tone]);
      if (facts === lit) return;
      lit = facts;
      canvas.dataset.tone = position ? tone : "";
      mark("visited", visits);
      // Edges share lines, so those taken go on top of the others.
      for (const edge of mark("taken", edges))
        edge.parentNode.insertBefore(edge, edge.parentNode.querySelector(".phase"));
      canvas.querySelectorAll(".visits").forEach((badge) => badge.remove());
      for (const visit of visits) badge(parts.find(({ place }) => place === key(visit))?.node, visit.count);
      const arrows = [...canvas.querySelectorAll(".taken .arrow")];
      const [current] = withoutCopies(mark("here", here), arrows);
      if (here[0] && focus !== key(here[0])) reveal(current);
      focus = here[0] && key(here[0]);
    },
    /** @type {(findings: {severity: string, place: ?import("./types.js").Place}[], chosen: ?import("./types.js").Place) => void} */
    flag(findings, chosen) {
      for (const severity of ["warning", "error"]) {
        mark(
          severity,
          findings.filter((one) => one.severity === severity && one.place).map((one) => one.place),
        );
      }
      reveal(mark("chosen", chosen ? [chosen] : [])[0]);
    },
  };
}

/** An end is drawn once for each way to it. Only the copy that the run's arrow points at stays lit. */
function withoutCopies(phases, arrows) {
  const touches = (phase) => {
    const box = phase.querySelector(".box").getBBox();
    const near = ({ x, y }) =>
      x > box.x - 12 && x < box.x + box.width + 4 && y > box.y - 12 && y < box.y + box.height + 4;
    return arrows.some((arrow) => arrow.ownerSVGElement === phase.ownerSVGElement && near(arrow.getBBox()));
  };
  const reached = phases.filter(touches);
  const isCopy = (phase) => !reached.includes(phase) && reached.some((one) => key(one.dataset) === key(phase.dataset));
  return phases.filter((phase) => phase.classList.toggle("here", !isCopy(phase)));
}

function badge(phase, count) {
  if (!phase) return;
  const { x, y, width } = phase.querySelector(".box");
  const [text, right] = [`${count}×`, x.baseVal.value + width.baseVal.value];
  const wide = 10 + 7.5 * text.length;
  const at = { transform: `translate(${right - wide / 2 - 8} ${y.baseVal.value})` };
  phase.append(
    svg(
      "g.visits",
      at,
      svg("rect", { x: -wide / 2, y: -9, width: wide, height: 18, rx: 9 }),
      svg("text", { y: 4 }, text),
    ),
  );
}
