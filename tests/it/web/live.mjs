// A run from before its start to its end and a rewind, with workers, a lost connection and every view.

import assert from "node:assert/strict";

import { RUN, agent, data, finish, open, pipe, press, serve, shows, until, visit, write } from "./harness.mjs";

write("roles/worker.md", "Work on {{ phase }}.");
write(
  "p.toml",
  `name = "p"
start = "plan"
[checks]
made = "cat made || { echo nothing was made; exit 1; }"
[phases.plan]
role = "worker"
checks = ["made"]
max_cycles = 4
review = { every = 3, by = "build" }
next = [{ to = "build", when = "backlog.open > 0" }, { to = "done" }]
[phases.build]
role = "worker"
each = "task"
next = "done"
[phases.done]
end = "success"`,
);
const worker = agent(`case $PIPE_CYCLE$PIPE_TASK in
1) echo thinking it over; hold go-1; seq 60000; echo the last line;;
2) hold go-2; echo fresh > made; echo Planned two tasks.
   echo '{"tasks":[{"id":"A","title":"Apples"},{"id":"B","title":"Beans"}]}' > .knowledge/work/backlog.json
   echo '{"decision":"Grow food","reason":"Hunger"}' >> .knowledge/decisions/log.jsonl;;
*) echo "busy with $PIPE_TASK"; hold go-tasks; echo x > "$PIPE_TASK";;
esac`);

const page = await open((await serve()).address);
await shows(page, "main", "No run yet");
pipe([...RUN, ...worker, "--jobs", "2", "--detach"]);
await shows(page, ".status", "Running");
await shows(page, ".activity", "thinking it over");
assert.deepEqual(await data(page, ".phase.here", "phase"), ["plan"]);
await shows(page, ".gauges", "1 of 25", "1 of 4", "in 2 steps");

// An open step follows its transcript, which comes a page at a time.
await page.keyboard.press("j");
await page.keyboard.press("Enter");
await press(page, "Prompt");
await shows(page, ".sheet-body", "Work on plan.");
await press(page, "Transcript");
await shows(page, ".transcript", "thinking it over");
write("go-1", "");
await shows(page, ".pager", "Page 1 of 3");
await press(page, "Last");
await shows(page, ".transcript", "the last line");
assert(!(await page.locator(".transcript").textContent()).includes("thinking it over"));
await press(page, "Checks");
await shows(page, ".sheet-body", "failed", "nothing was made");
await page.keyboard.press("Escape");
await shows(page, ".timeline", "sent back", "check made failed");

// What happens while the connection is down shows once, when it is back.
await page.context().setOffline(true);
await page.evaluate(() => window.stop());
await page.locator(".offline").waitFor();
write("go-2", "");
await until("the workers", () => JSON.parse(pipe(["status", "--json"])).cycles === 4);
assert.equal(await page.locator(".worker").count(), 0);
await page.context().setOffline(false);
await shows(page, ".worker", "Apples", "busy with A", "Beans", "busy with B");
assert(await page.locator(".offline").isHidden());
assert.deepEqual((await data(page, "a.step", "step")).sort(), ["1", "2", "3", "4", "5"]);
const [left, right] = await Promise.all([0, 1].map((index) => page.locator(".worker").nth(index).boundingBox()));
assert(left.y === right.y && left.x + left.width <= right.x);
assert.deepEqual((await data(page, ".edge.taken", "rule")).sort(), ["next", "sent_back"]);
await shows(page, '.phase[data-phase="plan"] .visits', "2×");

write("go-tasks", "");
await shows(page, ".status", "Succeeded");
await shows(page, '[data-gauge="cost"]', "unknown");
await page.locator('a.step[data-step="2"]').click();
await shows(page, ".sheet-body", "Planned two tasks.", "backlog.open > 0");
await press(page, "Diff");
await shows(page, ".diff .added", "+fresh");
await press(page, "Close (Esc)");
await visit(page, "Knowledge");
await shows(page, "main", "Completed 2", "Apples", "Grow food");

await visit(page, "Run");
await until("the engine to let go", () => pipe(["stop"]).includes("No run is live"));
pipe(["rewind", "1"]);
await shows(page, ".timeline", "Rewound");
assert.deepEqual(await data(page, ".entry:not(.undone) > a.step", "step"), ["1"]);
await shows(page, '.phase[data-phase="plan"] .visits', "1×");

// A new run takes over the page, and the two can be compared.
pipe([...RUN, "--agent-command", "echo x > made", "--fresh"]);
await shows(page, ".heading", "Run 2");
await visit(page, "Cost and time");
await page.getByLabel("Compare with").selectOption({ index: 1 });
await shows(page, ".totals", "Run 2", "Run 1");
assert.deepEqual(await page.locator(".roles td.count").allTextContents(), ["1", "4"]);

await page.setViewportSize({ width: 360, height: 700 });
for (const [key, selector] of [
  ["1", ".timeline .step"],
  ["2", ".roles"],
  ["3", ".board"],
]) {
  await page.locator("h1").click();
  await page.keyboard.press(key);
  await page.locator(selector).first().waitFor();
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, selector);
}
await finish();
