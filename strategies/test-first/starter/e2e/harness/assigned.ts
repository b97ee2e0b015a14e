// Checks that the specification can be read, and that each behaviour is either tested or some open task's to build.
import { readFileSync } from "node:fs";
import { behaviours, filesIn, openTasks } from "./specification.js";

function problems(): string[] {
  const all = behaviours();
  const tasks = openTasks();
  const tests = filesIn("e2e", ".spec.ts").map((file) => readFileSync(file, "utf8")).join("\n");
  return [
    ...all
      .filter(({ id }) => !tests.includes(`[${id}]`) && !tasks.some(({ spec }) => spec?.includes(id)))
      .map(({ id, where }) => `${where}: ${id} has no test, and is in no open task's "spec".`),
    ...tasks.flatMap((task) =>
      (task.spec ?? [])
        .filter((id) => !all.some((behaviour) => behaviour.id === id))
        .map((id) => `Task ${task.id} names ${id}, which is not in docs/spec/.`),
    ),
    ...tasks
      .filter(({ spec }) => !spec)
      .map(({ id }) => `Task ${id} has no "spec". List its behaviours' ids, or [] if it changes none.`),
  ];
}

const found = problems();
console.log(found.join("\n") || "Every behaviour is tested or assigned.");
process.exitCode = found.length > 0 ? 1 : 0;
