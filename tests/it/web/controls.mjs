// Each control, through to its effect on a real run.

import assert from "node:assert/strict";
import fs from "node:fs";

import { RUN, agent, finish, open, pipe, press, serve, shows, until, write } from "./harness.mjs";

write("roles/worker.md", "Work.");
write(
  "p.toml",
  `name = "p"
start = "work"
[phases.work]
role = "worker"
next = [{ to = "asking", when = "cycles.work >= 3" }, { to = "work" }]
[phases.asking]
ask = "Ship it?"
choices = ["no", "--yes"]
next = [{ to = "last", when = "answer == '--yes'" }, { to = "work" }]
[phases.last]
role = "worker"
next = "done"
[phases.done]
end = "success"`,
);
const worker = agent('echo "at work $PIPE_CYCLE"; [ $PIPE_CYCLE != 1 ] || hold go; echo $PIPE_CYCLE > file');
pipe([...RUN, ...worker, "--detach"]);
const page = await open((await serve()).address);
const status = () => JSON.parse(pipe(["status", "--json"]));
const prompt = (cycle) => fs.readFileSync(`prompt-${cycle}`, "utf8");

await shows(page, ".activity", "at work 1");
await press(page, "Stop now");
await shows(page, ".status", "Stopped");
assert.equal(status().outcome, "stopped");
await shows(page, ".timeline", "unfinished");

await page.getByLabel("Note for the next prompt").fill("  ");
await press(page, "Say");
await shows(page, ".composer .bad", "the note is empty");
const note = `--help it's $(touch x) "quoted"`;
await page.getByLabel("Note for the next prompt").fill(note);
await page.keyboard.press("Enter");
await shows(page, ".composer", "will hold your note");

await press(page, "Resume");
await shows(page, ".status", "Running");
await shows(page, ".timeline", "attempt 2", note);
await until("the note in the prompt", () => prompt(1).includes(note));

await press(page, "Stop after this step");
await shows(page, ".summary", "will stop after the step");
await until("the engine to take the message", () => fs.readdirSync("app/.git/pipe/inbox").length === 0);
write("go", "");
await shows(page, ".status", "Stopped");
assert.equal(status().cycles, 1);
assert.equal(fs.readFileSync("app/file", "utf8"), "1\n");

// A limit is raised as the run resumes.
await page.getByRole("button", { name: "Resume" }).waitFor();
pipe(["resume", "-n", "2"], 3);
await shows(page, ".status", "Reached a limit");
await page.getByRole("spinbutton", { name: "Cycles" }).fill("7");
await press(page, "Resume");
await shows(page, ".status", "Needs an answer");
await shows(page, ".gauges", "3 of 7");

await shows(page, ".question", "Ship it?");
await page.getByLabel("Note with the answer").fill("mind the logo");
await press(page, "--yes");
await shows(page, ".status", "Succeeded");
assert(prompt(4).includes("mind the logo"));
assert.deepEqual([status().outcome, status().cycles], ["success", 4]);
assert(await page.locator(".composer").isHidden());
await finish();
