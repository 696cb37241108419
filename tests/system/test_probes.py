"""Uprobes and tracepoints, against workloads that make a known number of calls."""

import os
import re
import shutil
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest
from harness import count, wait_for
from harness.probing import (
    add_probes,
    exercise,
    finished,
    held,
    private_copy,
    probe_counts,
    probes_of,
    refusal,
    release,
    remove_probes,
)

GETPPID = "tracepoint:syscalls:sys_enter_getppid"


@pytest.fixture
def perfd(shared_daemon):
    yield shared_daemon
    remove_probes(shared_daemon)


@pytest.fixture
def program(tmp_path):
    return private_copy("events/exercise", tmp_path)


def wait_for_state(daemon, name, state):
    return wait_for(lambda: (probe := probes_of(daemon).get(name, {})).get("state") == state and probe)


def code_of_target(process, program):
    """The first bytes of target(), in the process and in the file."""
    address = int(re.search(r"(\w+) t target", subprocess.getoutput(f"nm {program}"))[1], 16)
    base = int(re.search(r"^(\w+)-.* /", Path(f"/proc/{process.pid}/maps").read_text(), re.MULTILINE)[1], 16)
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), 4, base + address), Path(program).read_bytes()[address:][:4]


def is_patched(process, program):
    in_memory, in_file = code_of_target(process, program)
    return in_memory != in_file


def test_mixed_kinds_have_exact_counts_and_stacks(perfd, program, container):
    box = container(namespaces=[])
    # Too few to be thinned, or to fill a ring.
    calls = held(box.spawn, program, "calls", 12, 2000)
    add_probes(
        perfd,
        f"ppid={GETPPID}",
        f"returns=uretprobe:{program}:target",
        "pgid=tracepoint:syscalls:sys_enter_getpgid",
        f"calls=uprobe:{program}:target",
        cgroup=box.cgroup,
    )
    before = probe_counts(perfd)
    release(calls)
    assert probe_counts(perfd) == {**before, "calls": 48, "returns": 48}

    stacks = perfd.wait_for_stacks(48, event="calls", pid=calls.pid)
    assert [count(stacks, "main", caller, "target") for caller in ("often", "seldom")] == [36, 12]
    assert not any(stack.truncated for stack in stacks)
    returns = perfd.wait_for_stacks(48, event="returns", pid=calls.pid)
    assert {stack.frames[-2:] for stack in returns} == {("main", "often"), ("main", "seldom")}

    perfd.get("/probes/returns", method="DELETE")
    syscalls = held(box.spawn, program, "syscalls", 10, 2000)
    before = probe_counts(perfd)
    release(syscalls)
    assert probe_counts(perfd) == {"calls": 48, "ppid": before["ppid"] + 40, "pgid": before["pgid"] + 10}
    perfd.wait_for_stacks(40, "call_kernel", "getppid", event="ppid", pid=syscalls.pid)
    wait_for(lambda: 'perfd_probe_hits_total{probe="calls"} 48\n' in perfd.get("/metrics").text)


def test_a_tracepoint_that_counts_nanoseconds_floods_nothing(perfd, container):
    box = container(namespaces=[])
    spinner = held(box.spawn, "sh", "-c", "timeout 0.5 sh -c 'while :; do :; done'; echo; read line")
    add_probes(perfd, "ran=tracepoint:sched:sched_stat_runtime", cgroup=box.cgroup)
    add_probes(perfd, "rang=tracepoint:sched:sched_stat_runtime", cgroup=box.cgroup, record=True)
    before = box.cpu_seconds()
    release(spinner)
    nanoseconds = (box.cpu_seconds() - before) * 1e9

    # A task is also charged from other CPUs, and so outside its cgroup.
    counts = probe_counts(perfd)
    assert counts["rang"] == pytest.approx(counts["ran"], rel=0.01)
    assert counts["ran"] == pytest.approx(nanoseconds, rel=0.5)
    perfd.wait_for_stacks(counts["ran"] / 2, event="ran")
    assert perfd.samples(event="ran")["samples"] <= counts["ran"] / 1e6 + 10
    assert perfd.json("/recorder", event="rang")["events"]


def test_only_the_cgroups_hits_count(perfd, program, container, spawn):
    box = container(namespaces=[])
    inside = held(box.spawn, program, "calls", 10)
    add_probes(perfd, f"boxed=uprobe:{program}:target", cgroup=box.cgroup)
    add_probes(perfd, f"all=uprobe:{program}:target")
    exercise(spawn, program, "calls", 7)
    release(inside)
    assert probe_counts(perfd) == {"boxed": 40, "all": 68}


