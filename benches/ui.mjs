// How fast `pipe ui` opens a long run, and shows a new event: node benches/ui.mjs PATH_TO_PIPE
// The run is real, with a stand-in `claude`. It needs the browser that scripts/test installs.

import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { RUN, finish, pipe, press, serve, shows, tab, until, write } from "../tests/it/web/harness.mjs";

const [STEPS, TOOL_CALLS, TRANSCRIPT_BYTES, OPENINGS, EVENTS] = [1000, 30, 100e6, 5, 40];

const folder = fs.mkdtempSync(path.join(os.tmpdir(), "pipe-bench-"));
process.chdir(folder);
process.on("exit", () => fs.rmSync(folder, { recursive: true }));
process.env = {
  PATH: `${folder}/bin:${process.env.PATH}`,
  HOME: folder,
  ANTHROPIC_API_KEY: "sk-ant-made-up-5d41402abc4b2a76",
};

const message = (type, block) => `${JSON.stringify({ type, message: { content: [block] } })}\n`;
const call = (id) =>
  message("assistant", { type: "tool_use", id: `${id}`, name: "Bash", input: { command: `npm test -- part-${id}` } }) +
  message("user", { type: "tool_result", tool_use_id: `${id}`, content: `test ${id} passed\n`.repeat(100) });
const calls = (count) => Array.from({ length: count }, (_, id) => call(id)).join("");
write("short", calls(TOOL_CALLS));
write("long", calls(Math.ceil(TRANSCRIPT_BYTES / call(1000).length)).padEnd(TRANSCRIPT_BYTES, "\n"));
write(
  "result",
  `${JSON.stringify({ type: "result", subtype: "success", num_turns: 1, result: "Built the next part, with its tests. ".repeat(8), total_cost_usd: 0.01 })}\n`,
);
write("roles/worker.md", "Work.");
write(
  "p.toml",
  `name = "long"\nstart = "work"\n[limits]\ncycles = ${STEPS}\n[phases.work]\nrole = "worker"
next = [{ to = "done", when = "said_done" }, { to = "work" }]\n[phases.done]\nend = "success"`,
);
// The last step stays live, and prints whatever is appended to `more`.
write("more", "");
write(
  "bin/claude",
  `#!/bin/sh\ncat >/dev/null; echo $PIPE_CYCLE > count; cd '${folder}'
case $PIPE_CYCLE in 1) cat long result;; ${STEPS}) touch ready; exec tail -f more;; *) cat short result;; esac`,
);
pipe([...RUN, "--detach"]);
while (!fs.existsSync("ready")) {
  if (JSON.parse(pipe(["status", "--json"])).outcome) throw new Error(pipe(["status"]));
  await sleep(1000);
}

/** Notes the time at which each state of the page has been painted. */
function stopwatch(steps) {
  window.painted = {};
  const note = (name) =>
    requestAnimationFrame(() => setTimeout(() => (painted[name] ??= [performance.now(), Date.now()])));
  const look = () => {
    if (!painted.run && document.querySelectorAll("a.step").length === steps) note("run");
    if (document.querySelector(".transcript .fold")) note("transcript");
    note(document.querySelector(".activity")?.textContent);
  };
  new MutationObserver(look).observe(document, { childList: true, subtree: true });
}
const painted = async (page, name) =>
  (await page.waitForFunction((name) => painted[name], name, { polling: 100 })).jsonValue();

const { address, pid } = await serve();
const times = { run: [], transcript: [], event: [] };
let page;
for (let count = 0; count < OPENINGS; count++) {
  await page?.close();
  page = await tab(address);
  await page.addInitScript(stopwatch, STEPS);
  await page.goto(address);
  times.run.push((await painted(page, "run"))[0]);
  await page.goto(`${address}#step=1`);
  await shows(page, ".sheet-body", "Final message");
  await page.evaluate(() => addEventListener("click", () => (window.clicked = performance.now()), true));
  await press(page, "Transcript");
  times.transcript.push((await painted(page, "transcript"))[0] - (await page.evaluate(() => clicked)));
}
await press(page, "Close (Esc)");
await until("the step to close", () => page.locator(".sheet").isHidden());
const journal = fs.readdirSync("app/.git/pipe/live").map((run) => `app/.git/pipe/live/${run}/journal.jsonl`)[0];
for (let count = 0; count < EVENTS; count++) {
  fs.appendFileSync("more", message("assistant", { type: "text", text: `event ${count}` }));
  await painted(page, `event ${count}`);
  await sleep(100 + Math.random() * 50);
}
const records = fs.readFileSync(journal, "utf8").trimEnd().split("\n");
for (const { at, activity } of records.slice(-2 * EVENTS).map((line) => JSON.parse(line))) {
  if (activity?.text?.startsWith("event ")) times.event.push((await painted(page, activity.text))[1] - Date.parse(at));
}

const figures = (all) =>
  `median ${Math.round(all.toSorted((one, other) => one - other)[all.length >> 1])} ms, worst ${Math.round(Math.max(...all))} ms of ${all.length}`;
const peak = fs.existsSync("/proc") && fs.readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1];
console.log(
  `${STEPS} steps, ${records.length} records; the first step printed ${Math.round(fs.statSync("long").size / 1e6)} MB`,
);
console.log(`the run opens:            ${figures(times.run)} (goal: under 1000)`);
console.log(`that transcript opens:    ${figures(times.transcript)}`);
console.log(`a recorded event shows:   ${figures(times.event)} (goal: under 100)`);
if (peak) console.log(`the server's peak memory: ${Math.round(peak / 1024)} MB`);
await finish();
