"""Peak resident memory under an agent that prints a great deal. Reads Linux's /proc."""

import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from .scratch import AGENT, RESULT, Bench, Row, Scratch, goal
from .tools import Loop, Tool, pipe, ralph, sandcastle

OPEN, CLOSE = '{"type":"assistant","message":{"content":[{"type":"text","text":"', '"}]}}'
OUTPUTS = {
    "500 MB of output": f"yes '{OPEN}{'word ' * 186}{CLOSE}' | head -n 500000",
    "one line of 100 MB": f"printf '{OPEN}'; head -c 100000000 /dev/zero | tr '\\0' x; echo '{CLOSE}'",
}
# The relay is the agent's parent.
NOTE_RELAY = "cat /proc/$PPID/status >relay.txt"


def megabytes(status: str) -> float:
    found = re.search(r"VmHWM:\s*(\d+) kB", status)
    return int(found[1]) * 1024 / 1e6 if found else 0


def peak(scratch: Scratch, loop: Loop) -> float | None:
    """The kernel's high-water mark of the tool's own process, or `None` if the tool fails."""
    quiet = subprocess.DEVNULL
    process, most = subprocess.Popen(loop.command, cwd=scratch.app, env=scratch.env, stdin=quiet, stdout=quiet, stderr=quiet), 0.0
    while process.poll() is None:
        most = max(most, megabytes(Path(f"/proc/{process.pid}/status").read_text()))
        time.sleep(0.002)
    return most if process.returncode == loop.exits else None


def of_peer(bench: Bench, tool: Tool, agent: str) -> str:
    with bench.scratch() as scratch:
        scratch.project()
        most = peak(scratch, tool(scratch, 1, agent, False))
        return f"{most:,.0f} MB" if most else "fails"


def memory(bench: Bench) -> Iterator[Row]:
    for label, output in OUTPUTS.items():
        agent = f"{AGENT}; {output}"
        for kind in ("a command", "a fake `claude`", "a command in Docker"):
            with bench.scratch() as scratch:
                scratch.project()
                scratch.claude(f"{agent}; {NOTE_RELAY}; echo '{RESULT}'")
                as_command = pipe(scratch, 1, f"{agent}; {NOTE_RELAY}", "Docker" in kind)
                engine = peak(scratch, as_command._replace(command=scratch.loop(1, agent=None)) if "claude" in kind else as_command)
                assert engine, f"pipe failed on {label} from {kind}"
                relay = megabytes(scratch.git("show", "release/dev:relay.txt"))
            peers = [of_peer(bench, tool, agent) for tool in (ralph, sandcastle)] if kind == "a command" else ["", ""]
            yield Row(f"memory: {label} from {kind}", f"{engine:.0f} MB, and {relay:.0f} MB of relay", *peers, goal("under 50 MB", engine + relay < 50))
