#!/usr/bin/python3
"""What programs that fill every CPU lose to perfd's defaults. Run it as root, on a quiet machine.

A machine's speed drifts by more than perfd costs, so the loss is taken from many short pairs of slices:

  events open     with no perfd, events like its own are open but off for one slice of each pair, and closed
                  for the other, in random order. The kernel then gathers what they would need, and drops it.
  events on       perfd's own events are on for one slice, and off for the other.
  in perfd        the CPU time of all its processes, as a share of all CPUs, which the load could have had.
  loss            the sum of those three.
  restarted       a coarser check that leaves nothing out: a running perfd, against none before and after.

Each ± is a 95% confidence interval.
"""

import argparse
import contextlib
import ctypes
import fcntl
import math
import mmap
import os
import random
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from harness import BUILD, SOURCE, Container, Daemon, workload  # noqa: E402

TARGETS = {"compute": 0.002, "fork": 0.02, "contained": 0.02, "switch": 0.02}
N_CGROUPS = 1000
N_CPUS = os.cpu_count() or 1
COUNT_SIZE = 128

SLICE = 2 / 49  # two samples on each CPU
SETTLING = 0.002
TRIMMED = 0.2  # of the pairs at each end, which other work has disturbed

PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_DISABLE = 0x2400, 0x2401
SYS_PIDFD_GETFD = 438
SYS_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}[os.uname().machine]

# Software events, with the bits of their flags: the counters, and the one that follows processes.
DISABLED, MMAP, COMM, TASK, MMAP2, NAMESPACES = 0, 8, 9, 13, 23, 28
CONTEXT_SWITCHES = 3
EVENTS = {CONTEXT_SWITCHES: (), 4: (), 5: (), 6: (), 9: (MMAP, COMM, TASK, MMAP2, NAMESPACES)}


class Estimate(NamedTuple):
    value: float
    error: float

    def __str__(self) -> str:
        return f"{self.value:.2%} ± {self.error:.2%}"


