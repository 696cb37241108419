"""Counters by CPU and by cgroup, against workloads with known counts and against perf stat."""

import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import wait_for
from harness.probing import exercise

SOFTWARE = {"context-switches", "cpu-migrations", "minor-faults", "major-faults"}
HARDWARE = {"cycles", "instructions", "cache-misses", "branch-misses"}


def rows(daemon, event, **selection):
    return daemon.json("/counters", event=event, from_="-10m", **selection)["counters"]


def total(daemon, event, cgroup):
    return sum(row["value"] for row in rows(daemon, event, by="cgroup", cgroup=cgroup))


def wait_for_total(daemon, event, cgroup, expected, **tolerance):
    def arrived():
        assert total(daemon, event, cgroup) == pytest.approx(expected, **tolerance)
        return True

    wait_for(arrived, timeout=20)


def perf_stat(cgroups, command):
    """{(cgroup, event): count}, while command runs."""
    words = ["perf", "stat", "-a", "-x,", "-e", "context-switches,minor-faults", "--for-each-cgroup"]
    words += [",".join(cgroup.lstrip("/") for cgroup in cgroups), "--", *command]
    lines = subprocess.run(words, check=True, capture_output=True, text=True, input="").stderr.splitlines()
    fields = [line.split(",") for line in lines]
    return {("/" + cgroup, event): int(count) for count, _, event, cgroup, *_ in fields}


def together(commands):
    return ["sh", "-c", " & ".join(map(shlex.join, commands)) + "; wait"]


def wait_for_exact(daemon, n):
    wait_for(lambda: daemon.status()["counters"]["exact_cgroups"] == n, f"{n} exact cgroups")


def test_every_default_is_counted_on_every_cpu_or_said_to_be_unsupported(shared_daemon):
    reply = wait_for(lambda: (reply := shared_daemon.json("/counters"))["counters"] and reply)
    counted = {(row["event"], int(row["labels"]["cpu"])) for row in reply["counters"]}
    assert counted >= {(event, cpu) for event in SOFTWARE for cpu in os.sched_getaffinity(0)}
    assert not any(row["estimated"] for row in reply["counters"])

    unsupported = {entry["event"]: entry["reason"] for entry in reply["unsupported"]}
    assert {event for event, _ in counted} ^ set(unsupported) == SOFTWARE | HARDWARE
    assert all("The kernel refuses" in reason for reason in unsupported.values())


def test_an_event_that_is_not_counted_is_refused(shared_daemon):
    reply = shared_daemon.request("/counters", event="page-faults")
    assert reply.status == 400 and "minor-faults" in reply.json()["error"]
    assert shared_daemon.json("/counters", event="minor-faults", until="-1d")["unsupported"] == []
    assert shared_daemon.perfctl("counters").stdout.count("has no PMU") <= 1


def test_counts_land_on_their_cpu(shared_daemon, workload):
    cpu = max(os.sched_getaffinity(0))

    def faults():
        return sum(r["value"] for r in rows(shared_daemon, "minor-faults") if r["labels"]["cpu"] == str(cpu))

    before = faults()
    subprocess.run(
        ["taskset", "-c", str(cpu), workload("events/exercise"), "faults", "25000"], input=b"", check=True
    )
    wait_for(lambda: faults() - before >= 100_000)


