"""A folder to measure in: a project in `app/`, its pipeline beside it, and a home of its own."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

REPOSITORY = Path(__file__).resolve().parents[2]
LOCAL = ["--sandbox", "local"]
LIMIT = 3

# The fake agent reads its prompt and changes one file.
AGENT = "cat >/dev/null; echo step >>work.txt"
RESULT = '{"type":"result","subtype":"success","is_error":false,"num_turns":1,"result":"ok","total_cost_usd":0.25}'

LOOP = """
name = "loop"
start = "work"
phases.work = { role = "worker", next = [{ to = "done", when = "said_done" }, { to = "work" }] }
phases.done.end = "success"
"""

Json = dict[str, Any]


class Row(NamedTuple):
    work: str
    pipe: str
    ralph: str = ""
    sandcastle: str = ""
    goal: str = ""


def goal(text: str, met: bool) -> str:
    return f"{text}: {'met' if met else '**missed**'}"


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f} ms"


def medians(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """The measures take turns, so that a change in the machine's load falls on all alike."""
    return [statistics.median(column) for column in zip(*([measure() for measure in measures] for _ in range(rounds)))]


@dataclass
class Bench:
    pipe: str
    peers: Path = Path()
    image: str = ""
    rounds: int = 1

    @contextmanager
    def scratch(self) -> Iterator["Scratch"]:
        with TemporaryDirectory(prefix="pipe-bench-") as folder:
            yield Scratch(self, Path(folder))


class Scratch:
    def __init__(self, bench: Bench, root: Path) -> None:
        self.bench, self.root, self.app = bench, root, root / "app"
        self.env = {name: value for name, value in os.environ.items() if name.startswith("DOCKER_")}
        self.env |= {"PATH": f"{root}/bin:{os.environ['PATH']}", "HOME": f"{root}/home"}
        self.env |= {"ANTHROPIC_API_KEY": "sk-ant-made-up-0123456789", "ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}
        self.write("home/.gitconfig", "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n")
        self.write("p.toml", LOOP)
        self.write("roles/worker.md", "Work.")
        self.app.mkdir()

    def write(self, name: str, text: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def claude(self, script: str) -> None:
        """Puts a fake `claude` first on the path."""
        self.write("bin/claude", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def fill(self, folder: str, files: int) -> None:
        """Source files of about 1 KB, 20 to a folder and 20 folders to a package."""
        for n in range(files):
            self.write(f"app/{folder}/p{n // 400}/m{n // 20 % 20}/f{n % 20}.ts", f"export const v{n} = {n};\n" * 40)

    def tasks(self, file: str, ids: list[str], **fields: object) -> None:
        tasks = [{"id": id, "title": f"Build the part {id}", "description": "As the plan has it. " * 5, **fields} for id in ids]
        self.write(f"app/.knowledge/work/{file}.json", json.dumps({"tasks": tasks}, indent=2))

    def project(self, files: int = 100) -> None:
        """Commits what `app/` holds, with this many source files more."""
        self.fill("src", files)
        self.write("app/.gitignore", "node_modules/\n.ralph/\n.sandcastle/\n")
        for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Begin"], ["gc"]):
            self.git(*command)
        os.sync()

    def call(self, command: list[str], exits: int = 0, cwd: Path | None = None) -> str:
        ran = subprocess.run(command, cwd=cwd or self.app, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert ran.returncode == exits, f"{' '.join(command)} exited {ran.returncode}:\n{ran.stdout[-2000:]}{ran.stderr[:2000]}"
        return ran.stdout

    def time(self, command: list[str], exits: int = 0) -> float:
        """Seconds from the start of the process to its exit."""
        start = time.perf_counter()
        self.call(command, exits)
        return time.perf_counter() - start

    def git(self, *args: str) -> str:
        return self.call(["git", *args]).strip()

    def pipe(self, *args: str) -> list[str]:
        return [self.bench.pipe, *args]

    def loop(self, steps: int, sandbox: list[str] = LOCAL, agent: str | None = AGENT) -> list[str]:
        """The command for a new run that ends at its limit of steps. With no `agent`, it runs `claude`."""
        command = ["--agent-command", agent] if agent else []
        return self.pipe("run", "../p.toml", "--fresh", "-n", str(steps), *sandbox, *command)

    def events(self) -> list[Json]:
        return [json.loads(line) for line in self.call(self.pipe("logs", "--json")).splitlines()]
