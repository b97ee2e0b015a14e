#!/usr/bin/env python3
"""Kills the engine with SIGKILL at random instants, takes each run up again, and compares its end with an unbroken run's.

The seed fixes the delays; where each one lands also depends on the machine. A run that fails is kept for study.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from lib.scratch import Bench, Json, Scratch
from lib.workloads import PIPELINES, prepare

STEP_USD = 0.25
STARTING = "the engine's start"


def whole_lines(data: bytes) -> list[Json]:
    return [json.loads(line) for line in data.split(b"\n")[:-1]]


def journal(scratch: Scratch) -> list[Json]:
    return whole_lines(b"".join(path.read_bytes() for path in scratch.app.glob(".git/pipe/live/*/journal.jsonl")))


def of_kind(records: list[Json], kind: str) -> list[Json]:
    return [record for record in records if record["event"] == kind]


def calls(scratch: Scratch) -> list[int]:
    """The cycle of each start of the agent, as the agent itself noted it."""
    return [int(cycle) for cycle in (scratch.root / "calls").read_text().split()]


def paid_for(records: list[Json]) -> set[int]:
    """The cycles whose agent has given its result."""
    cycles = {record["step"]: record["cycle"] for record in of_kind(records, "step_started") if record["kind"] == "agent"}
    done = (record["step"] for record in of_kind(records, "attempt_finished") if record["report"]["ending"] == "done")
    return {cycles[step] for step in done if step in cycles}


def ending(scratch: Scratch) -> Json:
    """The tree, the knowledge and the counters, without what depends on which of two parallel tasks is first."""
    status, records = json.loads(scratch.call(scratch.pipe("status", "--json"))), journal(scratch)
    assert scratch.git("status", "--porcelain") == "", "the project has uncommitted changes"
    scratch.git("fsck", "--full", "--strict")
    history = scratch.git("rev-list", "release/dev").split()
    lost = [record for record in records if record.get("commit") and record["commit"] not in history]
    assert not lost, f"commits that the work branch lacks: {lost}"
    steps = [sorted(record["step"] for record in of_kind(records, kind)) for kind in ("step_started", "step_finished")]
    assert steps[0] == steps[1] == list(range(1, len(steps[0]) + 1)), f"steps started, and finished: {steps}"
    segments = [name for name in scratch.git("ls-tree", "-r", "--name-only", "pipe/runs").split() if "/events/" in name]
    archived = whole_lines(scratch.call(["git", "show", *(f"pipe/runs:{name}" for name in segments)]).encode())
    assert archived == records, f"pipe/runs has {len(archived)} of {len(records)} records"
    assert STEP_USD * status["cycles"] <= status["cost_usd"] <= STEP_USD * len(calls(scratch)), f"a wrong cost: {status}"

    tree = dict(line.split("\t")[::-1] for line in scratch.git("ls-tree", "-r", "release/dev").splitlines())
    for file in ("work/completed.json", "decisions/log.jsonl", "metrics/latest.json"):
        tree[f".knowledge/{file}"] = (scratch.app / ".knowledge" / file).read_text()
    tree[".knowledge/work/completed.json"] = sorted(map(str, json.loads(tree[".knowledge/work/completed.json"])["tasks"]))
    tree[".knowledge/decisions/log.jsonl"] = sorted(map(str, whole_lines(tree[".knowledge/decisions/log.jsonl"].encode())))
    assert json.loads(tree.pop(".knowledge/metrics/latest.json"))["cycles"] == status["cycles"], "the metrics are behind"
    cycles = status["cycles"] - sum(bool(record["conflicts"]) for record in of_kind(records, "merged"))
    stage = scratch.git("branch", "--list", "release/stage") and scratch.git("show", "release/stage:label")
    return {**tree, "outcome": status["outcome"], "open tasks": status["open_tasks"], "cycles": cycles, "stage": stage}


def interrupt(scratch: Scratch, run: list[str], span: float, dice: random.Random, kills: Counter[str]) -> None:
    """Takes a run to its end through one kill after another, each within `span` seconds of the engine's start."""
    records: list[Json] = []
    patience, code = 1, -9
    while code:
        # After a run's end, the same command would begin another.
        resumes = of_kind(records, "run_finished") or (records and dice.random() < 0.5)
        command = scratch.pipe("resume", "--json") if resumes else run
        before, called = records, len(calls(scratch))
        with open(scratch.root / "out", "w+b") as out, open(scratch.root / "err", "w+") as err:
            engine = subprocess.Popen(command, cwd=scratch.app, env=scratch.env, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
            with contextlib.suppress(subprocess.TimeoutExpired):
                engine.wait(dice.uniform(0, span * patience))
            engine.kill()
            code, records = engine.wait(), journal(scratch)
        shown = whole_lines((scratch.root / "out").read_bytes())
        assert code in (0, -9), f"`pipe {command[1]}` exited {code}: {shown[-1:]} {(scratch.root / 'err').read_text()}"
        assert records[: len(before)] == before, "the journal lost or changed a record"
        assert all(record in records for record in shown), "an event was shown, and is not in the journal"
        again = paid_for(before) & set(calls(scratch)[called:])
        assert not again, f"the finished cycles {again} ran again"
        if code:
            kills[records[-1]["event"] if records != before else STARTING] += 1
        # A kill can leave a git lock, which the next engine waits out.
        patience = 1 if records != before else patience * 2
        assert patience < 1024, "the run makes no progress"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipe", type=lambda path: os.path.abspath(shutil.which(path) or path), help="the pipe binary")
    parser.add_argument("--kills", type=int, default=1000, help="at least this many, besides those that fall in the engine's start")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    bench, dice, kills, failures = Bench(args.pipe), random.Random(args.seed), Counter[str](), 0

    unbroken = {}
    for workload in PIPELINES:
        with bench.scratch() as scratch:
            unbroken[workload] = scratch.time(prepare(scratch, workload)), ending(scratch)

    for runs, (workload, (seconds, expected)) in enumerate(itertools.cycle(unbroken.items()), 1):
        with bench.scratch() as scratch:
            try:
                interrupt(scratch, prepare(scratch, workload), seconds * dice.choice([0.15, 0.3, 0.6]), dice, kills)
                found = ending(scratch)
                wrong = {key: (expected.get(key), found.get(key)) for key in expected | found if expected.get(key) != found.get(key)}
                assert not wrong, f"expected, and found: {wrong}"
            except AssertionError as error:
                kept = shutil.copytree(scratch.root, Path(tempfile.mkdtemp(prefix="pipe-soak-")) / "run", symlinks=True)
                print(f"run {runs}, {workload}, kept in {kept}: {error}", flush=True)
                failures += 1
        if kills.total() - kills[STARTING] >= args.kills:
            break
    print(f"{kills.total():,} kills in {runs} runs; {failures} runs failed. Each kill came after:")
    print(", ".join(f"{event} {count}" for event, count in kills.most_common()))
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
