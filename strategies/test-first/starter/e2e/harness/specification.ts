// Reads docs/spec/, and says which behaviours a run of the tests has to prove.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";

export interface Behaviour {
  id: string;
  title: string;
  smoke: boolean;
  where: string;
}

const Proof = z.enum(["finished", "all", "smoke"], "PROVE must be finished, all or smoke.");
const Tasks = z.object({ tasks: z.array(z.object({ id: z.string(), spec: z.array(z.string()).nullish() })) });

export const proof = Proof.optional().parse(process.env.PROVE || undefined);

export const deployedUrl = proof === "smoke" ? process.env.PIPE_OUTPUT_URL : undefined;
if (proof === "smoke" && !deployedUrl) throw new Error("Set PIPE_OUTPUT_URL to the deployed app's address.");

export function filesIn(folder: string, suffix: string): string[] {
  const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
  return names.filter((name) => name.endsWith(suffix)).map((name) => join(folder, name)).sort();
}

/** Every third-level heading is a behaviour, so that a mistyped id is an error and not an omission. */
export function behaviours(): Behaviour[] {
  const found = new Map<string, Behaviour>();
  for (const file of filesIn("docs/spec", ".md")) {
    for (const [index, line] of readFileSync(file, "utf8").split("\n").entries()) {
      const where = `${file}:${index + 1}`;
      if (!/^(###\s|#+\s+[A-Z]+-\d)/.test(line.trim())) continue;
      const [, id, title] = /^### ([A-Z][A-Z0-9]*-\d+):? (.+)$/.exec(line.trim()) ?? [];
      if (!id || !title) throw new Error(`${where}: write a behaviour's heading as "### AREA-1 What happens".`);
      if (found.has(id)) throw new Error(`${where}: ${id} is already at ${found.get(id)?.where}.`);
      found.set(id, { id, title, smoke: title.endsWith("(smoke)"), where });
    }
  }
  if (![...found.values()].some(({ smoke }) => smoke)) {
    throw new Error('docs/spec/ needs at least one behaviour whose heading ends with "(smoke)".');
  }
  return [...found.values()];
}

export function openTasks(): z.infer<typeof Tasks>["tasks"] {
  return [".knowledge/work/backlog.json", ".knowledge/work/in-progress.json"]
    .filter((file) => existsSync(file))
    .flatMap((file) => Tasks.parse(JSON.parse(readFileSync(file, "utf8").trim())).tasks);
}

/** `finished` excuses only what an open task holds, other than the task being built. */
export function owed(kind: z.infer<typeof Proof>): Behaviour[] {
  if (kind === "all") return behaviours();
  if (kind === "smoke") return behaviours().filter(({ smoke }) => smoke);
  const later = openTasks().filter(({ id }) => id !== process.env.PIPE_TASK).flatMap(({ spec }) => spec ?? []);
  return behaviours().filter(({ id }) => !later.includes(id));
}
