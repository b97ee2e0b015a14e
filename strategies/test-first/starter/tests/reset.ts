import type { Database } from "../server/db/database.js";
import { migrate } from "../server/db/migrate.js";

/** Leaves a test's database as a first deployment would find it. */
export async function reset(db: Database): Promise<void> {
  await db.script("drop schema public cascade; create schema public");
  await migrate(db);
}
