// Each worker has its own server and in-memory database, emptied before each test. DATABASE_URL is never read.
import { test as base } from "@playwright/test";
import type { Database } from "../server/db/database.js";
import { openEmbedded } from "../server/db/embedded.js";
import { serve } from "../server/serve.js";
import { reset } from "../tests/reset.js";
import { deployedUrl } from "./harness/specification.js";

export { expect } from "@playwright/test";

export const test = base.extend<object, { app: { url: string; db?: Database } }>({
  app: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
    async ({}, use) => {
      if (deployedUrl) return use({ url: deployedUrl });
      const db = openEmbedded();
      await reset(db);
      const { server, url } = await serve(db, process.env.BUILT_SITE ?? "dist", 0);
      await use({ url, db });
      server.close().closeAllConnections();
      await db.close();
    },
    { scope: "worker", timeout: 120_000 },
  ],

  baseURL: async ({ app }, use) => {
    if (app.db) await reset(app.db);
    await use(app.url);
  },

  page: async ({ page }, use) => {
    const uncaught: Error[] = [];
    page.on("pageerror", (error) => uncaught.push(error));
    page.on("response", (response) => {
      if (response.status() >= 400) console.error(`${response.status()} ${response.request().method()} ${response.url()}`);
    });
    await use(page);
    if (uncaught[0]) throw new Error(`The page threw: ${uncaught[0].stack}`);
  },
});
