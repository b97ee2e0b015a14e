#!/usr/bin/env python3
"""Measures a pipe binary with a fake agent, beside ralph and sandcastle, and prints a Markdown table.

Needs Linux, Python 3.11, git, Node, Docker, and the peers that benches/peers installs.
"""

import argparse
import os
import shutil
from pathlib import Path

from lib import commands, memory, parallel, steps
from lib.scratch import Bench, Row

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(parallel.parallel, steps.host, steps.docker, steps.growth, steps.ignored, memory.memory),
        *(commands.prompts, commands.authoring, commands.start, commands.history),
    )
}


def main() -> None:
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipe", type=lambda path: os.path.abspath(shutil.which(path) or path), help="the pipe binary")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--image", default="pipe-test", help="an image with sh and git")
    parser.add_argument("--rounds", type=int, default=5, help="of each measure of a step")
    args = parser.parse_intermixed_args()
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(BENCHMARKS)}")
    peers = Path(os.environ.get("PIPE_PEERS", cache / "pipe/peers")).resolve()
    if {"host", "docker", "memory"} & set(args.names or BENCHMARKS) and not (peers / "node_modules").exists():
        parser.error(f"the peers are not in {peers}; run benches/peers")
    bench = Bench(args.pipe, peers, args.image, args.rounds)
    print(f"| {' | '.join(Row._fields)} |\n{'|---' * len(Row._fields)}|")
    for name in args.names or BENCHMARKS:
        for row in BENCHMARKS[name](bench):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
