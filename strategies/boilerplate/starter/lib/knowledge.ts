import { readFile } from "node:fs/promises";
import path from "node:path";
import { z } from "zod";

// Agents write these files. Whatever is absent or malformed is left out, and the rest is still shown.

const text = z.string().optional().catch(undefined);
const number = z.number().optional().catch(undefined);
const task = z.object({ id: z.string(), title: z.string(), summary: text });
const decision = z.object({ decision: z.string(), reason: text });
const current = z.object({ phase: text, focus: text }).catch({});
const metrics = z
  .object({ cycles: number, cost_usd: number, checks: z.record(z.string(), z.boolean()).optional().catch(undefined) })
  .catch({});
const taskFile = z.object({ tasks: z.array(z.unknown()) }).catch({ tasks: [] });

export type Task = z.infer<typeof task>;

function json(source: string): unknown {
  try {
    return JSON.parse(source.trim());
  } catch {
    return undefined;
  }
}

function valid<T>(schema: z.ZodType<T>, items: unknown[]): T[] {
  return items.flatMap((item) => schema.safeParse(item).data ?? []);
}

/** What the build-in-public page shows of `.knowledge/`. Finished work and decisions come newest first. */
export async function readKnowledge(root = process.cwd()) {
  // next.config.ts names the files to deploy; the bundler need not guess them from this path.
  const read = (file: string) => readFile(path.join(/* turbopackIgnore: true */ root, ".knowledge", file), "utf8").catch(() => "");
  const tasks = async (file: string) => valid(task, taskFile.parse(json(await read(file))).tasks);
  return {
    current: current.parse(json(await read("context/current.json"))),
    metrics: metrics.parse(json(await read("metrics/latest.json"))),
    backlog: await tasks("work/backlog.json"),
    inProgress: await tasks("work/in-progress.json"),
    completed: (await tasks("work/completed.json")).reverse(),
    decisions: valid(decision, (await read("decisions/log.jsonl")).split("\n").map(json)).reverse(),
  };
}
