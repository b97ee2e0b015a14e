// `pipe ui PIPELINE`: findings on the graph, a redraw at each save, and a dry run that becomes a scenario.

import assert from "node:assert/strict";
import fs from "node:fs";

import { data, finish, open, pipe, press, serve, shows, until, write } from "./harness.mjs";

const pipeline = (afterWork) => `name = "p"
start = "work"
[checks]
test = "true"
[phases.work]
role = "worker"
checks = ["test"]
next = ${afterWork}
[phases.review]
role = "worker"
next = [{ to = "done", when = "claim == 'fine'" }, { to = "work" }]
[phases.done]
end = "success"
[[guarantees]]
from = "work"
to = "done"
through = "review"`;

write("roles/worker.md", "Work.");
write("p.toml", pipeline('[{ to = "done", when = "said_done" }, { to = "review" }]'));
const page = await open((await serve("p.toml")).address);
await shows(page, ".finding", "guarantee-broken", "p.toml:14:1", "work → done");
assert((await data(page, ".phase.error", "phase")).includes("done"));
await shows(page, ".walk", "the first error", "Succeeded");
assert.deepEqual(await data(page, ".edge.taken", "to"), ["done"]);
assert.deepEqual(await data(page, ".phase.here", "phase"), ["done"]);

write("p.toml", pipeline("["));
await shows(page, "h1", "does not load");
assert((await page.locator(".graph.stale .phase").count()) > 0);
fs.rmSync("p.toml");
await shows(page, ".bench", "there is no pipeline");
write("p.toml", pipeline('"review"'));
await shows(page, ".status", "Sound");
assert.equal(await page.locator(".finding, .phase.error, .stale").count(), 0);
write("roles/worker.md", "{{ nonsense }}");
await shows(page, ".finding", "nonsense");
write("roles/worker.md", "Work.");
await shows(page, ".status", "Sound");

const steps = (count) => until(`${count} steps`, async () => (await page.locator(".walk .step").count()) === count);
await steps(1);
await page.getByLabel("test passes").uncheck();
await press(page, "Take the step");
await shows(page, ".walk", "sent back");
await page.keyboard.press("Enter");
await shows(page, ".next h3", "review");
assert.deepEqual(await data(page, ".phase.here", "phase"), ["review"]);
await press(page, "Take the step");
await steps(4);
await press(page, "Back");
await steps(3);
await page.getByLabel("Claims").selectOption("fine");
await press(page, "Take the step");
await shows(page, ".walk", "Succeeded");

write("scenarios/p/walked.toml", await page.locator(".walk details pre").textContent());
assert.match(pipe(["test", "p.toml"]), /walked/);
assert(!fs.existsSync("app"));
await finish();
