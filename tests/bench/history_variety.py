#!/usr/bin/python3
"""How varied the generator's stacks are, beside those of real programs. Run it as root."""

import argparse
import lzma
import random
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from harness import Daemon, wait_for  # noqa: E402
from harness.paths import built  # noqa: E402
from harness.stacks import Stack, count, parse_folded  # noqa: E402
from mixed_load import mixed_load  # noqa: E402

STANDS_FOR = {"cache": "redis", "web": "python", "build": "g++", "archive": "xz"}


def describe(name: str, stacks: list[Stack], n: int) -> None:
    drawn = random.Random(1).sample([s.frames for s in stacks], n, counts=[s.count for s in stacks])
    distinct = set(drawn)
    nodes = {frames[:depth] for frames in distinct for depth in range(1, len(frames) + 1)}
    functions = {name: number for number, name in enumerate({node[-1] for node in nodes})}
    outline = "".join(chr(len(node) + 1) + chr(functions[node[-1]] + 1) for node in sorted(nodes))
    figures = [
        sum(map(len, drawn)) // n,
        len(distinct),
        len(nodes),
        len(functions),
        len(lzma.compress(outline.encode())),
    ]
    print(f"| {name} | " + " | ".join(map(str, figures)) + " |")


def sample_real_programs(n: int) -> dict[str, list[Stack]]:
    with Daemon(frequency=1999) as daemon, mixed_load() as cgroup:
        selections = {name: {"cgroup": f"{cgroup}/{name}", "from_": "-1h"} for name in STANDS_FOR.values()}

        def has_enough() -> bool:
            return all(daemon.samples(top=0, **chosen)["samples"] >= n for chosen in selections.values())

        wait_for(has_enough, timeout=600, interval=1)
        return {name: daemon.folded(**chosen) for name, chosen in selections.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=10000, help="of each program")
    parser.add_argument("--generated-only", action="store_true")
    arguments = parser.parse_args()

    real = {} if arguments.generated_only else sample_real_programs(arguments.samples)
    generated = parse_folded(
        subprocess.check_output([built("tests/generator/bench-history"), "stacks"], text=True)
    )
    print(f"| in {arguments.samples} samples | mean depth | stacks | nodes | functions | tree bytes in xz |")
    print("|---|---|---|---|---|---|")
    for kind, program in STANDS_FOR.items():
        own = [stack for stack in generated if stack.comm == kind]
        if real:
            describe(program, real[program], arguments.samples)
        describe(f"generated {kind}", own, min(arguments.samples, count(own)))


if __name__ == "__main__":
    main()
