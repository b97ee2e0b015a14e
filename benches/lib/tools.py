"""pipe and its peers, each set to run the same agent a given number of times."""

import atexit
import functools
import json
import subprocess
from collections.abc import Callable
from typing import NamedTuple

from .scratch import LIMIT, LOCAL, Scratch

# Neither peer commits by itself.
COMMIT = "git add -A; git -c user.name=Bench -c user.email=bench@example.com commit -qm step"

# ralph waits 250 ms for an agent that leaves no event, and ends a run that repeats one.
EMIT = """read -r events <.ralph/current-events; echo '{"topic":"step.'$$'","payload":"","ts":"2027-01-01T00:00:00Z"}' >>$events"""

# One sandbox serves every iteration, which is sandcastle's fastest way.
SANDCASTLE = """
import { createSandbox } from "@ai-hero/sandcastle";
import { docker } from "@ai-hero/sandcastle/sandboxes/docker";
import { noSandbox } from "@ai-hero/sandcastle/sandboxes/no-sandbox";
const [steps, command, imageName] = process.argv.slice(2);
const agent = {
  name: "fake", env: {}, captureSessions: false,
  buildPrintCommand: ({ prompt }) => ({ command, stdin: prompt }),
  parseStreamLine: () => [],
};
const provider = imageName ? docker({ imageName, network: "none", env: { HOME: "/tmp" } }) : noSandbox();
const sandbox = await createSandbox({ branch: "work", sandbox: provider });
try {
  await sandbox.run({ agent, prompt: "Work.", maxIterations: Number(steps) });
} finally {
  await sandbox.close();
}
"""


class Loop(NamedTuple):
    command: list[str]
    exits: int
    branch: str


# Takes the number of steps, the agent's shell command, and whether to use Docker.
Tool = Callable[[Scratch, int, str, bool], Loop]


def sandbox(scratch: Scratch, docker: bool) -> list[str]:
    return ["--image", scratch.bench.image] if docker else LOCAL


def pipe(scratch: Scratch, steps: int, agent: str, docker: bool) -> Loop:
    return Loop(scratch.loop(steps, sandbox(scratch, docker), agent), LIMIT, "release/dev")


def ralph(scratch: Scratch, steps: int, agent: str, docker: bool) -> Loop:
    assert not docker, "ralph has no sandbox"
    cli = {"backend": "custom", "command": "sh", "args": ["-c", f"{agent}; {COMMIT}; {EMIT}"], "prompt_mode": "stdin"}
    config = scratch.write("ralph.yml", json.dumps({"cli": cli, "event_loop": {"max_iterations": steps}}))
    return Loop([f"{scratch.bench.peers}/bin/ralph", "-c", str(config), "run", "--autonomous", "--quiet", "-p", "Work."], 2, "main")


@functools.cache
def sleeping_image(base: str) -> str:
    """sandcastle wants an image that keeps running by itself."""
    name, dockerfile = "pipe-bench-sandcastle", f'FROM {base}\nENTRYPOINT ["sleep", "infinity"]\n'
    subprocess.run(["docker", "build", "--tag", name, "-"], input=dockerfile, text=True, capture_output=True, check=True)
    atexit.register(subprocess.run, ["docker", "rmi", name], capture_output=True)
    return name


def sandcastle(scratch: Scratch, steps: int, agent: str, docker: bool) -> Loop:
    modules = scratch.root / "node_modules"
    if not modules.exists():
        modules.symlink_to(scratch.bench.peers / "node_modules")
    image = [sleeping_image(scratch.bench.image)] if docker else []
    return Loop(["node", str(scratch.write("loop.mjs", SANDCASTLE)), str(steps), f"{agent}; {COMMIT}", *image], 0, "work")
