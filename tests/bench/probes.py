#!/usr/bin/python3
"""What a uprobe costs its target and perfd, sampled and recorded. Run it as root, after tools/test."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from harness import Daemon, Spawner  # noqa: E402
from harness.probing import add_probes, exercise, private_copy, probe_counts, remove_probes  # noqa: E402


def run_seconds(pid: int) -> float:
    """Of the threads that are alive, to the nanosecond."""
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def measure(daemon: Daemon, program: str, hits: int, label: str) -> None:
    with Spawner() as spawn:
        started, before = time.monotonic(), run_seconds(daemon.pid)
        process = exercise(spawn, program, "calls", hits // 4)
        cores = (run_seconds(daemon.pid) - before) / (time.monotonic() - started)
        count = probe_counts(daemon).get("hot", "")
        print(f"{label:<10}{run_seconds(process.pid) / hits * 1e6:>10.2f}{cores:>14.2%}{count:>12}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hits", type=int, default=8_000_000)
    hits = parser.parse_args().hits

    with tempfile.TemporaryDirectory() as folder, Daemon() as daemon:
        program = private_copy("events/exercise", folder)
        time.sleep(3)  # perfd's start is not the probe's cost.
        print(f"{'probe':<10}{'µs a call':>10}{'perfd, cores':>14}{'count':>12}")
        measure(daemon, program, 40 * hits, "none")
        for label in ("sampled", "recorded"):
            remove_probes(daemon)
            add_probes(daemon, f"hot=uprobe:{program}:target", record=label == "recorded")
            time.sleep(1)  # The old probe takes a moment to close.
            measure(daemon, program, hits, label)

        started = time.monotonic()
        events = daemon.json("/recorder", limit=20000)["events"]
        print(f"Read {len(events)} events in {(time.monotonic() - started) * 1000:.0f} ms.")


if __name__ == "__main__":
    main()
