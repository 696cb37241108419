"""pprof replies, as Go's own pprof reads them."""

import os
import re
import subprocess
import time
from datetime import datetime
from urllib.parse import urlencode

import pytest
from harness import wait_for
from scene import scene_fixture  # noqa: F401


@pytest.fixture
def pprof(tmp_path):
    def run(url, *options):
        environment = {"PATH": os.environ["PATH"], "HOME": tmp_path, "TZ": "UTC"}
        result = subprocess.run(
            ["go", "tool", "pprof", *options, url], env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0 and "ymboliz" not in result.stderr, result.stderr
        return result.stdout

    return run


def top(pprof, url, *options):
    """Each function's own and total samples."""
    text = pprof(url, "-top", "-sample_index=samples", "-nodefraction=0", *options)
    rows = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(.*)$", text, re.MULTILINE)
    return {name: (int(own), int(total)) for own, total, name in rows}


def url_of(daemon, **query):
    return f"{daemon.url}/profile?{urlencode({'format': 'pprof', **query})}"


def test_pprof_agrees_with_samples(scene, pprof):
    url = url_of(scene, **scene.minutes(0))
    for group in scene.samples(**scene.minutes(0), by="container", match='{container!=""}')["groups"]:
        functions = top(pprof, url, f"-tagfocus=container={group['labels']['container']}")
        assert sum(own for own, _ in functions.values()) == group["samples"]
        for function in group["functions"]:
            assert functions[function["name"]] == (function["self"], function["total"])
    assert "Total samples = 24600ms" in pprof(url, "-top")


def test_pprof_has_build_ids_lines_and_labels(scene, pprof):
    raw = pprof(url_of(scene, **scene.minutes(0)), "-raw")
    for text in (
        "/usr/bin/redis 0c0d",
        "/usr/sbin/nginx 0a0b",
        "dictFind dict.c:42",
        "comm:[redis]",
        "image:[nginx:1]",
    ):
        assert text in raw
    assert "PeriodType: cpu nanoseconds\nPeriod: 10000000\n" in raw


def test_other_event_and_empty_selection(scene, pprof):
    assert "my_probe/count" in pprof(url_of(scene, event="my-probe"), "-raw")
    assert top(pprof, url_of(scene, **scene.minutes(1))) == {}


def test_next_seconds_are_those_alone(scene, pprof, tmp_path):
    asked = time.time()
    (tmp_path / "next").write_bytes(scene.get("/debug/pprof/profile", seconds=2, container="web").body)
    assert top(pprof, tmp_path / "next") == {
        "parse": (80, 80),
        "sys_write": (20, 20),
        "handle": (0, 100),
        "main": (0, 100),
    }
    begin = re.search(r"Time: (\S+ \S+) \+0000", pprof(tmp_path / "next", "-raw"))[1]
    assert datetime.fromisoformat(begin + "+00:00").timestamp() >= asked

    assert top(pprof, f"{scene.url}/debug/pprof/profile", "-seconds=1")["dictFind"] == (10, 10)


def test_real_daemon(daemon, container, pprof):
    box = container()
    box.spawn("xz", "--stdout", "--force", "/dev/urandom", stdout=subprocess.DEVNULL)
    daemon.wait_for_stacks(100, "lzma_code", cgroup=box.cgroup)
    assert top(pprof, f"{daemon.url}/debug/pprof/profile?seconds=1&cgroup={box.cgroup}")["lzma_code"][1] > 0
    box.stop()

    def agree():
        selection = {"cgroup": box.cgroup, "from": "-10m"}
        functions = top(pprof, url_of(daemon, **selection))
        (group,) = daemon.samples(**selection)["groups"]
        assert sum(own for own, _ in functions.values()) == group["samples"]
        return all(functions[one["name"]] == (one["self"], one["total"]) for one in group["functions"])

    wait_for(agree)
    assert "File: xz\n" in pprof(url_of(daemon, cgroup=box.cgroup), "-top")
    notes = subprocess.check_output(["readelf", "--notes", "/usr/bin/xz"], text=True)
    assert re.search(r"Build ID: (\w+)", notes)[1] in pprof(url_of(daemon, cgroup=box.cgroup), "-raw")
