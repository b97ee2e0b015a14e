import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, statSync } from "node:fs";
import { MongoClient } from "mongodb";
import type { TestProject } from "vitest/node";
import { freePort, startServer } from "./server";

declare module "vitest" {
  interface ProvidedContext {
    appUrl: string;
    databaseUri: string;
    stripePort: number;
  }
}

/** The newest change to anything that goes into the build. A folder's own time shows deletions. */
function changedAt(path: string): number {
  const stats = statSync(path);
  return Math.max(stats.mtimeMs, ...(stats.isDirectory() ? readdirSync(path).map((name) => changedAt(`${path}/${name}`)) : []));
}

function buildIfStale(): void {
  const sources = readdirSync(".").filter((name) => !/^(\.|node_modules$|tests$|docs$|next-env)|\.(md|log)$/.test(name));
  // Written last, so a build that failed never counts.
  const built = ".next/export-marker.json";
  if (existsSync(built) && sources.every((name) => changedAt(name) < changedAt(built))) return;
  const build = spawnSync("npm run --silent build", { shell: true, encoding: "utf8", env: { ...process.env, NODE_ENV: "production" } });
  if (build.status !== 0) throw new Error(`The build failed:\n${build.stdout}${build.stderr}`);
}

/** One production server and one new database for all acceptance tests. */
export default async function setup(project: TestProject): Promise<() => Promise<void>> {
  const uri = new URL(process.env.TEST_MONGODB_URI || "mongodb://127.0.0.1:27017");
  uri.pathname = `/acceptance-${randomUUID()}`;
  const mongo = await MongoClient.connect(uri.href, { serverSelectionTimeoutMS: 10_000 }).catch((error: Error) => {
    throw new Error(`No MongoDB answers at ${uri.host} (${error.message}). Start one, or set TEST_MONGODB_URI.`);
  });
  buildIfStale();
  const stripePort = await freePort();
  const server = await startServer({
    TEST_IDENTITY: "1",
    MONGODB_URI: uri.href,
    TEST_STRIPE_PORT: String(stripePort),
    STRIPE_SECRET_KEY: "stand-in-key",
    STRIPE_WEBHOOK_SECRET: "stand-in-secret",
    STRIPE_PRICE_PRO: "stand-in-price",
  });
  project.provide("appUrl", server.url);
  project.provide("databaseUri", uri.href);
  project.provide("stripePort", stripePort);
  return async () => {
    await server.stop();
    await mongo.db().dropDatabase();
    await mongo.close();
  };
}
