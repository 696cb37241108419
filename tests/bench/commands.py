#!/usr/bin/python3
"""How long each perfctl command takes, and the endpoints that need a running collector. Run it as root."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from harness import Daemon, perfctl_path, wait_for  # noqa: E402
from harness.probing import add_probes  # noqa: E402
from mixed_load import mixed_load  # noqa: E402

LOAD_SECONDS = 20

COMMANDS = [
    "--version",
    "samples",
    "profile",
    "profile -o web.html",
    "diff --from -10s --base-from -20s --base-until -10s",
    "counters --by cgroup",
    "probe list",
    "recorder",
    "labels",
    "events",
    "status",
    "token",
]


def report(name: str, action: Callable[[], object], repeats: int = 11) -> None:
    times = []
    for _ in range(repeats):
        started = time.monotonic()
        action()
        times.append(time.monotonic() - started)
    print(f"{name:64}{statistics.median(times) * 1000:8.1f} ms", flush=True)


def restart(daemon: Daemon) -> None:
    daemon.stop()
    daemon.start(wait=False)
    wait_for(daemon.healthy, interval=0.001)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Daemon("[recorder]\nevents = page-faults\n") as daemon:
        with mixed_load():
            time.sleep(LOAD_SECONDS)

        for command in COMMANDS:
            words = [perfctl_path(), "--socket", daemon.socket, *command.split()]
            run = partial(subprocess.run, words, cwd=folder, check=True, capture_output=True)
            report(f"perfctl {command}", run)

        def add_and_remove() -> None:
            add_probes(daemon, "calls=tracepoint:syscalls:sys_enter_getppid")
            daemon.get("/probes/calls", method="DELETE")

        report("POST /probes, and DELETE", add_and_remove)
        for target in ("/probes", "/recorder", "/recorder?format=trace"):
            report(target, partial(daemon.get, target))
        report("/debug/pprof/profile?seconds=1", partial(daemon.get, "/debug/pprof/profile?seconds=1"), 1)
        report("a restart, until /healthz answers", partial(restart, daemon), 3)


if __name__ == "__main__":
    main()
