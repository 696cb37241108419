"""The flight recorder, with a workload that spells each event's number in the frames of its stack."""

import json
import os
import re
import sys
from subprocess import PIPE

import pytest
from harness import Daemon, wait_for
from harness.probing import (
    add_probes,
    exercise,
    held,
    private_copy,
    probe_counts,
    probes_of,
    release,
    remove_probes,
)

CPUS = sorted(os.sched_getaffinity(0))
RING_SIZE = 512 * 1024
RECORD_SIZE = 2048  # and a little more


@pytest.fixture(scope="module")
def recorder_daemon():
    with Daemon(f"[recorder]\nsize = {RING_SIZE}\nstack_size = {RECORD_SIZE}\n") as daemon:
        yield daemon


@pytest.fixture
def perfd(recorder_daemon):
    yield recorder_daemon
    remove_probes(recorder_daemon)


@pytest.fixture
def program(perfd, tmp_path):
    program = private_copy("events/exercise", tmp_path)
    add_probes(perfd, f"numbers=uprobe:{program}:target", record=True)
    return program


def names_of(event):
    """Without the inlined call, which is only there once the debug info has been read."""
    return [frame["name"] for frame in event["stack"] if frame["name"] != "spell"]


def number_of(event):
    """Fails for a stack that is not whole."""
    names = names_of(event)
    digits = names[names.index("main") + 1 : -1]
    assert len(digits) == 24 and names[-1] == "target" and not event["truncated"], names
    return int("".join({"zero": "0", "one": "1"}[digit] for digit in digits), 2)


def recorded(perfd, **query):
    return perfd.json("/recorder", **{"limit": 20000, **query})["events"]


def assert_in_sequence(events):
    numbers = [number_of(event) for event in events]
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    times = [event["monotonic_ns"] for event in events]
    assert times == sorted(set(times))
    return numbers


def test_sequence_is_whole_while_the_ring_is_overwritten(perfd, program, spawn):
    process = spawn("taskset", "-c", str(CPUS[0]), program, "numbers", str(2**24), stdin=PIPE, stdout=PIPE)
    seen = {}
    reads = newest = 0

    def read_again():
        nonlocal reads, newest
        if events := recorded(perfd):
            numbers = assert_in_sequence(events)
            assert numbers[-1] >= newest
            reads, newest = reads + 1, numbers[-1]
            for number, event in zip(numbers, events):
                assert event["count"] == number + 1, "the kernel's count and the stack disagree"
                assert seen.setdefault(number, event["time"]) == event["time"]

    for _ in range(5000):
        read_again()
        if reads >= 25 and newest > 200 * RING_SIZE // RECORD_SIZE:
            break
    else:
        pytest.fail(f"only {reads} reads had events, and the newest was {newest}")
    assert process.poll() is None


def test_cpus_are_merged_and_reads_repeat(perfd, program, spawn):
    process = spawn(program, "numbers", "6000", "20", stdin=PIPE, stdout=PIPE)
    os.set_blocking(process.stdout.fileno(), False)
    moves = 0
    while not process.stdout.read():
        moves += 1
        os.sched_setaffinity(process.pid, [CPUS[moves % len(CPUS)]])
        perfd.healthy()

    reply = perfd.json("/recorder", limit=20000)
    again = recorded(perfd)
    assert [(event["time"], number_of(event)) for event in again] == [
        (event["time"], number_of(event)) for event in reply["events"]
    ]
    assert {event["cpu"] for event in reply["events"]} >= set(CPUS[:2])
    numbers = [number_of(event) for event in reply["events"]]
    assert numbers == sorted(set(numbers))

    # Before `from`, one CPU's ring may reach further back than another's.
    complete = assert_in_sequence([event for event in reply["events"] if event["time"] > reply["from"]])
    assert complete[-1] == 5999 and len(complete) > RING_SIZE // RECORD_SIZE // 2
    assert assert_in_sequence(recorded(perfd, limit=7)) == list(range(5993, 6000))
    assert probe_counts(perfd) == {"numbers": 6000}


