#!/usr/bin/python3
"""perfd beside perf on a mixed load: CPU a sample, complete stacks, memory and losses. Run it as root."""

import argparse
import itertools
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

import perf_script  # noqa: E402
from harness import Container, Daemon  # noqa: E402
from harness.container import cgroup2_mount  # noqa: E402
from mixed_load import mixed_load  # noqa: E402


class Cost(NamedTuple):
    samples: int
    cpu_seconds: float
    complete: float

    @property
    def microseconds(self) -> float:
        return self.cpu_seconds / self.samples * 1e6


class Steady(NamedTuple):
    cores: float
    by_minute: list[float]
    peak_bytes: int
    lost: int


def memory_bytes(pid: int) -> int:
    """Anonymous and shared memory, and the rings."""
    status = Path(f"/proc/{pid}/status").read_text()
    total = sum(int(size) * 1024 for size in re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status))
    for start, end, kind in re.findall(
        r"(\w+)-(\w+) .* anon_inode:(.*)", Path(f"/proc/{pid}/maps").read_text()
    ):
        # A BPF ring is mapped twice over.
        total += (int(end, 16) - int(start, 16)) // (2 if kind == "bpf-map" else 1)
    return total


def measure_perf(cgroup: str, seconds: int, with_inlines: bool) -> dict[str, Cost]:
    costs = {}
    freeze = cgroup2_mount() / cgroup.lstrip("/") / "cgroup.freeze"
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, Container(namespaces=()) as meter:
        data, text = Path(folder, "perf.data"), Path(folder, "script")
        meter.run(*perf_script.record_command(data, cgroup, seconds))
        recording = meter.cpu_seconds()

        for options in (("--no-inline",), ())[: 1 + with_inlines]:
            before = meter.cpu_seconds()
            # With inlined calls it takes minutes, so it gets a CPU to itself.
            freeze.write_text("0" if options else "1")
            perf_script.run_script(meter.command(*perf_script.script_command(data, options)), text)
            freeze.write_text("0")
            stacks = list(perf_script.read_stacks(text))
            with_user = [frames for frames in stacks if perf_script.user_frames(frames)]
            complete = sum(map(perf_script.is_complete, with_user)) / len(with_user)
            name = " ".join(["perf record + perf script", *options])
            costs[name] = Cost(len(stacks), recording + meter.cpu_seconds() - before, complete)
    return costs


def measure_perfd(cgroup: str, seconds: int, config: str) -> tuple[Cost, int]:
    """Counts every perfd process from its start, and one query for all of its stacks."""
    with Container(namespaces=()) as meter, Daemon(config, frequency=999, wrapper=meter.command()) as daemon:
        time.sleep(seconds)
        profile = daemon.json("/profile", from_="-1h")
        cpu_seconds = meter.cpu_seconds()

        stacks = [stack for stack in daemon.folded(cgroup=cgroup, from_="-1h") if stack.user]
        complete = sum(stack.count for stack in stacks if not stack.truncated) / sum(s.count for s in stacks)
        return Cost(profile["samples"], cpu_seconds, complete), sum(daemon.status()["lost"].values())


def cores_between(start: tuple[float, float], end: tuple[float, float]) -> float:
    """Each is a time and the CPU seconds used by then."""
    return (end[1] - start[1]) / (end[0] - start[0])


def measure_default_rate(warm_up: int, seconds: int, config: str) -> Steady:
    with Container(namespaces=()) as meter, Daemon(config, wrapper=meter.command()) as daemon:
        peak = 0

        def watch(duration: int) -> None:
            nonlocal peak
            for _ in range(duration):
                time.sleep(1)
                peak = max(peak, sum(map(memory_bytes, meter.pids())))

        watch(warm_up)
        marks = [(time.monotonic(), meter.cpu_seconds())]
        for done in range(0, seconds, 60):
            watch(min(60, seconds - done))
            marks.append((time.monotonic(), meter.cpu_seconds()))
        by_minute = [cores_between(*pair) for pair in itertools.pairwise(marks)]
        daemon.get("/profile")
        watch(1)
        return Steady(
            cores_between(marks[0], marks[-1]), by_minute, peak, sum(daemon.status()["lost"].values())
        )


def main() -> None:
    # History is sealed every five minutes, so a shorter --steady may leave that cost out.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20, help="of each run at 999 Hz")
    parser.add_argument(
        "--steady", type=int, default=300, help="seconds at 49 Hz after the first minute; 0 skips"
    )
    parser.add_argument("--no-bpf", action="store_true", help="use the kernel's plain stack copy")
    parser.add_argument(
        "--perf-inlines", action="store_true", help="also time plain perf script, which takes minutes"
    )
    arguments = parser.parse_args()
    config = "[sampling]\nbpf = no\n" if arguments.no_bpf else ""

    with mixed_load(seconds_at_most=3600) as cgroup:
        time.sleep(2)
        costs = measure_perf(cgroup, arguments.seconds, arguments.perf_inlines)
        perfd, lost = measure_perfd(cgroup, arguments.seconds, config)
        plain, more_lost = measure_perfd(cgroup, arguments.seconds, config + "[symbols]\ninlines = no\n")

        row = "{:40}{:>9}{:>13}{:>10}{:>10}{:>14}".format
        print(row("at 999 Hz", "samples", "µs a sample", "complete", "perfd is", "inlines = no"))
        for name, cost in {**costs, "perfd": perfd, "perfd, inlines = no": plain}.items():
            ratios = [
                f"1/{cost.microseconds / own.microseconds:.1f}" * (name in costs) for own in (perfd, plain)
            ]
            print(row(name, cost.samples, f"{cost.microseconds:.1f}", f"{cost.complete:.2%}", *ratios))
        print(f"samples that perfd lost: {lost + more_lost}", flush=True)

        if arguments.steady:
            steady = measure_default_rate(60, arguments.steady, config)
            print(f"\nat 49 Hz, after the first minute: {steady.cores:.3%} of one core")
            print("minute by minute:", *(f"{cores:.3%}" for cores in steady.by_minute))
            print(f"peak memory: {steady.peak_bytes / 1e6:.1f} MB\nsamples lost: {steady.lost}")

    if arguments.steady:
        print(f"\nat 49 Hz with no load: {measure_default_rate(10, 30, config).cores:.3%} of one core")


if __name__ == "__main__":
    main()
