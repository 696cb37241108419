#!/usr/bin/python3
"""Profiles ten of Debian's servers under load, with perfd and perf at once, and compares their user stacks.

Run it as root. It installs the servers that are missing, and neither starts nor enables their services.
It fails if fewer than 99.5% of perfd's stacks are complete, or if perf has a name that perfd lacks: `missed`
counts the frames that perfd gives as file and offset although perf names the function that starts there.
"""

import argparse
import collections
import contextlib
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

import perf_script  # noqa: E402
from harness import SOURCE, Container, Daemon, free_port, wait_for  # noqa: E402
from servers_setup import SERVERS, Server  # noqa: E402

FREQUENCY = 999
COMPLETE_TARGET = 0.995
SAMPLES_MIN = 300
SERVICES = Path("/etc/init.d")
UNNAMED = re.compile(r".*\+0x[0-9a-f]+|\[(unknown|anon)\]")


class Trace(NamedTuple):
    names: Sequence[str]  # of the user frames, outermost first
    complete: bool
    weight: int = 1
    named_places: Sequence[str] = ()  # the named frames, as perfd would give them without a name


class Shares(NamedTuple):
    samples: int
    complete: float
    named: float  # of frames
    named_leaves: float

    def __str__(self) -> str:
        return f"{self.samples:7} {self.complete:8.2%} {self.named:6.1%} {self.named_leaves:6.1%}"


def shares(traces: Sequence[Trace]) -> Shares:
    samples = sum(trace.weight for trace in traces)
    frames = sum(trace.weight * len(trace.names) for trace in traces)
    named = sum(trace.weight for trace in traces for name in trace.names if not UNNAMED.fullmatch(name))
    leaves = sum(trace.weight for trace in traces if not UNNAMED.fullmatch(trace.names[-1]))
    complete = sum(trace.weight for trace in traces if trace.complete)
    return Shares(samples, complete / max(samples, 1), named / max(frames, 1), leaves / max(samples, 1))


def install() -> None:
    before = set(SERVICES.glob("*"))
    subprocess.run([SOURCE / "tools/install-packages", "servers"], check=True)
    for service in set(SERVICES.glob("*")) - before:
        subprocess.run(["update-rc.d", service.name, "disable"], check=True)


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def under_load(server: Server, folder: Path, seconds: float) -> Iterator[str]:
    """Gives the server's cgroup."""
    port = free_port()
    values = {"PORT": port, "PORT2": free_port(), "DIR": folder}

    def filled(text: str) -> str:
        return re.sub("@(PORT2?|DIR)@", lambda match: str(values[match[1]]), text)

    shutil.chown(folder, "nobody")
    folder.chmod(0o775)
    for name, text in server.files.items():
        (folder / name).write_text(filled(text))

    with Container(namespaces=()) as box, Container(namespaces=()) as clients, (folder / "log").open(
        "w"
    ) as log:
        options = {"cwd": folder, "stdout": log, "stderr": log}
        try:
            clients.run("sh", "-c", filled(server.prepare), **options)
            process = box.spawn("sh", "-c", "exec " + filled(server.command), **options)
            clients.spawn("sh", "-c", filled(server.beside), **options)
            wait_for(lambda: process.poll() is not None or listens(port), f"{server.name} to listen")
            wait_for(lambda: not clients.run("sh", "-c", filled(server.fill), **options).returncode)
            repeat = f"while :; do {filled(server.load)} || sleep 0.2; done"
            clients.spawn("timeout", str(seconds + 20), "sh", "-c", repeat, **options)
            time.sleep(1)
            if process.poll() is not None:
                raise RuntimeError(f"{server.name} exited with status {process.returncode}")
            yield box.cgroup
        except Exception:
            print((folder / "log").read_text(errors="replace")[-2000:], file=sys.stderr)
            raise


def place_of(frame: perf_script.PerfFrame) -> str:
    return f"{Path(frame.file).name}+{frame.address - frame.offset:#x}"


def missed_names(ours: Sequence[Trace], theirs: Sequence[Trace]) -> collections.Counter[str]:
    """The two take different samples, so their shares of named frames differ by chance. This does not."""
    named = {place for trace in theirs for place in trace.named_places}
    return collections.Counter(
        name for trace in ours for name in trace.names if name in named for _ in range(trace.weight)
    )


def perf_traces(data: Path) -> list[Trace]:
    output = data.with_suffix(".txt")
    perf_script.run_script(perf_script.script_command(data, ["--no-inline"]), output)
    return [
        Trace(
            [frame.name for frame in reversed(user)],
            perf_script.is_complete(frames),
            named_places=[place_of(frame) for frame in user if not UNNAMED.fullmatch(frame.name)],
        )
        for frames in perf_script.read_stacks(output)
        if (user := perf_script.user_frames(frames))
    ]


def measure(daemon: Daemon, server: Server, seconds: float) -> tuple[list[Trace], list[Trace]]:
    """The stacks of perfd and of perf."""
    with tempfile.TemporaryDirectory(prefix="perfd-") as name:
        data = Path(name, "perf.data")
        with under_load(server, Path(name), seconds) as cgroup:
            start = time.time()
            subprocess.run(perf_script.record_command(data, cgroup, seconds, FREQUENCY), check=True)
            end = time.time()
        theirs = perf_traces(data)

    time.sleep(1)
    ours = [
        Trace(names, not stack.truncated, stack.count)
        for stack in daemon.folded(cgroup=cgroup, from_=int(start), until=int(end) + 1)
        if (names := stack.user[stack.truncated :])
    ]
    return ours, theirs


def explain(ours: Sequence[Trace], theirs: Sequence[Trace]) -> None:
    cuts: collections.Counter[str] = collections.Counter()
    for trace in ours:
        if not trace.complete:
            cuts[";".join(trace.names[:2])] += trace.weight
    print(f"  cut at: {cuts.most_common(6)}\n  missed: {missed_names(ours, theirs).most_common(8)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SERVER", help="only these")
    parser.add_argument("--seconds", type=float, default=6, help="for each server")
    parser.add_argument(
        "--explain", action="store_true", help="show where stacks were cut, and names missed"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - {server.name for server in SERVERS}:
        parser.error(f"no such server: {', '.join(unknown)}")

    install()
    short = []
    columns = "samples complete  named leaves"
    print(f"{'':10} {'perfd':^37} | {'perf':^30}\n{'server':10} {columns} missed | {columns}")
    with Daemon(frequency=FREQUENCY) as daemon:
        for server in SERVERS:
            if options.names and server.name not in options.names:
                continue
            ours, theirs = measure(daemon, server, options.seconds)
            mine, perfs = shares(ours), shares(theirs)
            n_missed = missed_names(ours, theirs).total()
            print(f"{server.name:10} {mine} {n_missed:6} | {perfs}", flush=True)
            if options.explain:
                explain(ours, theirs)
            if mine.samples < SAMPLES_MIN or mine.complete < COMPLETE_TARGET or n_missed > 0:
                short.append(server.name)

    if short:
        print(f"Short of the target: {', '.join(short)}")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
