// A step's prompt, transcript or log. It holds one page at a time, however long the file is.

import { get } from "./api.js";
import { empty, fill, h, prose, refresh } from "./dom.js";

/**
 * @param {string} base The step's address.
 * @param {string[]} names One file for each attempt.
 * @returns {Promise<{element: HTMLElement, reread: () => Promise<void>}>}
 */
export async function reader(base, names) {
  const [pager, text] = [h("span.pager"), h("div.transcript")];
  names = names.toSorted((one, other) => parseInt(one) - parseInt(other));
  let [name, page, turn] = [names.at(-1), 1, 0];

  async function turnTo(wanted) {
    const mine = ++turn;
    const got = await get(`${base}/files/${name}?page=${wanted}`).catch((error) => ({ error }));
    if (mine !== turn) return;
    if (got.error) return void fill(text, empty("This cannot be shown", got.error.message));
    const folds = () => [...text.querySelectorAll("details")];
    const opened = got.page === page ? folds().map((fold) => fold.open) : [];
    page = got.page;
    refresh(text, [name, got.parts], () => transcript(got.parts));
    folds().forEach((fold, index) => (fold.open = opened[index]));
    const focused = [...pager.children].indexOf(document.activeElement);
    const to = (label, number) =>
      h(
        "button",
        { disabled: number === page || number < 1 || number > got.pages, onclick: () => turnTo(number) },
        label,
      );
    refresh(
      pager,
      [page, got.pages],
      () =>
        got.pages > 1 && [
          to("First", 1),
          to("Earlier", page - 1),
          h("span.soft", `Page ${page} of ${got.pages}`),
          to("Later", page + 1),
          to("Last", got.pages),
        ],
    );
    pager.children[focused]?.focus();
  }

  const onchange = ({ target }) => ((name = target.value), turnTo(1));
  const attempts = names.map((one) => h("option", { value: one, selected: one === name }, `Attempt ${parseInt(one)}`));
  await turnTo(1);
  const element = h(
    "div.reader",
    h("div.toolbar", names.length > 1 && h("select", { "aria-label": "Attempt", onchange }, attempts), pager),
    text,
  );
  return { element, reread: () => turnTo(page) };
}

/** Tool calls are folded, each with its result. */
function transcript(parts) {
  const calls = new Map();
  const fold = (name, detail, ...content) => h("details.fold", h("summary", h("b", name), h("code", detail)), content);
  const shown = parts.map(({ kind, id, name, detail, input, text, failed }) => {
    if (kind === "said") return h("p.words", prose(text));
    if (kind === "thought") return text && fold("Thinking", "", h("p.words.soft", prose(text)));
    if (kind === "raw") return text && h("pre", text);
    if (kind === "call") return calls.set(id, fold(name, detail, h("pre.input", input))).get(id);
    const call = calls.get(id) ?? fold("Result", "of a call on an earlier page");
    if (text) call.append(h("pre", text));
    if (failed) call.firstChild.append(h("span.bad", "failed"));
    return !calls.has(id) && call;
  });
  return shown.some(Boolean) ? shown : empty("Nothing to read here");
}