def test_following_neither_repeats_nor_skips(perfd, program, spawn):
    spawn(program, "numbers", "200", "1000", stdin=PIPE, stdout=PIPE)  # They fit in one ring.
    numbers, since = [], "-1m"

    def follow():
        nonlocal since
        reply = perfd.json("/recorder", from_=since, limit=1000)
        numbers.extend(map(number_of, reply["events"]))
        since = reply["until"]
        return 199 in numbers

    wait_for(follow, interval=0.001)
    assert numbers == list(range(200))


def test_daemon_reads_nothing_until_asked(perfd, program, spawn):
    def work():
        status = perfd.status()
        return status["events"]["samples"], status["recorder"]["events_read"]

    before = work()
    exercise(spawn, program, "numbers", 50_000)
    wait_for(lambda: 'perfd_probe_hits_total{probe="numbers"} 50000\n' in perfd.get("/metrics").text)
    assert work() == before
    assert "numbers" not in [event["name"] for event in perfd.json("/events")["events"]]
    assert len(recorded(perfd, limit=10)) == 10
    assert work() == (before[0], before[1] + 10)


def test_selection(perfd, program, container, spawn):
    box = container("db.service", namespaces=["pid", "mnt"])
    boxed = exercise(box.spawn, program, "numbers", 20)
    other = exercise(spawn, program, "calls", 10)
    pid = box.main_pid(boxed, "exercise")

    events = recorded(perfd, unit="db.service", limit=5)
    assert assert_in_sequence(events) == [15, 16, 17, 18, 19]
    assert (events[0]["pid"], events[0]["tid"], events[0]["event"]) == (pid, pid, "numbers")
    assert events[0]["labels"].items() >= {"comm": "exercise", "nspid": "1", "cgroup": box.cgroup}.items()

    assert len(recorded(perfd, pid=other.pid)) == 40
    assert len(recorded(perfd, focus="^seldom$")) == 10
    assert len(recorded(perfd, from_=events[2]["time"], until=events[4]["time"])) == 2
    for query, words in [
        ({"event": "absent"}, "it keeps numbers"),
        ({"format": "xml"}, "json or trace"),
        ({"by": "pid"}, "single events"),
        ({"nope": "1"}, "nope"),
    ]:
        reply = perfd.request("/recorder", **query)
        assert reply.status == 400 and words in reply.json()["error"]


def test_process_that_is_long_gone_keeps_its_pid_and_shows_no_address(perfd, program, container):
    box = container(namespaces=[])
    process = exercise(box.spawn, program, "calls", 1)
    process.stdin.close()
    process.wait()

    def forgotten():
        events = recorded(perfd)
        return "comm" not in events[0]["labels"] and events

    events = wait_for(forgotten)
    assert [(event["pid"], event["labels"]["cgroup"]) for event in events] == [(process.pid, box.cgroup)] * 4
    assert all(event["truncated"] and names_of(event) == ["[unknown]"] for event in events)


def test_last_moments_outlive_the_container(perfd, container, workload):
    box = container("db.service", files={"/app/db": workload("events/exercise")})
    process = held(box.spawn, "/app/db", "calls", 3)
    add_probes(perfd, "db=uprobe:/app/db:target", cgroup=box.cgroup, record=True)
    release(process)
    times = [event["time"] for event in recorded(perfd)]

    box.stop()
    wait_for(lambda: probes_of(perfd)["db"]["state"] == "waiting")
    assert len(times) == 12 and [event["time"] for event in recorded(perfd, cgroup=box.cgroup)] == times

    process = held(box.spawn, "/app/db", "calls", 1)
    wait_for(lambda: probes_of(perfd)["db"]["state"] == "active")
    release(process)
    assert len(recorded(perfd)) == 16