def test_container_file_is_probed_and_let_go(perfd, container, workload):
    box = container("db.service", files={"/app/db": workload("events/exercise")})
    first = held(box.spawn, "/app/db", "calls", 10, 2000)
    assert "give its cgroup" in refusal(perfd, "uprobe:/app/db:target")
    add_probes(perfd, "db=uprobe:/app/db:target", cgroup=box.cgroup)
    release(first)
    assert probe_counts(perfd) == {"db": 40}

    perfd.wait_for_stacks(40, "target", event="db", unit="db.service")
    (group,) = perfd.samples(event="db", by="pid")["groups"]
    pid = box.main_pid(first, "db")
    assert (group["value"], group["labels"]["pid"], group["labels"]["nspid"]) == (40, str(pid), "1")
    assert group["ids"]["pidns"]["inode"] == os.stat(f"/proc/{pid}/ns/pid").st_ino

    def open_events():
        links = subprocess.run(["ls", "-l", f"/proc/{perfd.pid}/fd"], capture_output=True, text=True).stdout
        return links.count("perf_event")

    placed = open_events()
    box.stop()
    assert "no process runs" in wait_for_state(perfd, "db", "waiting")["reason"]
    wait_for(lambda: open_events() <= placed - 2 * os.cpu_count(), "the probe to be closed")

    second = held(box.spawn, "/app/db", "calls", 5)
    wait_for_state(perfd, "db", "active")
    release(second)
    assert probe_counts(perfd) == {"db": 60}


def test_hot_probe_is_thinned_and_costs_the_profile_nothing(perfd, program, spawn):
    lost = perfd.status()["lost"]["ring_full"]
    add_probes(perfd, f"hot=uprobe:{program}:target")
    started = time.monotonic()
    process = exercise(spawn, program, "calls", 250_000)
    seconds = time.monotonic() - started
    assert probe_counts(perfd) == {"hot": 1_000_000}

    def accounted():
        reply = perfd.samples(event="hot")
        # The kernel may throttle the samples for one tick, and never the count.
        assert 950_000 < reply["value"] + reply["lost"] <= 1_000_000
        return reply

    reply = wait_for(accounted)
    assert reply["value"] > 900_000
    assert reply["samples"] < 3000 + 1000 * seconds
    assert perfd.status()["lost"]["ring_full"] == lost
    perfd.wait_for_stacks(1, "main", pid=process.pid)


def test_events_and_off_cpu_time_can_be_added(perfd, program, container):
    box = container(namespaces=[])
    add_probes(perfd, "faults=minor-faults", "off-cpu=off-cpu", cgroup=box.cgroup)
    assert "overlaps" in refusal(perfd, "off-cpu", 409, name="off-cpu", cgroup="/")
    process = exercise(box.spawn, program, "faults", 500, 200)
    assert probe_counts(perfd)["faults"] >= 2000
    perfd.wait_for_stacks(1000, "fault", event="faults", pid=process.pid)

    empty = container(namespaces=[])
    add_probes(perfd, "off-cpu=off-cpu", cgroup=empty.cgroup)
    sleeper = box.spawn(program, "sleeps", "100000", "1000")
    perfd.wait_for_stacks(1, "often", event="off-cpu", pid=sleeper.pid)
    counts = {probe["cgroup"]: probe["count"] for probe in perfd.json("/probes")["probes"]}
    assert counts[box.cgroup] > 0 and counts[empty.cgroup] == 0
    perfd.get("/probes/off-cpu", method="DELETE", cgroup=empty.cgroup)
    assert perfd.request("/probes/off-cpu", method="DELETE", cgroup="/other").status == 404
    perfd.get("/probes/off-cpu", method="DELETE", cgroup=box.cgroup)
    assert "off_cpu" not in perfd.status()["features"]


def test_added_probe_expires(perfd, program, spawn):
    process = exercise(spawn, program, "calls", 1)
    (lasting,) = add_probes(perfd, f"lasting=uprobe:{program}:often")
    expires = datetime.fromisoformat(lasting["expires"]).timestamp()
    assert 540 < expires - time.time() <= 600

    started = time.monotonic()
    add_probes(perfd, f"brief=uprobe:{program}:target", seconds=1)
    wait_for(lambda: list(probes_of(perfd)) == ["lasting"])
    assert time.monotonic() - started >= 1
    wait_for(lambda: not is_patched(process, program))


