// What is open is kept after the `#`, so that links, reloading and Back all work.

/** @typedef {{view?: ?string, run?: ?string, step?: ?(string | number), against?: ?string}} Address */

/** @type {() => Address} */
export const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The present address with these changes; `null` drops a part. @type {(changes: Address) => string} */
export function link(changes) {
  return `#${new URLSearchParams(Object.entries({ ...here(), step: null, ...changes }).filter(([, value]) => value))}`;
}

/** @type {(changes: Address) => void} */
export function go(changes) {
  location.hash = link(changes);
}
