// A patch, file by file.

import { empty, h } from "./dom.js";
import { counted } from "./format.js";

/** Files are open until this many lines show. The rest, and the project's knowledge, begin folded. */
const OPEN_LINES = 1200;

/** @type {(diff: {patch: string, cut: boolean}) => import("./dom.js").Child} */
export function diff({ patch, cut }) {
  const files = patch
    .split(/^diff --git /m)
    .slice(1)
    .map(parse);
  if (!files.length) return empty("This step changed no file");
  const isKnowledge = (file) => file.name.startsWith(".knowledge/");
  files.sort((one, other) => isKnowledge(one) - isKnowledge(other));
  let room = OPEN_LINES;
  const folds = files.map((file) => {
    const open = !isKnowledge(file) && file.lines.length <= room;
    if (open) room -= file.lines.length;
    const ontoggle = ({ target }) => target.children.length === 1 && target.append(h("div.diff", numbered(file.lines)));
    return h("details.fold", { open, ontoggle }, h("summary", h("code", file.name), tally(file.lines)));
  });
  const warning = cut && h("span.warn", " This diff is cut off at 512 KB; git has all of it.");
  return [
    h("p.toolbar", h("span.soft", counted(files.length, "file")), tally(files.flatMap((file) => file.lines)), warning),
    folds,
  ];
}

function parse(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  const first = lines.findIndex((line) => line.startsWith("@@"));
  // An empty or binary file, or a new mode, has only its header to show.
  const body = first > 0 ? lines.slice(first) : lines.slice(1).filter((line) => !/^(index|---|\+\+\+) /.test(line));
  return { name: lines[0].match(/ "?b\/(.*?)"?$/)?.[1] ?? lines[0], lines: body };
}

function tally(lines) {
  const count = (sign) => lines.filter((line) => line[0] === sign).length;
  return h("span.tally", h("span.good", `+${count("+")}`), " ", h("span.bad", `−${count("-")}`));
}

function numbered(lines) {
  let number = 0;
  return lines.map((line) => {
    const hunk = line.match(/^@@ \S+ \+(\d+)/);
    if (hunk) number = Number(hunk[1]);
    const kind = { "+": "added", "-": "removed", " ": "kept" }[line[0]] ?? "hunk";
    return h(`div.${kind}`, { "data-line": kind === "added" || kind === "kept" ? number++ : "" }, line);
  });
}
