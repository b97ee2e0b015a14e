// The Vercel function. vercel.json sends every /api request here.
import { createApi } from "../server/api.js";
import { migrate } from "../server/db/migrate.js";
import { openPostgres } from "../server/db/postgres.js";

const url = process.env.DATABASE_URL;
const db = url ? openPostgres(url) : undefined;
const api = db && createApi(db);
let migrated: Promise<void> | undefined;

export default {
  async fetch(request: Request): Promise<Response> {
    if (!db || !api) {
      return Response.json({ error: "Set DATABASE_URL: a function has no disk to keep data on." }, { status: 503 });
    }
    // A failure is forgotten, so that the next request tries again.
    migrated ??= migrate(db).catch((error: unknown) => {
      migrated = undefined;
      throw error;
    });
    await migrated;
    return api.fetch(request);
  },
};
