import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { serveStatic } from "@hono/node-server/serve-static";
import { Hono } from "hono";
import { createApi } from "./api.js";
import type { Database } from "./db/database.js";

/** Serves the API and the built pages in `site`, as vercel.json does on Vercel. */
export async function serve(db: Database, site: string, port: number): Promise<{ server: Server; url: string }> {
  const app = new Hono()
    .route("/", createApi(db))
    .use(serveStatic({ root: site }))
    .get("/assets/*", (c) => c.notFound())
    .get("*", serveStatic({ root: site, path: "index.html" }));
  // Leave overrideGlobalObjects on: bodyLimit copies a request that has no Content-Length, such as a DELETE, and only the
  // adapter's own global Request can copy the adapter's requests.
  const server = createServer(getRequestListener(app.fetch));
  await new Promise<void>((listening) => server.listen(port, listening));
  return { server, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}
