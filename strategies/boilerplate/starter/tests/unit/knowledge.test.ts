import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readKnowledge } from "@/lib/knowledge";

function project(files: Record<string, string>): string {
  const root = mkdtempSync(path.join(tmpdir(), "knowledge-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    const file = path.join(root, ".knowledge", name);
    mkdirSync(path.dirname(file), { recursive: true });
    writeFileSync(file, content);
  }
  return root;
}

test("a project with no .knowledge has an empty record", async () => {
  expect(await readKnowledge(project({}))).toEqual({ current: {}, metrics: {}, backlog: [], inProgress: [], completed: [], decisions: [] });
});

test("what is broken is left out, and the rest is read, newest first", async () => {
  const root = project({
    "context/current.json": '\uFEFF{"phase": "building", "focus": "Streaks", "blockers": ["not for the public"]}',
    "metrics/latest.json": '{"cycles": 4, "cost_usd": null, "checks": {"test": true}}',
    "work/backlog.json": '{"tasks": [{"id": "T3", "ti',
    "work/completed.json": '{"tasks": [{"id": "T1", "title": "One"}, 7, {"id": "T2", "title": "Two"}]}',
    "decisions/log.jsonl": '{"decision": "A", "reason": "a"}\r\n\r\nnonsense\n{"decision": "B", "reason": "b"}\n',
  });
  expect(await readKnowledge(root)).toEqual({
    current: { phase: "building", focus: "Streaks" },
    metrics: { cycles: 4, checks: { test: true } },
    backlog: [],
    inProgress: [],
    completed: [{ id: "T2", title: "Two" }, { id: "T1", title: "One" }],
    decisions: [{ decision: "B", reason: "b" }, { decision: "A", reason: "a" }],
  });
});
