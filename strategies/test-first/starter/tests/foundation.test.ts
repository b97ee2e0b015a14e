import { Hono } from "hono";
import { expect, test } from "vitest";
import { z } from "zod";
import { body } from "../server/input.js";
import { testApi } from "./support.js";

const { db, call } = testApi();

test("the health route answers", async () => {
  expect(await call("GET", "/api/health")).toEqual({ status: 200, body: { status: "ok" } });
});

test("an oversized request is refused", async () => {
  expect((await call("POST", "/api/health", "x".repeat(2_000_000))).status).toBe(413);
});

test("a bad body gets 400 and the schema's message", async () => {
  const schema = z.object({ name: z.string().min(1, "Enter a name.") });
  const app = new Hono().post("/", async (c) => c.json(await body(c, schema)));

  const empty = await app.request("/", { method: "POST", body: '{"name": ""}' });
  expect([empty.status, await empty.text()]).toEqual([400, "Enter a name."]);
  expect((await app.request("/", { method: "POST", body: "{" })).status).toBe(400);
});

test("dates are text and counts are numbers", async () => {
  expect(await db.query("select date '2030-01-31' as day, count(*) as total")).toEqual([{ day: "2030-01-31", total: 1 }]);
});

test("a transaction that throws changes nothing", async () => {
  await db.script("create table scratch (n int)");
  const failing = db.transaction(async (sql) => {
    await sql.query("insert into scratch values ($1)", [1]);
    throw new Error("stop");
  });
  await expect(failing).rejects.toThrow("stop");
  expect(await db.query("select * from scratch")).toEqual([]);
});
