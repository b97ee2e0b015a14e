// Runs `pipe` and Chromium from the current folder, which is scratch. The binary is the script's first argument.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createRequire } from "node:module";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const binary = path.resolve(process.argv[2]);
const tools = process.env.PIPE_TEST_TOOLS ?? path.join(os.homedir(), ".cache/pipe-test");
const PATIENCE_MS = 120_000;
const FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

const modules = path.join(tools, "npm/lib/node_modules/");
const executablePath = process.env.PATH.split(":")
  .map((folder) => path.join(folder, "chromium"))
  .find(fs.existsSync);
assert(
  executablePath && fs.existsSync(`${modules}playwright-core`),
  "chromium or playwright-core is missing; run scripts/test",
);
const browser = await createRequire(modules)("playwright-core").chromium.launch({
  executablePath,
  args: FLAGS,
  timeout: PATIENCE_MS,
});

const [servers, faults] = [[], []];
process.on("exit", () => {
  servers.forEach((server) => server.kill());
  spawnSync(binary, ["stop", "--project", "app"]);
});

/** @type {(name: string, content: string) => void} */
export function write(name, content) {
  fs.mkdirSync(path.dirname(name), { recursive: true });
  fs.writeFileSync(name, content, { mode: 0o755 });
}

/** Runs a command on the project `app`, and returns what it printed. @type {(args: string[], code?: number) => string} */
export function pipe(args, code = 0) {
  const ran = spawnSync(binary, ["--project", "app", ...args], { encoding: "utf8", maxBuffer: 1 << 30 });
  assert.equal(ran.status, code, ran.stdout + ran.stderr);
  return ran.stdout;
}

export const RUN = ["run", "p.toml", "--sandbox", "local"];

/**
 * Flags for an agent that is this shell script. It keeps its prompts in `$OUT`, and `hold NAME` waits for that file there.
 * @type {(script: string) => string[]}
 */
export function agent(script) {
  const hold = 'hold() { until [ -e "$OUT/$1" ]; do [ -d "$OUT" ] || exit 1; sleep 0.02; done; }';
  write("agent", `#!/bin/sh\nOUT='${process.cwd()}'\ncat > "$OUT/prompt-$PIPE_CYCLE"\n${hold}\n${script}\n`);
  return ["--agent-command", path.resolve("agent")];
}

/** Starts `pipe ui`. @type {(...args: string[]) => Promise<{address: string, pid: number}>} */
export async function serve(...args) {
  const server = spawn(binary, ["ui", "--project", "app", ...args], { stdio: ["ignore", "pipe", "ignore"] });
  servers.push(server);
  const [address] = await once(readline.createInterface(server.stdout), "line");
  return { address, pid: server.pid };
}

/** A script error, a breach of the policy, a dialog or a request to anywhere else fails the test. */
export async function tab(address) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (line) => line.type() === "error" && !line.text().startsWith("Failed to load") && faults.push(line.text()),
  );
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (one) => one.url().startsWith(address) || one.url().startsWith("data:") || faults.push(one.url()));
  return page;
}

export async function open(address) {
  const page = await tab(address);
  await page.goto(address);
  return page;
}

/** @type {(what: string | (() => string), ready: () => unknown) => Promise<void>} */
export async function until(what, ready) {
  for (const deadline = Date.now() + PATIENCE_MS; !(await ready()); await sleep(25)) {
    assert.deepEqual(faults, []);
    assert(Date.now() < deadline, `gave up waiting for ${typeof what === "string" ? what : what()}`);
  }
}

/** Waits until the elements that match hold each of the texts. */
export async function shows(page, selector, ...texts) {
  let found;
  await until(
    () => `${JSON.stringify(texts)} in ${selector}, which has ${JSON.stringify(found)}`,
    async () => {
      found = (await page.locator(selector).allTextContents()).join("\n");
      return texts.every((text) => found.includes(text));
    },
  );
}

export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
export const visit = (page, name) => page.getByRole("link", { name, exact: true }).click();

/** The values of one `data-` attribute on the elements that match. */
export const data = (page, selector, name) =>
  page.locator(selector).evaluateAll((all, name) => all.map((one) => one.dataset[name]), name);

export async function finish() {
  await browser.close();
  assert.deepEqual(faults, []);
  process.exit(0);
}
