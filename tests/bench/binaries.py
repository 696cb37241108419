#!/usr/bin/python3
"""Memory and losses under one huge binary with DWARF, and under ten thousand small ones. Run it as root."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from cpu import memory_bytes  # noqa: E402
from harness import Container, Daemon, workload  # noqa: E402

UNIT = """
#include <regex>
void add_work(int (*)());
static int work() { return std::regex_match("aaaaaaaaaab", std::regex("(a|b)*b")); }
static int added = (add_work(work), 0);
"""

MAIN = """
static int (*works[1000])(), n;
void add_work(int (*work)()) { works[n++] = work; }
int main() { for (int i = 0;; i = (i + 1) % n) for (int j = 0; j < 1000; j++) works[i](); }
"""


def megabytes(meter: Container) -> float:
    return sum(map(memory_bytes, meter.pids())) / 1e6


def build_huge(folder: Path) -> Path:
    """One C++ unit, linked in over and over as code of its own. All the copies run."""
    (folder / "unit.cc").write_text(UNIT)
    (folder / "main.cc").write_text(MAIN)
    script = """
        g++ -O2 -g -fno-gnu-unique -c unit.cc main.cc
        ld -r --force-group-allocation unit.o -o copy.o
        objcopy --wildcard --localize-symbol='*' copy.o
        g++ main.o $(yes copy.o | head -n 145) -o huge
    """
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    return folder / "huge"


def one_huge_binary(folder: Path) -> None:
    program = build_huge(folder)
    with Container(namespaces=()) as meter, Daemon(wrapper=meter.command()) as daemon, Container() as box:
        time.sleep(3)
        before = peak = megabytes(meter)
        box.spawn(program)
        for _ in range(40):
            time.sleep(0.5)
            peak = max(peak, megabytes(meter))
        box.stop()
        time.sleep(6)

        stacks = daemon.folded(cgroup=box.cgroup, comm="huge", lines="true")
        total = sum(stack.count for stack in stacks)
        complete = sum(stack.count for stack in stacks if not stack.truncated)
        with_lines = sum(
            stack.count for stack in stacks if stack.user and stack.user[-1].rpartition(":")[2].isdigit()
        )
        seconds = daemon.samples(cgroup=box.cgroup)["cpu_seconds"]
        print(f"a binary of {program.stat().st_size / 1e6:.0f} MB, run for 20 s at 49 Hz")
        lost = sum(daemon.status()["lost"].values())
        print(f"  lost: {lost}; {seconds:.2f} s sampled of {box.cpu_seconds():.2f} s used")
        print(f"  complete: {complete / total:.1%}; with the innermost line: {with_lines / total:.1%}")
        print(f"  memory: {before:.1f} MB before, {peak:.1f} at the peak, {megabytes(meter):.1f} afterwards")


def many_small_binaries(folder: Path) -> None:
    contents = workload("chain").read_bytes()
    print("10,000 distinct binaries that each run for 20 ms, at 49 Hz")
    with Container(namespaces=()) as meter, Container(namespaces=()) as box:
        with Daemon(f"[sampling]\ninclude_cgroups = {box.cgroup}\n", wrapper=meter.command()) as daemon:
            for i in range(1, 10001):
                program = folder / f"program{i}"
                program.write_bytes(contents + str(i).encode())
                program.chmod(0o755)
                box.run(program, 0.02)
                if i % 2000 == 0:
                    cached = daemon.status()["symbols"]["binaries"]
                    print(f"  after {i:5}: {megabytes(meter):.1f} MB, {cached} in the cache", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        one_huge_binary(Path(folder))
        many_small_binaries(Path(folder))


if __name__ == "__main__":
    main()
