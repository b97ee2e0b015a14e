import { expect, test } from "vitest";
import { testIdentityAllowed } from "@/lib/auth/test-identity";

const local = new Headers({ host: "localhost:3000" });
const on = { TEST_IDENTITY: "1" };

test("it is allowed only when asked for", () => {
  expect(testIdentityAllowed(local, on)).toBe(true);
  expect(testIdentityAllowed(local, {})).toBe(false);
  expect(testIdentityAllowed(local, { TEST_IDENTITY: "0" })).toBe(false);
});

test.each(["VERCEL", "VERCEL_ENV", "NETLIFY", "AWS_LAMBDA_FUNCTION_NAME", "CLERK_SECRET_KEY"])("it is refused beside %s", (name) => {
  expect(testIdentityAllowed(local, { ...on, [name]: "1" })).toBe(false);
});

test.each<Record<string, string>>([
  {},
  { host: "app.example" },
  { host: "localhost.example" },
  { host: "localhost", "x-forwarded-host": "app.example" },
  { host: "app.example", "x-forwarded-host": "localhost" },
])("it is refused for a request with %j", (headers) => {
  expect(testIdentityAllowed(new Headers(headers), on)).toBe(false);
});
