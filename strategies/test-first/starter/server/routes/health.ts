import { Hono } from "hono";
import type { Health } from "../../shared/health.js";
import type { Database } from "../db/database.js";

export function health(db: Database): Hono {
  return new Hono().get("/", async (c) => {
    await db.query("select 1");
    return c.json<Health>({ status: "ok" });
  });
}
