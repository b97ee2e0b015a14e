// `npm start`: the built app, on any host that runs Node.
import { openEmbedded } from "./db/embedded.js";
import { migrate } from "./db/migrate.js";
import { openPostgres } from "./db/postgres.js";
import { serve } from "./serve.js";

const { DATABASE_URL, DATA_DIR, PORT } = process.env;
const db = DATABASE_URL ? openPostgres(DATABASE_URL) : openEmbedded(DATA_DIR || ".data");
await migrate(db);
const { server, url } = await serve(db, "dist", Number(PORT || 3000));
console.log(`Listening on ${url}`);

for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => server.close(() => void db.close()));
}