def switches_of(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return sum(map(int, re.findall(r"voluntary_ctxt_switches:\s*(\d+)", status)))


def sleep_often(box, workload, n):
    """Returns the switches of the process, which stays."""
    return switches_of(exercise(box.spawn, workload("events/exercise"), "sleeps", n, 20))


def host_switches():
    return int(re.search(r"^ctxt (\d+)", Path("/proc/stat").read_text(), re.MULTILINE)[1])


def test_switches_are_those_that_the_scheduler_counts(start_daemon, container, workload):
    """Of a process that stays, of processes that have gone, and of one that is older than perfd."""
    old, staying, gone = (container(namespaces=()) for _ in range(3))
    sleep_often(old, workload, 500)
    before = host_switches()
    daemon = start_daemon()
    started = host_switches()
    assert daemon.status()["features"]["scheduler_counts"]["enabled"]

    own = sleep_often(staying, workload, 2000)
    script = f"for i in $(seq 20); do {workload('events/exercise')} sleeps 100 20; done"
    counts = perf_stat([gone.cgroup], gone.command("sh", "-c", script))
    ended = host_switches()

    wait_for_total(daemon, "context-switches", staying.cgroup, own, abs=20)
    wait_for_total(
        daemon, "context-switches", gone.cgroup, counts[gone.cgroup, "context-switches"], rel=0.03
    )
    assert total(daemon, "context-switches", old.cgroup) < 5

    def on_all_cpus():
        return sum(row["value"] for row in rows(daemon, "context-switches"))

    wait_for(lambda: on_all_cpus() >= ended - started)
    assert on_all_cpus() <= host_switches() - before


def test_switches_are_up_to_date_when_asked_for_and_lie_in_their_seconds(start_daemon, container):
    """Left alone, perfd reads the threads only every 5 s."""
    box = container(namespaces=())
    daemon = start_daemon()
    process = box.spawn("/usr/bin/python3", "-c", "import time\nwhile True: time.sleep(0.005)")
    time.sleep(12)
    process.send_signal(signal.SIGSTOP)
    end = int(time.time())
    time.sleep(1)

    assert total(daemon, "context-switches", box.cgroup) == pytest.approx(switches_of(process), abs=20)
    for since in range(end - 9, end - 1):
        assert daemon.json("/counters", cgroup=box.cgroup, from_=since, until=since + 2)["counters"]


@pytest.mark.parametrize(
    "config",
    [
        "",
        "[sampling]\nbpf = no\n",
        "[sampling]\nbpf = no\n[recorder]\nevents = context-switches minor-faults\n",
    ],
    ids=["by default", "without BPF", "while recorded"],
)
def test_estimates_agree_with_perf_stat(start_daemon, container, workload, config):
    daemon = start_daemon(config)
    faulty, sleepy = container("faulty.service", namespaces=()), container("sleepy.service", namespaces=())
    program = workload("events/exercise")
    commands = [
        faulty.command(program, "faults", "100000"),
        sleepy.command(program, "sleeps", "10000", "20"),
    ]
    counts = perf_stat([faulty.cgroup, sleepy.cgroup], together(commands))

    assert counts[faulty.cgroup, "minor-faults"] >= 400_000
    for box, event in ((faulty, "minor-faults"), (sleepy, "context-switches")):
        wait_for_total(daemon, event, box.cgroup, counts[box.cgroup, event], rel=0.05)
        (row,) = rows(daemon, event, by="cgroup", cgroup=box.cgroup)
        assert row["estimated"] and row["labels"]["unit"] == Path(box.cgroup).name
    assert total(daemon, "minor-faults", sleepy.cgroup) < 0.02 * counts[faulty.cgroup, "minor-faults"]


def test_named_cgroups_are_exact_as_they_come_and_go(start_daemon, container, workload):
    top = container(namespaces=())
    daemon = start_daemon(f"[counters]\ncgroups = {top.cgroup}/db-*\n")

    with container(cgroup=f"{top.cgroup}/db-1", namespaces=()) as box:
        wait_for_exact(daemon, 1)
        counts = perf_stat([box.cgroup], box.command(workload("events/exercise"), "faults", "500", "10"))
    for event in ("minor-faults", "context-switches"):
        wait_for_total(daemon, event, box.cgroup, counts[box.cgroup, event], abs=0)
        (row,) = rows(daemon, event, by="cgroup", cgroup=box.cgroup)
        assert not row["estimated"]
    wait_for_exact(daemon, 0)


def test_a_new_named_cgroup_is_estimated_until_it_is_exact(start_daemon, container, workload):
    top = container(namespaces=())
    daemon = start_daemon(f"[counters]\ncgroups = {top.cgroup}/db-*\n")
    for name in ("db-1", "db-2", "db-3"):
        box = container(cgroup=f"{top.cgroup}/{name}", namespaces=())
        wait_for_total(daemon, "context-switches", box.cgroup, sleep_often(box, workload, 150), abs=20)


def test_nested_cgroups_are_counted_once(start_daemon, container, workload):
    top = container(namespaces=())
    named, unnamed = (container(cgroup=f"{top.cgroup}/{name}", namespaces=()) for name in ("a", "b"))
    daemon = start_daemon(f"[counters]\ncgroups = {top.cgroup} {named.cgroup}\n")
    wait_for_exact(daemon, 2)

    commands = [box.command(workload("events/exercise"), "faults", "10000") for box in (named, unnamed)]
    counts = perf_stat([top.cgroup, named.cgroup], together(commands))
    assert counts[top.cgroup, "minor-faults"] > 80_000
    for box in (top, named):
        wait_for_total(daemon, "minor-faults", box.cgroup, counts[box.cgroup, "minor-faults"], abs=0)


def test_more_events_by_name_and_a_reload(start_daemon):
    daemon = start_daemon("[counters]\nevents = faults PERF_COUNT_SW_CPU_CLOCK no-such\n")
    wait_for(lambda: rows(daemon, "page-faults"))
    for row in wait_for(lambda: rows(daemon, "PERF_COUNT_SW_CPU_CLOCK")):
        assert row["value"] == pytest.approx(row["enabled_ns"], rel=0.05)

    def unsupported():
        return {entry["event"]: entry["reason"] for entry in daemon.json("/counters")["unsupported"]}

    assert "not an event of this machine" in unsupported()["no-such"]
    assert "libpfm" not in Path(f"/proc/{daemon.pid}/maps").read_text()

    daemon.reload("[counters]\nevents = emulation-faults\nhardware = no\nestimates = no\n")
    wait_for(lambda: "emulation-faults" in {row["event"] for row in daemon.json("/counters")["counters"]})
    assert unsupported() == {}


def test_pressure_is_that_of_the_cgroup(start_daemon, container, workload):
    daemon = start_daemon(frequency=199)
    box = container("crowded.service", namespaces=())
    cpu = str(min(os.sched_getaffinity(0)))
    for _ in range(3):
        box.spawn("taskset", "-c", cpu, workload("events/exercise"), "calls", "10000000000")
    wait_for(lambda: box.cpu_seconds() > 1)
    box.stop()
    expected = int((box.directory / "cpu.pressure").read_text().split("total=")[1].split()[0]) / 1e6
    assert expected > 0.5

    def agrees():
        (group,) = daemon.samples(cgroup=box.cgroup)["groups"]
        assert group.get("pressure_seconds") == pytest.approx(expected, rel=0.02)
        assert group["throttled_seconds"] == 0 and not group.get("limit_cores")
        return True

    wait_for(agrees, timeout=20)
