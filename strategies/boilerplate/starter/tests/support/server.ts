import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

export interface Server {
  url: string;
  stop: () => Promise<void>;
}

export async function freePort(): Promise<number> {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address() as AddressInfo;
  await once(listener.close(), "close");
  return port;
}

/** Serves the built app with `env`. Every variable in .env.example is blanked first, so no test reaches a real service. */
export async function startServer(env: Record<string, string>): Promise<Server> {
  const names = readFileSync(".env.example", "utf8").match(/\b[A-Z][A-Z0-9_]+(?==)/g) ?? [];
  const blank = Object.fromEntries(names.map((name) => [name, ""]));
  const port = await freePort();
  const child = spawn(process.execPath, ["node_modules/next/dist/bin/next", "start", "-H", "localhost", "-p", String(port)], {
    env: { ...process.env, ...blank, NODE_ENV: "production", NEXT_TELEMETRY_DISABLED: "1", ...env },
    stdio: ["ignore", "ignore", "inherit"],
  });
  const exited = once(child, "exit");
  const url = `http://localhost:${port}`;
  const stop = async () => {
    child.kill("SIGKILL");
    await exited;
  };
  for (const deadline = Date.now() + 90_000; child.exitCode === null && Date.now() < deadline; await sleep(100)) {
    if (await fetch(`${url}/api/health`).catch(() => null)) return { url, stop };
  }
  await stop();
  throw new Error("The app did not start. Its errors are above.");
}
