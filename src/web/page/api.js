// Talks to the server or, in a report, reads the answers that the file holds.

const answers = new Map(
  [...document.querySelectorAll("script[data-answers]")].map((one) => [decodeURIComponent(one.dataset.answers), one]),
);

export const isReport = answers.size > 0;

/** The server sends something every three seconds. */
const SILENCE_MS = 12_000;
const RETRY_MS = 1000;

async function request(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("`pipe ui` does not answer. Is it still running?");
  });
  if (!response.ok) throw new Error((await response.text()) || `The server answered ${response.status}.`);
  return response;
}

/** @type {(address: string) => Promise<any>} */
export async function get(address) {
  if (!isReport) return (await request(address)).json();
  if (!answers.has(address)) throw new Error("This report leaves it out. `pipe ui` in the project shows everything.");
  return JSON.parse(answers.get(address).textContent);
}

/** @type {(address: string, body: unknown) => Promise<any>} */
export async function post(address, body) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return (await request(address, options)).json();
}

/**
 * Listens to a stream, and connects again whenever it breaks or falls silent.
 * @param {string} address
 * @param {(message: any) => void} hear
 * @param {(connected: boolean) => void} [linked]
 * @returns {() => void} Stops listening.
 */
export function follow(address, hear, linked = () => {}) {
  if (isReport) {
    get(address.split("?")[0]).then(hear);
    return () => {};
  }
  let source, timer;
  const stop = () => {
    source.close();
    clearTimeout(timer);
  };
  const lost = () => {
    stop();
    linked(false);
    timer = setTimeout(connect, RETRY_MS);
  };
  const watch = () => {
    clearTimeout(timer);
    timer = setTimeout(lost, SILENCE_MS);
  };
  const connect = () => {
    source = new EventSource(address);
    source.onerror = lost;
    source.onmessage = ({ data }) => {
      watch();
      linked(true);
      if (data !== "null") hear(JSON.parse(data));
    };
    watch();
  };
  connect();
  return stop;
}
