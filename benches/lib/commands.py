"""Whole commands, from the start of the process to its exit, on small inputs and large."""

import itertools
import json
import tomllib
from collections.abc import Iterator

from .scratch import LIMIT, REPOSITORY, Bench, Row, Scratch, goal, medians, ms

SAAS = REPOSITORY / "pipelines/saas.toml"


def typical(scratch: Scratch, *args: str) -> float:
    """The median of up to 21 runs, and of fewer if the command is slow."""
    command = scratch.pipe(*args)
    return medians(21 if scratch.time(command) < 0.1 else 3, lambda: scratch.time(command))[0]


def chain(phases: int) -> str:
    """Pairs of a builder with a check and a bound, and a reviewer who can send the work back."""
    pairs = phases // 2
    text = f'name = "chain"\nstart = "build0"\nlimits.cycles = {phases * 4}\nchecks.test = "true"\n'
    text += 'guarantees = [{ from = "build0", to = "done", through = "review0" }]\nphases.done.end = "success"\n'
    for n in range(pairs):
        onward = f"build{n + 1}" if n + 1 < pairs else "done"
        text += f'phases.build{n} = {{ role = "worker", checks = ["test"], max_cycles = 3, next = "review{n}" }}\n'
        text += f'phases.review{n} = {{ role = "worker", next = [{{ to = "{onward}", when = "claim == \'fine\'" }}, {{ to = "build{n}" }}] }}\n'
    return text


def authoring(bench: Bench) -> Iterator[Row]:
    with bench.scratch() as scratch:
        small, large = str(SAAS), str(scratch.write("chain.toml", chain(500)))
        for label, pipeline, most in (("saas.toml", small, 0.006), ("500 phases", large, 1)):
            seconds = typical(scratch, "check", pipeline)
            yield Row(f"`pipe check`, {label}", ms(seconds), goal=goal(f"under {most * 1000:,.0f} ms", seconds < most))
        for command, *flags in (["graph"], ["graph", "--format", "svg"], ["run", "--dry-run"]):
            task = ["An app"] * (command == "run")
            times = typical(scratch, command, small, *task, *flags), typical(scratch, command, large, *flags)
            yield Row(f"`pipe {' '.join([command, *flags])}`: saas.toml; 500 phases", "; ".join(map(ms, times)))
        for args in (["check", "factory"], ["test", "saas"], ["list"], ["completions", "bash"], ["--version"]):
            yield Row(f"`pipe {' '.join(args)}`", ms(typical(scratch, *args)))
        names = (f"new{n}" for n in itertools.count())
        yield Row("`pipe new`", ms(medians(21, lambda: scratch.time(scratch.pipe("new", next(names))))[0]))


def history(bench: Bench) -> Iterator[Row]:
    times: dict[str, list[float]] = {}
    for steps in (10, 10_000):
        with bench.scratch() as scratch:
            scratch.project()
            scratch.call(scratch.loop(steps), LIMIT)
            for command in ("status", "status --json", "logs", "logs --json", "runs", "release status", "directives"):
                times.setdefault(command, []).append(typical(scratch, *command.split()))
            totals = itertools.count(steps + 1)
            resume = medians(11, lambda: scratch.time(scratch.pipe("resume", "-n", str(next(totals))), LIMIT))[0]
            times.setdefault("resume", []).append(resume)
            for command in ("export ../exported", f"rewind {steps // 2}"):
                times.setdefault(command.split()[0], []).append(scratch.time(scratch.pipe(*command.split())))
    for command, (short, long) in times.items():
        verdict = goal("under 50 ms", long < 0.05) if command in ("status", "resume") else ""
        more = ", with one more step and the exit" * (command == "resume")
        yield Row(f"`pipe {command}`{more}: 10 steps; 10,000", f"{ms(short)}; {ms(long)}", goal=verdict)


def start(bench: Bench) -> Iterator[Row]:
    times = []
    for files in (100, 20_000):
        with bench.scratch() as scratch:
            scratch.project(files)
            times += medians(7, lambda: scratch.time(scratch.loop(1), LIMIT))
    yield Row("`pipe run` of one step, start to exit: 100 files; 20,000", "; ".join(map(ms, times)))


def prompts(bench: Bench) -> Iterator[Row]:
    phases = [name for name, phase in tomllib.loads(SAAS.read_text())["phases"].items() if "role" in phase]
    sizes, times = [], []
    for count in (20, 2000):
        with bench.scratch() as scratch:
            scratch.tasks("backlog", [f"B{n}" for n in range(5)])
            scratch.tasks("completed", [f"T{n}" for n in range(count)])
            decisions = ({"decision": f"Keep form {n} on one page", "reason": "It has five fields"} for n in range(count))
            scratch.write("app/.knowledge/decisions/log.jsonl", "".join(f"{json.dumps(one)}\n" for one in decisions))
            scratch.project()
            sizes.append([len(scratch.call(scratch.pipe("prompt", "saas", phase))) for phase in phases])
            times.append(typical(scratch, "prompt", "saas", "building"))
    ratio, small, large = max((large / small, small, large) for small, large in zip(*sizes))
    work = "the prompt of saas.toml that grows most: 20 completed tasks and decisions; 2,000"
    yield Row(work, f"{small:,}; {large:,} characters", goal=goal(f"{ratio:.3f}×, at most 1.1×", ratio <= 1.1))
    yield Row("`pipe prompt` on the same", "; ".join(map(ms, times)))
