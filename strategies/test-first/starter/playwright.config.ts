import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { defineConfig } from "@playwright/test";
import { deployedUrl, owed, proof } from "./e2e/harness/specification.js";

const { CHROMIUM_PATH, HTTPS_PROXY, PATH = "", SCREENSHOTS, VERCEL_AUTOMATION_BYPASS_SECRET: bypass } = process.env;

const chromium = ["chromium", "chromium-browser", "google-chrome"]
  .flatMap((name) => PATH.split(delimiter).map((folder) => join(folder, name)))
  .find((path) => existsSync(path));
const remote = deployedUrl?.startsWith("https:");

export default defineConfig({
  testDir: "e2e",
  outputDir: `test-results/${proof ?? "run"}`,
  globalSetup: "./e2e/harness/build.ts",
  reporter: "./e2e/harness/reporter.ts",
  grep: deployedUrl ? owed("smoke").map(({ id }) => new RegExp(`\\[${id}\\]`)) : undefined,
  forbidOnly: proof !== undefined,
  fullyParallel: true,
  // Tests of a deployment share its database.
  workers: deployedUrl ? 1 : "50%",
  maxFailures: 10,
  timeout: 90_000,
  expect: { timeout: 10_000 },
  use: {
    actionTimeout: 15_000,
    locale: "en-US",
    timezoneId: "UTC",
    viewport: SCREENSHOTS === "phone" ? { width: 375, height: 740 } : { width: 1280, height: 800 },
    screenshot: { mode: SCREENSHOTS ? "on" : "only-on-failure", fullPage: true },
    trace: { mode: "retain-on-failure", screenshots: false },
    launchOptions: { executablePath: CHROMIUM_PATH || chromium },
    proxy: remote && HTTPS_PROXY ? { server: HTTPS_PROXY } : undefined,
    extraHTTPHeaders: remote && bypass ? { "x-vercel-protection-bypass": bypass } : undefined,
  },
});