def estimate(values: list[float]) -> Estimate:
    """The trimmed mean, with Tukey and McLaughlin's interval."""
    ordered, cut = sorted(values), int(TRIMMED * len(values))
    kept = ordered[cut : len(ordered) - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    student = 1.96 + 2.4 / (len(kept) - 1) + 3 / (len(kept) - 1) ** 2
    error = statistics.stdev(winsorized) * math.sqrt(len(values)) / len(kept)
    return Estimate(statistics.fmean(kept), student * error)


class Load:
    def __init__(self, counts: mmap.mmap, cgroup: str, pid: int, clock: Callable[[], float]):
        self.cgroup = cgroup
        self.pid = pid
        self.counts = counts
        self.clock = clock

    def done(self) -> int:
        starts = range(0, len(self.counts), COUNT_SIZE)
        return sum(int.from_bytes(self.counts[start : start + 8], sys.byteorder) for start in starts)

    def rate(self, seconds: float) -> float:
        began, before = self.clock(), self.done()
        time.sleep(seconds)
        return 1 / max(self.clock() - began, 1e-6) * max(self.done() - before, 1)


@contextlib.contextmanager
def running(kind: str, by_cpu_time: bool) -> Iterator[Load]:
    # The same forks, in the namespaces that Docker gives, less the network's, which it holds open.
    namespaces = ("cgroup", "ipc", "mnt", "pid", "uts") if kind == "contained" else ()
    kind = "fork" if namespaces else kind
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file, Container(namespaces=namespaces) as box:
        file.truncate(N_CPUS * COUNT_SIZE)
        cgroups = [box.directory / str(i) for i in range(N_CGROUPS if kind == "switch" else 0)]
        for cgroup in cgroups:
            cgroup.mkdir()

        command = [workload("events/toil"), file.name, kind, *cgroups]
        process = box.spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        process.stdout.readline()
        time.sleep(1)
        yield Load(
            mmap.mmap(file.fileno(), 0),
            box.cgroup,
            box.main_pid(process, "toil"),
            box.cpu_seconds if by_cpu_time else time.monotonic,
        )


def perf_descriptors(pid: int) -> list[int]:
    found = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(link) == "anon_inode:[perf_event]":
                found.append(int(link.name))
    return found


@contextlib.contextmanager
def borrowed_events(pid: int) -> Iterator[list[int]]:
    with contextlib.ExitStack() as stack:
        pidfd = os.pidfd_open(pid)
        stack.callback(os.close, pidfd)
        libc = ctypes.CDLL(None, use_errno=True)
        events = [libc.syscall(SYS_PIDFD_GETFD, pidfd, fd, 0) for fd in perf_descriptors(pid)]
        if min(events) < 0:
            raise OSError(ctypes.get_errno(), "pidfd_getfd")
        for event in events:
            stack.callback(os.close, event)
        yield events


def loss_by_pairs(load: Load, switch: Callable[[bool], None], seconds: float) -> Estimate:
    losses, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        rates = {}
        for state in random.sample([False, True], 2):
            switch(state)
            time.sleep(SETTLING)
            rates[state] = load.rate(SLICE)
        losses.append(math.log(rates[False] / rates[True]))
    return estimate(losses)


def loss_to_events_on(load: Load, daemon: Daemon, seconds: float) -> Estimate:
    with borrowed_events(daemon.pid) as events:

        def switch(on: bool) -> None:
            for event in events:
                fcntl.ioctl(event, PERF_EVENT_IOC_ENABLE if on else PERF_EVENT_IOC_DISABLE, 0)

        return loss_by_pairs(load, switch, seconds)


def open_event(config: int, bits: tuple[int, ...], cpu: int) -> int:
    attr = struct.pack("IIQ24xQ16x", 1, 64, config, sum(1 << bit for bit in (DISABLED, *bits)))
    event: int = ctypes.CDLL(None, use_errno=True).syscall(SYS_PERF_EVENT_OPEN, attr, -1, cpu, -1, 0)
    if event < 0:
        raise OSError(ctypes.get_errno(), "perf_event_open")
    return event


def loss_to_events_open(load: Load, events: dict[int, tuple[int, ...]], seconds: float) -> Estimate:
    with contextlib.ExitStack() as opened:

        def switch(is_open: bool) -> None:
            opened.close()
            if not is_open:
                return
            for config, bits in events.items():
                for cpu in range(N_CPUS):
                    opened.callback(os.close, open_event(config, bits, cpu))
            # As perfd holds those that fork often.
            for namespace in Path(f"/proc/{load.pid}/ns").iterdir():
                opened.callback(os.close, os.open(namespace, os.O_RDONLY))

        loss = loss_by_pairs(load, switch, seconds)
    return loss


def share_of_cpus(meter: Container, seconds: float) -> float:
    before, began = meter.cpu_seconds(), time.monotonic()
    time.sleep(seconds)
    return (meter.cpu_seconds() - before) / (time.monotonic() - began) / N_CPUS


def loss_by_restarts(load: Load, config: str, n: int) -> Estimate:
    losses, before = [], load.rate(0.5)
    for _ in range(n):
        with Daemon(config):
            time.sleep(1.2)  # for its first scan, and for the periods to settle
            during = load.rate(1)
        after = load.rate(0.5)
        losses.append(math.log((before + after) / 2 / during))
        before = after
    return estimate(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--load", choices=TARGETS, action="append", help="by default, each of them")
    parser.add_argument("--seconds", type=float, default=20, help="of pairs, for each load")
    parser.add_argument("--restarts", type=int, default=6, help="0 skips them")
    parser.add_argument(
        "--busy",
        action="store_true",
        help="for a machine with other work: profile only the load, and time it by its CPU time,\n"
        "which misses the interrupts on a kernel with IRQ_TIME_ACCOUNTING",
    )
    parser.add_argument("--config", default="", help="the text of a perfd.conf")
    arguments = parser.parse_args()
    subprocess.run(["tools/build", BUILD, "-Dtests=true"], cwd=SOURCE, check=True, stdout=subprocess.DEVNULL)

    row = "{:10}{:>10}{:>18}{:>18}{:>10}{:>18}{:>8}{:>18}"
    print(
        row.format("load", "a second", "events open", "events on", "in perfd", "loss", "target", "restarted")
    )
    for kind in arguments.load or TARGETS:
        with running(kind, arguments.busy) as load:
            config = (
                f"[sampling]\ninclude_cgroups = {load.cgroup}\n" if arguments.busy else ""
            ) + arguments.config
            rate = load.rate(0.5)
            with Container(namespaces=()) as meter, Daemon(config, wrapper=meter.command()) as daemon:
                time.sleep(5)
                own = share_of_cpus(meter, 10)
                on = loss_to_events_on(load, daemon, arguments.seconds)
                events = dict(EVENTS)
                if daemon.status()["features"].get("scheduler_counts", {}).get("enabled"):
                    del events[CONTEXT_SWITCHES]
            opened = loss_to_events_open(load, events, arguments.seconds)
            whole = loss_by_restarts(load, config, arguments.restarts) if arguments.restarts else ""

        loss = Estimate(opened.value + on.value + own, math.hypot(opened.error, on.error))
        cells = [kind, f"{rate:,.0f}", opened, on, f"{own:.2%}", loss, f"{TARGETS[kind]:.1%}", whole]
        print(row.format(*map(str, cells)), flush=True)


if __name__ == "__main__":
    main()
