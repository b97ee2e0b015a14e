// Builds the pages into a folder of this run's own, so that a build running beside it cannot interfere.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "vite";
import { deployedUrl } from "./specification.js";

export default async function buildSite(): Promise<(() => Promise<void>) | undefined> {
  if (deployedUrl) return undefined;
  const outDir = await mkdtemp(join(tmpdir(), "site-"));
  await build({ logLevel: "error", build: { outDir, emptyOutDir: true, minify: false } });
  process.env.BUILT_SITE = outDir;
  return () => rm(outDir, { recursive: true });
}
