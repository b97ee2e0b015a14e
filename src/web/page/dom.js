// Builds elements. A string only ever becomes a text node, so nothing that anyone wrote is read as markup.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */

/**
 * @param {string} tag With its classes, as in `p.soft.small`.
 * @param {...(Child | Record<string, unknown>)} parts Attributes and `on…` listeners in an object, and children.
 * @returns {HTMLElement}
 */
export function h(tag, ...parts) {
  return build((name) => document.createElement(name), tag, parts);
}

/** Like `h`, for SVG. @type {(tag: string, ...parts: unknown[]) => SVGElement} */
export function svg(tag, ...parts) {
  return build((name) => document.createElementNS("http://www.w3.org/2000/svg", name), tag, parts);
}

function build(create, tag, parts) {
  const [name, ...classes] = tag.split(".");
  const element = create(name);
  element.classList.add(...classes.filter(Boolean));
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) element.style.setProperty(key, value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, parts);
}

/** Replaces an element's children. @type {<T extends Element>(element: T, ...children: Child[]) => T} */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const drawn = new WeakMap();

/**
 * Redraws only when `facts` differ from last time, which keeps focus, selection and typing.
 * @type {(element: Element, facts: unknown, draw: () => Child) => void}
 */
export function refresh(element, facts, draw) {
  const key = JSON.stringify(facts);
  if (drawn.get(element) === key) return;
  drawn.set(element, key);
  fill(element, draw());
}

/** Text in which `this` is set as code. @type {(text: unknown) => Child[]} */
export function prose(text) {
  const written = typeof text === "string" ? text : (JSON.stringify(text ?? undefined) ?? "");
  return written.split(/(?<!`)`([^`\n]+)`(?!`)/).map((piece, index) => (index % 2 ? h("code", piece) : piece));
}

/** Says why there is nothing to see, and what to do. @type {(title: string, advice?: string) => HTMLElement} */
export function empty(title, advice) {
  return h("div.empty", h("h2", title), advice && h("p", prose(advice)));
}

/**
 * Fills an element once its content is there, or says what went wrong.
 * @type {(element: HTMLElement, make: () => Promise<Child>) => Promise<void>}
 */
export async function load(element, make) {
  const turn = (element.turn = Symbol());
  const content = await make().catch((error) => empty("This cannot be shown", error.message));
  if (element.turn === turn) fill(element, content);
}

/** @type {(title: string, aside: Child, ...children: Child[]) => HTMLElement} */
export function section(title, aside, ...children) {
  return h("section", h("header.rule", h("h2", title), h("span.soft", aside)), children);
}