def test_thread_and_library_that_have_gone(perfd, tmp_path, spawn):
    first, second = (private_copy(f"matrix/libplugin-{name}.so", tmp_path) for name in ("first", "second"))
    script = f"""
import _ctypes, ctypes, threading
def visit(path, function):
    library = ctypes.CDLL(path)
    library[function]()
    return library._handle
thread = threading.Thread(target=lambda: _ctypes.dlclose(visit({first!r}, "first_work")))
thread.start()
thread.join()
thread = threading.Thread(target=visit, args=({second!r}, "second_work"))
thread.start()
thread.join()
print(flush=True)
input()
"""
    add_probes(perfd, f"first=uprobe:{first}:first_work", f"second=uprobe:{second}:second_work", record=True)
    process = exercise(spawn, sys.executable, "-c", script)

    def forgotten():
        events = recorded(perfd, pid=process.pid)
        return "thread" not in events[-1]["labels"] and events

    old, new = wait_for(forgotten)
    assert names_of(old)[-1] in ("first_work", "[unknown]"), "the second library has taken its place"
    assert names_of(new)[-1] == "second_work" and new["labels"]["comm"].startswith("python")


def test_events_and_probes_of_the_config(start_daemon, container, tmp_path):
    box = container(namespaces=[])
    process = held(box.spawn, private_copy("events/exercise", tmp_path), "syscalls", 5)
    config = f"""[probes]
ppid = tracepoint:syscalls:sys_enter_getppid cgroup={box.cgroup}
faults = page-faults cgroup={box.cgroup}
[recorder]
events = ppid faults major-faults
"""
    daemon = start_daemon(config)
    wait_for(lambda: [probe["state"] for probe in probes_of(daemon).values()] == ["active"] * 3)
    release(process)

    events = recorded(daemon, pid=process.pid)
    assert {event["event"] for event in events} >= {"ppid", "faults"}
    assert [event["monotonic_ns"] for event in events] == sorted(event["monotonic_ns"] for event in events)
    callers = [
        names_of(event)[names_of(event).index("call_kernel") - 1] for event in recorded(daemon, event="ppid")
    ]
    assert callers == ["often", "often", "often", "seldom"] * 5

    rings = daemon.status()["rings"]["perf_bytes"]
    daemon.reload(config + "size = 64K\nstack_size = 0\n")
    wait_for(
        lambda: daemon.status()["rings"]["perf_bytes"] == rings - 3 * os.cpu_count() * (2048 - 64) * 1024
    )
    assert probe_counts(daemon)["ppid"] == 20


def test_trace(perfd, program, spawn):
    process = exercise(spawn, program, "numbers", 150)
    events = recorded(perfd)
    reply = perfd.get("/recorder", format="trace")
    assert reply.text.startswith('{"traceEvents":[')
    trace = reply.json()["traceEvents"]

    ids = {"pid": process.pid, "tid": process.pid}
    assert trace[:2] == [
        {"ph": "M", "name": kind, **ids, "args": {"name": "exercise"}}
        for kind in ("process_name", "thread_name")
    ]
    assert len(trace) == 152
    for instant, event in zip(trace[2:], events):
        assert instant.items() >= {"ph": "i", "s": "t", "name": "numbers", **ids}.items()
        assert instant["ts"] == pytest.approx(event["monotonic_ns"] / 1000, abs=0.002)
        assert [name for name in instant["args"]["stack"] if name != "spell"] == names_of(event)


def test_perfctl(perfd, tmp_path, container):
    assert "No events" in perfd.perfctl("recorder").stderr
    program, box = private_copy("events/exercise", tmp_path), container(namespaces=[])
    process = held(box.spawn, program, "calls", 1)
    perfd.perfctl("probe", "add", "--record", "--cgroup", box.cgroup, f"uprobe:{program}:target")
    release(process)

    lines = perfd.perfctl("recorder", "-n", 2, "--cgroup", box.cgroup).stdout.splitlines()
    assert len(lines) == 3
    assert re.fullmatch(
        rf"[\d:]{{8}}\.\d{{6}} +\d+ +target +{process.pid} +exercise +target < seldom < main", lines[2]
    )
    assert "_start" in perfd.perfctl("recorder", "--stacks").stdout
    assert len(json.loads(perfd.perfctl("recorder", "--json").stdout)["events"]) == 4
    perfd.perfctl("recorder", "-o", tmp_path / "out.trace")
    assert len(json.loads((tmp_path / "out.trace").read_text())["traceEvents"]) == 6
