// Markup and escapes in everything that a user or an agent writes, in the page and in the report.

import assert from "node:assert/strict";
import fs from "node:fs";
import { pathToFileURL } from "node:url";

import { RUN, finish, open, pipe, press, serve, shows, visit, write } from "./harness.mjs";

const MARKUP = `</script><!--<script>alert(1)</script><img class=planted src=x onerror=alert(2)>"'&lt;`;
const hostile = (where) => `${where}\u001b[31m\u202e${MARKUP}`;
const seen = (...wheres) => wheres.map((where) => where + MARKUP);
const quoted = (where) => JSON.stringify(hostile(where));
const SECRET = "made-up-8f14e45fceea167a";
Object.assign(process.env, { APP_SECRET: SECRET, ANTHROPIC_API_KEY: "sk-ant-made-up-5d41402abc4b2a76" });

write("roles/worker.md", "Do {{ inputs.task }}");
write(
  "p.toml",
  `name = "p"
start = "work"
secrets = ["APP_SECRET"]
[inputs.task]
[checks]
loud = "cat page.html"
[phases.work]
role = "worker"
checks = ["loud"]
next = [{ to = "work", when = "claim == '<img class=planted>'" }, { to = "asking" }]
[phases.asking]
ask = ${quoted("question")}
choices = ["<img class=planted>", "b"]
next = "done"
[phases.done]
end = "success"`,
);
const files = {
  "page.html": hostile("file"),
  "<img class=planted>": "x",
  ".knowledge/context/project.json": JSON.stringify({ name: hostile("name"), description: hostile("description") }),
  ".knowledge/context/current.json": JSON.stringify({ phase: hostile("claim"), focus: hostile("focus") }),
  ".knowledge/work/completed.json": JSON.stringify({
    tasks: [{ id: "T", title: hostile("title"), summary: { odd: ["<img class=planted>"] } }],
  }),
  ".knowledge/decisions/log.jsonl": `${JSON.stringify({ decision: hostile("decision"), reason: "" })}\n`,
  ".knowledge/directives.json": JSON.stringify({ directives: [{ id: "d", rule: hostile("rule"), evidence: "e" }] }),
};
Object.entries(files).forEach(([name, content]) => write(`made/${name}`, content));
const message = (type, block) => ({ type, message: { content: [block] } });
const events = [
  message("assistant", { type: "text", text: hostile("said") + SECRET }),
  message("assistant", { type: "tool_use", id: "1", name: hostile("tool"), input: { command: hostile("input") } }),
  message("user", { type: "tool_result", tool_use_id: "1", content: hostile("output") }),
  { type: "result", subtype: "success", num_turns: 1, result: hostile("final"), total_cost_usd: 0.25 },
];
write("events", events.map((event) => `${JSON.stringify(event)}\n`).join(""));
const here = process.cwd();
write(
  "../bin/claude",
  `#!/bin/sh\ncat >/dev/null; cp -R '${here}/made/.' .; echo 'url=javascript:alert(3)' > "$PIPE_OUTPUT"; cat '${here}/events'`,
);
pipe([...RUN, hostile("task")], 5);
// Knowledge is read from the work tree, where a step in flight may have put a secret.
write("app/.knowledge/context/objectives.json", JSON.stringify({ objectives: [{ id: "O", title: `leak ${SECRET}` }] }));

async function tour(page) {
  const check = async (selector, ...texts) => {
    await shows(page, selector, ...texts);
    assert.equal(await page.locator('.planted, body script, a[href^="javascript"]').count(), 0);
    assert(!(await page.locator("body").textContent()).includes(SECRET));
  };
  await check("main", ...seen("task", "question", "final"), "javascript:alert(3)");
  await check(".graph", "<img");
  await page.locator("a.step").first().click();
  await check(".sheet-body", ...seen("final", "claim"));
  for (const [tab, ...texts] of [
    ["Prompt", "task"],
    ["Transcript", "said", "tool", "input", "output"],
    ["Diff", "file"],
  ]) {
    await press(page, tab);
    await check(".sheet-body", ...seen(...texts));
    if (tab === "Transcript") assert(await page.locator(".fold pre").last().isHidden());
  }
  await press(page, "Checks");
  await page.locator(".sheet summary", { hasText: "loud" }).click();
  await check(".sheet-body", ...seen("file"));
  await press(page, "Close (Esc)");
  await visit(page, "Knowledge");
  await check("main", ...seen("name", "description", "focus", "title", "decision", "rule"), '{"odd"', "leak ");
  await visit(page, "Cost and time");
  await check(".roles", "worker", "$0.25");
}

const page = await open((await serve()).address);
await tour(page);
const [download] = await Promise.all([page.waitForEvent("download"), visit(page, "Save report")]);
await download.saveAs("saved.html");
pipe(["ui", "--report", "written.html"]);
const unsalted = (file) => fs.readFileSync(file, "utf8").replace(/nonce(-|=")\w+/g, "");
assert(unsalted("saved.html") === unsalted("written.html"));
assert(!unsalted("saved.html").includes(SECRET));

fs.rmSync("app", { recursive: true });
const report = await open(pathToFileURL("written.html").href);
await shows(report, ".status", "Needs an answer");
assert.equal(await report.locator("main button:visible").count(), 0);
await tour(report);
await finish();
