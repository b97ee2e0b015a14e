import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import type { Database } from "./db/database.js";
import { health } from "./routes/health.js";

/** Everything under /api. Every failure answers `{ error }`, in words fit to show a user. */
export function createApi(db: Database): Hono {
  const api = new Hono().basePath("/api");
  api.use(bodyLimit({ maxSize: 1024 * 1024, onError: (c) => c.json({ error: "The request is too large." }, 413) }));

  api.route("/health", health(db));

  api.all("*", (c) => c.json({ error: "Not found." }, 404));
  api.onError((error, c) => {
    if (error instanceof HTTPException) return c.json({ error: error.message }, error.status);
    console.error(`${c.req.method} ${c.req.path}:`, error);
    return c.json({ error: "Something went wrong. Please try again." }, 500);
  });
  return api;
}