def test_errors_name_the_cause(perfd, program, tmp_path, container):
    add_probes(perfd, f"kept=uprobe:{program}:target")
    (tmp_path / "script").write_text("#!/bin/sh\n")
    for probe, words in {
        f"uprobe:{program}:targte": "has no function targte; near names: target",
        f"uprobe:{program}:kernel": "near names: call_kernel",
        f"uprobe:{program}:nothing_like_it": "inlined",
        f"uprobe:{program}:argument": "has no function",
        f"uprobe:{program}:0x3": "no function of",
        f"uprobe:{tmp_path}/absent:main": "has no file",
        f"uprobe:{tmp_path}:main": "not a regular file",
        f"uprobe:{tmp_path}/script:main": "not an ELF",
        "tracepoint:sched:sched_swich": "near names: sched:sched_switch",
        "tracepoint:shed:sched_switch": "near names: sched:sched_switch",
        "tracepoint:ftrace:function": "write function:GLOB",
        "no-such-event": "not an event",
    }.items():
        assert words in refusal(perfd, probe), probe

    assert "no cgroup /absent" in refusal(perfd, GETPPID, cgroup="/absent")
    assert "no process runs" in refusal(perfd, f"uprobe:{program}:target", cgroup=container().cgroup)
    assert "named kept already" in refusal(perfd, GETPPID, 409, name="kept")
    assert perfd.request("/probes/absent", method="DELETE").status == 404
    assert list(probes_of(perfd)) == ["kept"]


@pytest.mark.parametrize(
    "body, words",
    [
        ("{", "not JSON"),
        ([], "from 1 to 64"),
        ([1], "must be an object"),
        ({"name": "a"}, "must be an object"),
        ({"probe": 1}, "must be a string"),
        ({"probe": "kprobe:a\0b"}, "NUL"),
        ({"probe": "uprobe:relative:main"}, "uprobe:/PATH:SYMBOL"),
        ({"probe": "function:*"}, "at least one letter"),
        ({"probe": "tracepoint:..:x"}, "GROUP:NAME"),
        ({"probe": GETPPID, "name": "cpu"}, "belongs to the CPU profile"),
        ({"probe": GETPPID, "name": "a b"}, "name must be"),
        ({"probe": GETPPID, "seconds": 0}, "from 1 to"),
        ({"probe": GETPPID, "seconds": "1"}, "whole number"),
        ({"probe": GETPPID, "cgroup": "db"}, "must be a path"),
        ([{"probe": "major-faults"}, {"probe": GETPPID, "second": 1}], 'no "second"'),
    ],
)
def test_bad_request_adds_nothing(perfd, body, words):
    reply = perfd.request("/probes", method="POST", body=body)
    assert reply.status == 400 and words in reply.json()["error"]
    assert not probes_of(perfd)


def test_one_bad_probe_leaves_the_rest_of_its_list(perfd, program, spawn):
    body = [{"probe": f"uprobe:{program}:{symbol}"} for symbol in ("often", "tarket", "seldom")]
    reply = perfd.request("/probes", method="POST", body=body)
    assert reply.status == 422
    assert [probe["name"] for probe in reply.json()["probes"]] == ["often", "seldom"]
    assert [probe["name"] for probe in reply.json()["failed"]] == ["tarket"]
    exercise(spawn, program, "calls", 9)
    assert probe_counts(perfd) == {"often": 9, "seldom": 9}


def test_cplusplus_names(perfd, tmp_path):
    program = private_copy("events/namesakes", tmp_path)
    message = refusal(perfd, f"uprobe:{program}:shop::total")
    offset = re.search(r"_ZN4shop5totalEd at (0x\w+)", message)[1]
    assert "near names: shop::checkout" in refusal(perfd, f"uprobe:{program}:checkout")
    assert "chosen_version" in refusal(perfd, f"uprobe:{program}:chosen")

    symbols = {"shown": "shop::checkout", "mangled": "_ZN4shop5totalEi", "offset": offset}
    add_probes(perfd, *(f"{name}=uprobe:{program}:{symbol}" for name, symbol in symbols.items()))
    subprocess.run([program], check=True)
    assert probe_counts(perfd) == {"shown": 30, "mangled": 20, "offset": 10}


