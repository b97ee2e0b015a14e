"""Twelve independent tasks of uneven length, on four jobs and on one."""

import heapq
from collections.abc import Iterator

from .scratch import Bench, Row, goal
from .tools import sandbox

# In this order the ideal schedule is 3.6 times as fast on four jobs.
SECONDS = [9, 3, 7, 5, 2, 8, 4, 6, 3, 5, 4, 2]
PIPELINE = """
name = "batch"
start = "work"
phases.work = { role = "worker", each = "task", next = "done" }
phases.done.end = "success"
"""
AGENT = "cat >/dev/null; sleep ${PIPE_TASK#*-}; echo done >$PIPE_TASK.txt"


def ideal(jobs: int) -> float:
    """Tasks start in the backlog's order, each the instant that a job is free, and nothing else takes time."""
    ends = [0.0] * jobs
    for seconds in SECONDS:
        heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends)


def batch(bench: Bench, jobs: int, docker: bool) -> float:
    with bench.scratch() as scratch:
        scratch.write("p.toml", PIPELINE)
        scratch.tasks("backlog", [f"T{number}-{seconds}" for number, seconds in enumerate(SECONDS)])
        scratch.project()
        run = scratch.pipe("run", "../p.toml", "--jobs", str(jobs), "--agent-command", AGENT, *sandbox(scratch, docker))
        seconds = scratch.time(run)
        assert len(scratch.git("ls-files", "T*.txt").split()) == len(SECONDS)
        return seconds


def parallel(bench: Bench) -> Iterator[Row]:
    for docker, place in ((False, "on the host"), (True, "in Docker")):
        one, four = batch(bench, 1, docker), batch(bench, 4, docker)
        yield Row(f"12 tasks {place}, 4 jobs against 1", f"{four:.2f} s against {one:.2f} s", goal=goal(f"{one / four:.2f}×, at least 3.5×", one >= 3.5 * four))
        over = four / ideal(4) - 1
        yield Row(f"the same, against the ideal schedule of {ideal(4):.0f} s", f"{over:.1%} over", goal=goal("within 4%", over <= 0.04))
