// `npm run dev`: hot-reloading pages and the API, on an empty database in memory. It never reads DATABASE_URL.
import { getRequestListener } from "@hono/node-server";
import { createServer, type Plugin } from "vite";
import { createApi } from "./api.js";
import { openEmbedded } from "./db/embedded.js";
import { migrate } from "./db/migrate.js";

const db = openEmbedded();
await migrate(db);
const answer = getRequestListener(createApi(db).fetch);

const api: Plugin = {
  name: "api",
  configureServer({ middlewares }) {
    middlewares.use((request, response, next) => (request.url?.startsWith("/api/") ? answer(request, response) : next()));
  },
};

const vite = await createServer({ plugins: [api], server: { port: Number(process.env.PORT || 3000) } });
await vite.listen();
vite.printUrls();