def test_stripped_file_and_versioned_symbol(perfd, program, tmp_path, spawn):
    debug = tmp_path / "exercise.debug"
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program], check=True)
    libc = shutil.copy(re.search(r"\S+/libc\.so\.6", subprocess.getoutput(f"ldd {program}"))[0], tmp_path)
    add_probes(perfd, f"debug=uprobe:{program}:target", f"versioned=uprobe:{libc}:sched_getaffinity")

    exercise(spawn, program, "calls", 3)
    subprocess.run(["nproc"], env={"LD_LIBRARY_PATH": tmp_path}, check=True)
    assert probe_counts(perfd) == {"debug": 12, "versioned": 1}


def test_go_takes_probes_but_no_return_probes(perfd, tmp_path, spawn):
    program = private_copy("runtimes/go-chains", tmp_path)
    assert "Go code" in refusal(perfd, f"uretprobe:{program}:main.report")
    assert "main.report" in refusal(perfd, f"uprobe:{program}:main.reprot")
    add_probes(perfd, f"go=uprobe:{program}:main.report")
    process = finished(spawn(program, "calls", stdout=subprocess.PIPE))
    perfd.wait_for_stacks(1, "main.report", event="go", pid=process.pid)
    assert process.poll() is None


def test_config_and_reload(start_daemon, program, tmp_path, spawn):
    later = tmp_path / "later"
    kept = f"[probes]\nkept = uprobe:{program}:target\nlater = uprobe:{later}:target\n"
    daemon = start_daemon(kept + f"dropped = uprobe:{program}:often\n")
    for name, state in {"kept": "active", "dropped": "active", "later": "waiting"}.items():
        assert "expires" not in wait_for_state(daemon, name, state)
    assert "has no file" in daemon.status()["features"]["probe:later"]["reason"]
    add_probes(daemon, f"added=uprobe:{program}:often")
    exercise(spawn, program, "calls", 5)

    daemon.reload(kept + f"new = uprobe:{program}:seldom\n")
    os.rename(shutil.copy(program, tmp_path / "partial"), later)
    wait_for_state(daemon, "new", "active")
    wait_for_state(daemon, "later", "active")
    exercise(spawn, program, "calls", 2)
    old = exercise(spawn, later, "calls", 1)
    assert probe_counts(daemon) == {"kept": 28, "later": 4, "added": 7, "new": 2}
    assert "probe:later" not in daemon.status()["features"]

    os.rename(shutil.copy(program, tmp_path / "upgrade"), later)
    wait_for(lambda: not is_patched(old, program), "the probe to move to the new file")
    exercise(spawn, later, "calls", 10)
    assert probe_counts(daemon)["later"] == 44


def test_kill_leaves_nothing(start_daemon, program, spawn, container):
    def tracefs_mounts():
        return [line for line in Path("/proc/self/mounts").read_text().splitlines() if "tracefs" in line]

    mounts = tracefs_mounts()
    daemon = start_daemon()
    process = exercise(spawn, program, "calls", 1)
    add_probes(daemon, f"in=uprobe:{program}:target", f"out=uretprobe:{program}:target")
    add_probes(daemon, f"ppid={GETPPID}", cgroup=container().cgroup)
    assert is_patched(process, program)
    assert tracefs_mounts() == mounts

    daemon.kill()
    wait_for(lambda: not is_patched(process, program))
    assert not is_patched(exercise(spawn, program, "calls", 1), program)


def test_perfctl(perfd, program, spawn):
    assert "no probes" in perfd.perfctl("probe").stderr
    added = perfd.perfctl(
        "probe", "add", f"calls=uprobe:{program}:target", f"uprobe:{program}:often", "--for=2h"
    )
    assert [line.split()[:3] for line in added.stdout.splitlines()[1:]] == [
        ["calls", "0", "active"],
        ["often", "0", "active"],
    ]
    assert datetime.fromisoformat(probes_of(perfd)["calls"]["expires"]).timestamp() > time.time() + 7000
    exercise(spawn, program, "calls", 300)
    assert re.search(r"^calls +1,200 +active", perfd.perfctl("probe", "list").stdout, re.MULTILINE)

    partly = perfd.perfctl(
        "probe", "add", f"uprobe:{program}:seldom", f"uprobe:{program}:seldon", check=False
    )
    assert partly.returncode == 1 and "seldom" in partly.stdout and "near names: seldom" in partly.stderr

    perfd.perfctl("probe", "remove", "calls", "seldom")
    assert list(probes_of(perfd)) == ["often"]
    for wrong in (["add"], ["delete", "often"], ["add", GETPPID, "--for", "soon"], ["list", "--record"]):
        assert perfd.perfctl("probe", *wrong, check=False).returncode == 2
