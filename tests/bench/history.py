#!/usr/bin/python3
"""A generated week of a half-busy 64-CPU host: its size, and how long queries take. Run it as root.

history-week.c says how the week is made. Queries are timed in the store, with the last minutes in memory,
and then through a real perfd, which samples two busy loops at 999 Hz meanwhile.
"""

import argparse
import contextlib
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from harness import Daemon, wait_for  # noqa: E402
from harness.paths import built  # noqa: E402
from harness.processes import Spawner  # noqa: E402

Figures = dict[str, float]

HOUR = 3600

QUERIES: dict[str, tuple[str, int, dict[str, object]]] = {
    "web_hour": ("/profile", HOUR, {"container": "web-0", "max_nodes": 16384}),
    "build_hour": ("/profile", HOUR, {"container": "build-0", "max_nodes": 16384}),
    "flame_day": ("/profile", 24 * HOUR, {"max_nodes": 16384}),
    "series_day": ("/series", 24 * HOUR, {"by": "container"}),
}

TIMED = "{NAME_wall_ms:.0f} ms; {NAME_http_ms:.0f} ms over HTTP"
ROWS = [
    ("disk at full detail, all included", "4 bytes a sample", "{bytes_a_sample:.2f}"),
    (
        "the whole week",
        "1024 MiB",
        "{size_mib:.0f} MiB for {hours:.0f} h, {detail_hours:.0f} h in full detail",
    ),
    ("`/samples`, last minute", "10 ms", "{minute_wall_ms:.1f} ms"),
    ("one container's flame graph, one hour", "50 ms", TIMED.replace("NAME", "web_hour")),
    ("the same, of a compiler", "50 ms", TIMED.replace("NAME", "build_hour")),
    ("the whole host's flame graph, one day", "1 s", TIMED.replace("NAME", "flame_day")),
    ("`/series` by container, one day", "1 s", TIMED.replace("NAME", "series_day")),
    ("start to first answer", "1 s", "{start_ms:.0f} ms"),
    ("samples lost while those queries run", "0", "{lost:.0f} of {sampled:.0f}"),
    ("time to generate the week", "", "{generate_s:.0f} s"),
]


def parse_figures(text: str) -> Figures:
    return {name: float(value) for name, value in map(str.split, text.splitlines())}


def run_tool(*arguments: object) -> str:
    return subprocess.check_output([built("tests/generator/bench-history"), *map(str, arguments)], text=True)


def generate(week: Path, containers: int) -> Figures:
    record = week.with_suffix(".figures")
    if not record.exists():
        shutil.rmtree(week, ignore_errors=True)
        started, end = time.monotonic(), int(time.time()) // HOUR * HOUR - HOUR
        text = run_tool("generate", week, containers, end)
        record.write_text(f"{text}end {end}\ngenerate_s {time.monotonic() - started}\n")
    return parse_figures(record.read_text())


def measure_daemon(daemon: Daemon, now: int) -> Figures:
    def answers() -> bool:
        with contextlib.suppress(FileNotFoundError, ConnectionError):
            return bool(daemon.request("/samples", from_=now - 60, until=now).status == 200)
        return False

    started = time.monotonic()
    daemon.start(wait=False)
    while not answers():
        assert daemon.process and daemon.process.poll() is None, daemon.log
        time.sleep(0.005)
    figures = {"start_ms": (time.monotonic() - started) * 1000}

    def time_query(path: str, length: int, parameters: dict[str, object]) -> float:
        started = time.monotonic()
        daemon.get(path, from_=now - length, until=now, **parameters)
        return (time.monotonic() - started) * 1000

    for name, query in QUERIES.items():
        figures[f"{name}_http_ms"] = statistics.median(time_query(*query) for _ in range(5))

    since = int(time.time()) - 600
    with Spawner() as spawn:
        for _ in range(2):
            spawn("timeout", "120", "sh", "-c", "while :; do :; done")
        for query in QUERIES.values():
            time_query(*query)
    ended = int(time.time()) + 1
    wait_for(lambda: daemon.samples(from_=ended, until=ended + 1)["covered_seconds"] > 0)
    live = daemon.samples(from_=since, until=ended, top=0)
    return figures | {"lost": live["lost"], "sampled": live["samples"]}


def measure(week: Path, containers: int) -> Figures:
    figures = generate(week, containers)
    end = int(figures["end"])
    now = end + 33 * 60
    with contextlib.closing(sqlite3.connect(f"file:{week}/history.db?immutable=1", uri=True)) as database:
        oldest, oldest_detail = database.execute(
            "SELECT min(since), min(since) FILTER (WHERE layer = 3) FROM parts"
        ).fetchone()
    figures["size_mib"] = sum(file.stat().st_size for file in week.iterdir()) / 2**20
    figures["hours"], figures["detail_hours"] = (end - oldest) / HOUR, (end - oldest_detail) / HOUR

    # Both add to the store, so they get a copy.
    with contextlib.closing(Daemon("[history]\nretention = 365d\n", frequency=999)) as daemon:
        shutil.copytree(week, daemon.state_dir)
        subprocess.run(["sync", daemon.state_dir / "history.db"], check=True)
        figures |= parse_figures(run_tool("query", daemon.state_dir, containers, end))
        return figures | measure_daemon(daemon, now)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--containers", type=int, nargs="+", default=[200, 2000])
    parser.add_argument(
        "--keep", type=Path, help="a directory to keep the weeks in, and take them from next time"
    )
    parser.add_argument("--verbose", action="store_true", help="print every figure")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        columns = [measure(folder / f"week-{count}", count) for count in arguments.containers]

    print("| | at most | " + " | ".join(f"{count} containers" for count in arguments.containers) + " |")
    print("|---|---|" + "---|" * len(columns))
    for title, target, cell in ROWS:
        print(f"| {title} | {target} | " + " | ".join(cell.format(**figures) for figures in columns) + " |")
    for name in columns[0] if arguments.verbose else ():
        print(name, *(round(figures[name], 1) for figures in columns))


if __name__ == "__main__":
    main()
