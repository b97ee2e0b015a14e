import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Database } from "./database.js";

const folder = join(process.cwd(), "server/migrations");

/** Applies the .sql files that this database has not seen, in name order: all of them or none. */
export async function migrate(db: Database): Promise<void> {
  const names = (await readdir(folder)).filter((name) => name.endsWith(".sql")).sort();
  await db.transaction(async (sql) => {
    // Instances that start together take turns.
    await sql.query("select pg_advisory_xact_lock(1)");
    await sql.query("create table if not exists migrations (name text primary key)");
    for (const name of names) {
      const added = await sql.query("insert into migrations values ($1) on conflict do nothing returning name", [name]);
      if (added.length > 0) await sql.script(await readFile(join(folder, name), "utf8"));
    }
  });
}
