#!/usr/bin/python3
"""perfd on 256 busy CPUs with 20,000 processes and 2,000 cgroups, and on a tenth of that. Run it as root.

The collector, its workers and the store are the real ones, and so are the cgroups. The kernel's records are
made up: each process is a copy of redis, g++ or xz, with stacks sampled from the real program just before.
What the kernel would spend on reading the counters of other CPUs is left out.
"""

import argparse
import contextlib
import json
import re
import resource
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from harness import BUILD, SOURCE, Container, cgroup2_mount  # noqa: E402
from mixed_load import mixed_load  # noqa: E402

FULL_SIZE = (256, 20_000, 2_000)


class Cost(NamedTuple):
    cores: float
    samples_a_second: float
    peak_bytes: int
    ring_bytes: int
    complete: float
    lost: int


def anonymous_bytes(pid: int) -> int:
    with contextlib.suppress(OSError):
        return 1024 * sum(map(int, re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())))
    return 0


def total(board: dict[str, int], prefix: str) -> int:
    return sum(value for name, value in board.items() if name.startswith(prefix))


def measure(cpus: int, processes: int, cgroups: int, warm_up: int, seconds: int, verbose: bool) -> Cost:
    with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as load:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        host, meter = (cleanup.enter_context(Container(namespaces=())) for _ in range(2))
        for _ in range(cgroups):
            (host.directory / f"docker-{secrets.token_hex(32)}.scope").mkdir()

        # The collector looks for its worker beside itself.
        program = shutil.copy(BUILD / "tests/bench/scale/bench-scale", folder)
        (folder / "worker").symlink_to(BUILD / "daemon/worker")
        originals = load.enter_context(mixed_load())
        arguments = [cpus, processes, cgroup2_mount(), f"{host.cgroup}/*", originals, folder / "state"]
        boards = map(json.loads, meter.spawn(program, *arguments, stdout=subprocess.PIPE).stdout)
        next(boards)
        load.close()

        def watch(duration: int) -> tuple[dict[str, int], float, float, int]:
            end, peak = time.monotonic() + duration, 0
            while True:
                board = next(boards)
                peak = max(peak, sum(map(anonymous_bytes, meter.pids())))
                if time.monotonic() >= end:
                    return board, time.monotonic(), meter.cpu_seconds() - board["host.cpu_ns"] / 1e9, peak

        first, began, cpu_before, early_peak = watch(warm_up)
        last, ended, cpu_after, peak = watch(seconds)

    if verbose:
        print({name: (first[name], value) for name, value in last.items() if value})

    last = {name: value - (0 if name.endswith("_bytes") else first[name]) for name, value in last.items()}
    return Cost(
        cores=(cpu_after - cpu_before) / (ended - began),
        samples_a_second=last["samples.stored"] / (ended - began),
        peak_bytes=max(early_peak, peak),
        ring_bytes=last["rings.perf_bytes"] + last["rings.stack_bytes"],
        complete=last["stacks.complete"] / (last["stacks.complete"] + total(last, "stacks.truncated")),
        lost=first["host.lost"] + last["host.lost"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--warm-up", type=int, default=20, help="seconds before the CPU time counts")
    parser.add_argument("--seconds", type=int, default=52)
    parser.add_argument("--divisor", type=int, action="append", help="of the size; by default 10, then 1")
    parser.add_argument("--verbose", action="store_true", help="also print the status board")
    arguments = parser.parse_args()
    subprocess.run(["tools/build", BUILD, "-Dtests=true"], cwd=SOURCE, check=True, stdout=subprocess.DEVNULL)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    row = "{:>5}{:>11}{:>9}{:>11}{:>11}{:>13}{:>9}{:>17}{:>10}{:>6}"
    titles = "CPUs,processes,cgroups,samples/s,of a core,µs a sample,peak MB,ring MiB a CPU,complete,lost"
    print(row.format(*titles.split(",")))
    for divisor in arguments.divisor or (10, 1):
        cpus, processes, cgroups = (round(n / divisor) for n in FULL_SIZE)
        cost = measure(cpus, processes, cgroups, arguments.warm_up, arguments.seconds, arguments.verbose)
        cells = [f"{cost.samples_a_second:.0f}", f"{cost.cores:.2%}"]
        cells += [f"{cost.cores / cost.samples_a_second * 1e6:.1f}", f"{cost.peak_bytes / 1e6:.0f}"]
        cells += [f"{cost.ring_bytes / cpus / 2**20:.2f}", f"{cost.complete:.1%}", str(cost.lost)]
        print(row.format(cpus, processes, cgroups, *cells), flush=True)


if __name__ == "__main__":
    main()
