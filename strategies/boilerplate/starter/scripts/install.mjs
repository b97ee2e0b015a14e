// `npm ci`, unless node_modules was already installed from this lock file on this kind of machine.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

const stamp = "node_modules/.installed";
const { dependencies, devDependencies, overrides } = JSON.parse(readFileSync("package.json", "utf8"));
const wanted = createHash("sha256")
  .update(readFileSync("package-lock.json"))
  .update(JSON.stringify([dependencies, devDependencies, overrides, process.platform, process.arch]))
  .digest("hex");

if (!existsSync(stamp) || readFileSync(stamp, "utf8") !== wanted) {
  const { status } = spawnSync("npm ci --prefer-offline --include=dev", { shell: true, stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
  writeFileSync(stamp, wanted);
}
