import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";

/** Routes that anyone may call. Each must protect itself in another way. */
const PUBLIC = ["api/health", "api/test-identity", "api/webhooks/stripe"];

const files = readdirSync("app", { recursive: true, encoding: "utf8" });
const source = (file: string) => readFileSync(`app/${file}`, "utf8");

test("every other API handler is made by route()", () => {
  const unguarded = files
    .filter((file) => file.endsWith("/route.ts") && !PUBLIC.includes(file.replace("/route.ts", "")))
    .filter((file) => /export (const|(async )?function) (GET|POST|PUT|PATCH|DELETE)\b(?! =\s+route[(<])/.test(source(file)));
  expect(unguarded).toEqual([]);
});

test("every signed-in page calls requireUser()", () => {
  const pages = files.filter((file) => file.startsWith("(app)/") && file.endsWith("/page.tsx"));
  expect(pages.filter((file) => !source(file).includes("await requireUser()"))).toEqual([]);
});
