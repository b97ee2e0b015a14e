import { MongoClient } from "mongodb";
import { expect, inject, test } from "vitest";
import { appLinks } from "@/config/site";
import { REQUESTS_PER_MINUTE } from "@/lib/rate-limit";
import type { User } from "@/lib/types";
import { newUser, visitor } from "@/tests/support/client";

test("health reports the database", async () => {
  expect(await visitor().api("GET", "/api/health")).toMatchObject({ status: 200, data: { database: "connected" } });
});

test.each(appLinks)("$href renders for a user, and sends a visitor to sign in", async ({ href }) => {
  expect((await newUser().page(href)).status).toBe(200);
  expect((await visitor().page(href)).location).toBe("/sign-in");
});

test.each([
  ["broken JSON", 400, { body: "{" }],
  ["a form", 400, { body: '{"plan":"pro"}', headers: { "Content-Type": "text/plain" } }],
  ["a huge body", 413, { body: JSON.stringify("x".repeat(100_000)) }],
])("a route refuses %s", async (_, status, init) => {
  expect((await newUser().request("/api/billing/checkout", { method: "POST", ...init })).status).toBe(status);
});

test("a user who has spent the minute's requests is told to wait", async ({ onTestFinished }) => {
  const user = newUser();
  const { id } = (await user.api<User>("GET", "/api/account")).data;
  const mongo = new MongoClient(inject("databaseUri"));
  onTestFinished(() => mongo.close());
  const counters = mongo.db().collection<{ _id: string; count: number }>("rateLimits");

  // Polled, since a new minute may begin between the two steps.
  const spendAndAsk = async () => {
    await counters.updateMany({ _id: { $regex: `^${id}:` } }, { $set: { count: REQUESTS_PER_MINUTE } });
    const { status, headers } = await user.request("/api/account");
    return [status, headers.has("retry-after")];
  };
  await expect.poll(spendAndAsk, { timeout: 30_000 }).toEqual([429, true]);
  expect((await newUser().api("GET", "/api/account")).status).toBe(200);
});
