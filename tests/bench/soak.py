#!/usr/bin/python3
"""Memory and descriptors over a long run with fork storms, containers and mounts that come and go, and
steady queries. Fails if they grow, or if a mount stays busy. Run it as root."""

import argparse
import collections
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from cpu import memory_bytes  # noqa: E402
from harness import Container, Daemon, workload  # noqa: E402

QUERIES = [
    "/samples?by=pid",
    "/profile?from=-1h",
    "/metrics",
    "/series?from=-1h&by=comm",
    "/profile?format=pprof",
    "/diff?base_until=-5m",
    "/counters?by=cgroup",
]
RELEASE_SECONDS = 5
PERIODS = 6
GROWTH_MAX = 1.1


class Mounts:
    """Each container runs a binary of its own from a mount of its own."""

    def __init__(self, folder: Path, cgroup: str) -> None:
        self.cgroup = cgroup
        self.folder = folder
        self.left: collections.deque[tuple[float, Path]] = collections.deque()

    def run_container(self, number: int) -> None:
        mount = self.folder / str(number)
        mount.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "soak", mount], check=True)
        program = mount / f"job{number}"
        program.write_bytes(workload("chain").read_bytes())
        program.chmod(0o755)
        with Container(cgroup=f"{self.cgroup}/docker-{number:064x}.scope") as box:
            box.run("sh", "-c", '"$0" 0.1; sleep 1', program)
        self.left.append((time.monotonic(), mount))
        self.unmount_due()

    def unmount_due(self) -> None:
        while self.left and time.monotonic() > self.left[0][0] + RELEASE_SECONDS:
            subprocess.run(["umount", self.left.popleft()[1]], check=True)


def repeat(action: Callable[[int], None], until: float) -> int:
    for number in itertools.count():
        if time.monotonic() > until:
            break
        action(number)
    return number


def watch(meter: Container, until: float) -> tuple[float, float]:
    """The medians, since a query borrows both for a moment."""
    megabytes, descriptors = [], []
    while time.monotonic() < until:
        time.sleep(1)
        megabytes.append(sum(map(memory_bytes, meter.pids())) / 1e6)
        descriptors.append(sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in meter.pids()))
    return statistics.median(megabytes), statistics.median(descriptors)


def soak(seconds: float, folder: Path, top: Container) -> None:
    """Keeps only its own samples, since memory follows the variety of the binaries that run."""
    config = f"[sampling]\ninclude_cgroups = {top.cgroup}\n"
    with Container(namespaces=()) as meter, Daemon(config, wrapper=meter.command()) as daemon:

        def fork_storm(_: int) -> None:
            top.run("sh", "-c", "for i in $(seq 500); do /bin/true; done")
            time.sleep(4)

        def query(number: int) -> None:
            daemon.get(QUERIES[number % len(QUERIES)])
            time.sleep(0.5)

        began, mounts, periods = time.monotonic(), Mounts(folder, top.cgroup), []
        with ThreadPoolExecutor() as pool:
            actions = (fork_storm, mounts.run_container, query)
            storms, containers, queries = [pool.submit(repeat, each, began + seconds) for each in actions]
            for period in range(1, PERIODS + 1):
                periods.append(watch(meter, began + seconds * period / PERIODS))
                print(f"minute {seconds * period / PERIODS / 60:4.1f}: ", end="")
                print("{:.1f} MB, {:.0f} descriptors".format(*periods[-1]), flush=True)
        time.sleep(RELEASE_SECONDS)
        mounts.unmount_due()

        status = daemon.status()
        print(f"{storms.result() * 500} forks, {containers.result()} containers, {queries.result()} queries")
        print(f"every mount was unmounted; samples lost: {sum(status['lost'].values())}")
        assert daemon.samples(from_="-1d", top=0)["samples"] >= status["samples"]["stored"]
        for middle, last in zip(periods[PERIODS // 2 - 1], periods[-1]):
            assert last <= middle * GROWTH_MAX, f"it grew from {middle} to {last}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    if not arguments.inside:
        os.execvp("unshare", ["unshare", "--mount", sys.executable, *sys.argv, "--inside"])
    with tempfile.TemporaryDirectory() as folder, Container(namespaces=()) as top:
        soak(arguments.minutes * 60, Path(folder), top)


if __name__ == "__main__":
    main()
