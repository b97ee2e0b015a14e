"""What a step costs, the fake agent's own time and the commit included."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime

from .scratch import AGENT, LIMIT, Bench, Row, Scratch, goal, medians, ms
from .tools import Tool, pipe, ralph, sandcastle

SHORT = 2


def slope(scratch: Scratch, tool: Tool, steps: int, docker: bool = False) -> Callable[[], float]:
    """Measures a step as the slope between a short run and a long one, which leaves out starting and stopping."""
    done = 0

    def run(steps: int) -> float:
        nonlocal done
        loop = tool(scratch, steps, AGENT, docker)
        seconds, done = scratch.time(loop.command, loop.exits), done + steps
        assert len(scratch.git("show", f"{loop.branch}:work.txt").split()) == done, f"{tool.__name__} lost a step"
        return seconds

    run(1)
    return lambda: (run(SHORT + steps) - run(SHORT)) / steps


def projects(stack: ExitStack, bench: Bench, count: int, files: int = 100) -> list[Scratch]:
    scratches = [stack.enter_context(bench.scratch()) for _ in range(count)]
    for scratch in scratches:
        scratch.project(files)
    return scratches


def host(bench: Bench) -> Iterator[Row]:
    for files, steps in ((100, 200), (20_000, 50)):
        with ExitStack() as stack:
            a, b, c = projects(stack, bench, 3, files)
            measures = slope(a, pipe, steps), slope(b, ralph, steps), slope(c, sandcastle, steps // 10)
            ours, theirs, slowest = medians(bench.rounds, *measures)
            verdict = goal(f"{ours / theirs:.2f} of ralph's, at most 0.5", ours <= theirs / 2)
            yield Row(f"a step on the host, {files:,} files", ms(ours), ms(theirs), ms(slowest), verdict)
    with bench.scratch() as scratch:
        alone = scratch.time(["sh", "-c", f"for _ in $(seq 500); do sh -c '{AGENT}'; done"]) / 500
        yield Row("the fake agent's own part of a step", ms(alone))


def docker(bench: Bench) -> Iterator[Row]:
    with ExitStack() as stack:
        a, b = projects(stack, bench, 2)
        ours, theirs = medians(bench.rounds, slope(a, pipe, 200, True), slope(b, sandcastle, 5, True))
        verdict = goal(f"{theirs / ours:.0f}× as fast, at least 50×", theirs >= 50 * ours)
        yield Row("a step in Docker, 100 files", ms(ours), "", ms(theirs), verdict)


def ignored(bench: Bench) -> Iterator[Row]:
    with ExitStack() as stack:
        bare, full = (stack.enter_context(bench.scratch()) for _ in range(2))
        full.fill("node_modules", 60_000)
        bare.project()
        full.project()
        without, beside = medians(bench.rounds, slope(bare, pipe, 200), slope(full, pipe, 200))
        verdict = goal(f"{beside / without:.2f}×, within the noise of 1.1×", beside <= 1.1 * without)
        yield Row("a step beside an ignored `node_modules` of 60,000 files", f"{ms(beside)}; {ms(without)} without", goal=verdict)


def growth(bench: Bench) -> Iterator[Row]:
    """Each figure is the median of the 19 steps around it, from the journal's own times."""
    decide = """echo '{"decision":"Keep the form on one page","reason":"It has five fields"}' >>.knowledge/decisions/log.jsonl"""
    shown = "{% for entry in knowledge.decisions.log[-10:] %}{{ entry.decision }}\n{% endfor %}"
    for label, agent, role in (("", AGENT, "Work."), (", each logging a decision and reading the log", f"{AGENT}; {decide}", shown)):
        pairs = []
        for _ in range(bench.rounds):
            with bench.scratch() as scratch:
                scratch.write("roles/worker.md", role)
                scratch.project()
                scratch.call(scratch.loop(1010, agent=agent), LIMIT)
                starts = [datetime.fromisoformat(event["at"]) for event in scratch.events() if event["event"] == "step_started"]
                spans = [(after - before).total_seconds() for before, after in zip(starts, starts[1:])]
                pairs.append([statistics.median(spans[step - 10 : step + 9]) for step in (10, 1000)])
        early, late = map(statistics.median, zip(*pairs))
        verdict = goal(f"{late / early:.2f}×, at most 1.2×", late <= 1.2 * early)
        yield Row(f"the 1,000th step against the 10th{label}", f"{ms(late)} against {ms(early)}", goal=verdict)
