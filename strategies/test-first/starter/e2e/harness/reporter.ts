// Reports failures briefly, and fails the run if a behaviour that is owed has no passing test.
import { relative } from "node:path";
import { stripVTControlCharacters } from "node:util";
import type { FullResult, Reporter, TestCase, TestError, TestResult, TestStep } from "@playwright/test/reporter";
import { owed, proof } from "./specification.js";

const FAILURES_IN_FULL = 4;

function short(text: string, lines: number): string {
  const kept = stripVTControlCharacters(text).split("\n").filter((line) => line.trim() && !line.includes("node_modules"));
  return kept.slice(0, lines).map((line) => `    ${line.slice(0, 200)}`).join("\n");
}

function place({ file, line }: { file: string; line: number }): string {
  return `${relative(".", file)}:${line}`;
}

export default class ShortReporter implements Reporter {
  private readonly asserting = new Set<TestCase>();
  private readonly proved = new Set<string>();
  private readonly excuses = new Map<string, string>();
  private passed = 0;
  private failed = 0;
  private skipped = 0;

  printsToStdio(): boolean {
    return true;
  }

  onError(error: TestError): void {
    console.log(`ERROR ${error.location ? place(error.location) : ""}\n${short(error.message ?? error.value ?? "", 12)}`);
  }

  onStepEnd(test: TestCase, _result: TestResult, step: TestStep): void {
    if (step.category === "expect" && !step.error) this.asserting.add(test);
  }

  onTestEnd(test: TestCase, result: TestResult): void {
    const excuse = this.judge(test, result);
    for (const [, id = ""] of test.title.matchAll(/\[([A-Z][A-Z0-9]*-\d+)\]/g)) {
      if (excuse) this.excuses.set(id, excuse);
      else this.proved.add(id);
    }
  }

  async onEnd({ status }: FullResult): Promise<{ status: FullResult["status"] }> {
    console.log(`${this.passed} passed, ${this.failed} failed, ${this.skipped} not run`);
    if (this.failed > 0) console.log("Run one again: npx playwright test FILE:LINE. Read a trace: npx playwright trace --help");
    if (!proof || status !== "passed") return { status };
    // Playwright swallows what a reporter throws, which would let an unreadable specification pass.
    try {
      return { status: this.prove(proof) ? "passed" : "failed" };
    } catch (error) {
      console.log(String(error));
      return { status: "failed" };
    }
  }

  /** Returns why the test proves nothing, if that is so. */
  private judge(test: TestCase, result: TestResult): string | undefined {
    if (result.status === "skipped" || result.status === "interrupted" || test.expectedStatus !== "passed") {
      this.skipped += 1;
      return "its test is skipped, or expected to fail";
    }
    if (result.status !== "passed") {
      this.failed += 1;
      this.explain(test, result);
      return "its test fails";
    }
    this.passed += 1;
    this.listFiles(result);
    return this.asserting.has(test) ? undefined : "its test asserts nothing";
  }

  private explain(test: TestCase, result: TestResult): void {
    console.log(`FAIL ${place(test.location)} ${test.title}`);
    if (this.failed > FAILURES_IN_FULL) return;
    for (const { location, message } of result.errors.slice(0, 2)) {
      console.log(`  ${location ? `at ${place(location)}` : "error"}\n${short(message ?? "", 10)}`);
    }
    if (result.stderr.length > 0) console.log(`  server and browser\n${short(result.stderr.join(""), 8)}`);
    this.listFiles(result);
  }

  private listFiles({ attachments }: TestResult): void {
    for (const { name, path } of attachments) if (path) console.log(`  ${name}: ${relative(".", path)}`);
  }

  private prove(kind: NonNullable<typeof proof>): boolean {
    const due = owed(kind);
    const missing = due.filter(({ id }) => !this.proved.has(id));
    for (const { id, title, where } of missing.slice(0, 30)) {
      console.log(`UNPROVED ${id} ${title} (${where}): ${this.excuses.get(id) ?? `no test has [${id}] in its title`}`);
    }
    console.log(`${due.length - missing.length} of ${due.length} behaviours proved (${kind})`);
    return missing.length === 0;
  }
}
