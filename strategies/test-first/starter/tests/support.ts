import { afterAll, beforeEach } from "vitest";
import { createApi } from "../server/api.js";
import { openEmbedded } from "../server/db/embedded.js";
import { reset } from "./reset.js";

/** Call once at the top of a test file: the real API, on a database that is empty for each test. */
export function testApi() {
  const db = openEmbedded();
  const api = createApi(db);
  beforeEach(() => reset(db));
  afterAll(() => db.close());

  async function call(method: string, path: string, json?: unknown) {
    const headers = { "content-type": "application/json" };
    const response = await api.request(path, { method, headers, body: JSON.stringify(json) });
    return { status: response.status, body: response.status === 204 ? undefined : await response.json() };
  }
  return { db, call };
}
