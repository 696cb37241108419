"""The emulated PMU has a cycle counter and six others, any of which can count cycles as event 0x11."""

import mmap
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import count, wait_for
from harness.machine import SPIN, SPIN_FRAME, sh

# As many names for the one event as it takes to crowd the PMU.
CYCLES = ["r" + "0" * n + "11" for n in range(11)]


def counters_of_cpu_0(daemon, **selection):
    rows = daemon.json("/counters", cpu=0, **selection)["counters"]
    return {row["event"]: row for row in rows}


def counted_for(daemon, seconds):
    def enough():
        rows = counters_of_cpu_0(daemon)
        return rows.get("cycles", {}).get("enabled_ns", 0) > seconds * 1e9 and rows

    return wait_for(enough, interval=0.5)


@pytest.fixture(scope="module", autouse=True)
def perf_sees_cgroups():
    """perf_event needs no enabling, but the kernel notices that only when some controller is enabled."""
    Path("/sys/fs/cgroup/cgroup.subtree_control").write_text("+pids")


@pytest.fixture
def busy(container):
    box = container("busy.service", namespaces=())
    box.spawn("taskset", "-c", "0", *SPIN)
    return box


def test_defaults_count_what_there_is_and_leave_room(start_daemon, busy):
    daemon = start_daemon()
    lines = sh(
        "perf", "stat", "-a", "-x,", "--log-fd=1", "-e", ",".join(CYCLES[:3]), "sleep", "1"
    ).splitlines()
    assert [line.split(",")[4] for line in lines] == ["100.00"] * 3

    rows = counted_for(daemon, 2)
    assert rows["cycles"]["running_ns"] == rows["cycles"]["enabled_ns"]
    assert rows["cycles"]["value"] == rows["cycles"]["raw"] > 0

    unsupported = {entry["event"]: entry["reason"] for entry in daemon.json("/counters")["unsupported"]}
    assert "The kernel refuses cache-misses" in unsupported["cache-misses"]
    assert not unsupported.keys() & rows.keys()

    # The emulator's cycles are nanoseconds.
    def estimate_agrees():
        (row,) = daemon.json("/counters", event="cycles", cgroup=busy.cgroup)["counters"]
        assert row["estimated"] and row["value"] == pytest.approx(busy.cpu_seconds() * 1e9, rel=0.5)
        return True

    wait_for(estimate_agrees)


def test_a_crowded_pmu_is_scaled_and_keeps_groups_together(start_daemon, busy):
    daemon = start_daemon(f"[counters]\nestimates = no\nevents = {CYCLES[0]}+{' '.join(CYCLES[1:])}\n")
    rows = counted_for(daemon, 3)

    for name in ("cycles", *CYCLES):
        row = rows[name]
        assert 0.2 < row["running_ns"] / row["enabled_ns"] < 0.9
        assert row["raw"] < 0.9 * row["value"]
        assert row["value"] == pytest.approx(row["enabled_ns"], rel=0.1)
    assert rows[CYCLES[0]]["running_ns"] == rows[CYCLES[1]]["running_ns"] != rows[CYCLES[2]]["running_ns"]
    assert "is scaled up" in daemon.perfctl("counters").stdout


def test_cycles_are_sampled_and_weighted_by_their_period(start_daemon, busy):
    daemon = start_daemon("[counters]\nestimates = no\n[events]\nsample = cycles\n", frequency=9)
    stacks = daemon.wait_for_stacks(2e9, SPIN_FRAME, event="cycles", cgroup=busy.cgroup)
    assert count(stacks, SPIN_FRAME) > 0.9 * count(stacks)

    # Samples that wait for their names come late.
    def adds_up():
        reply = daemon.samples(event="cycles", by="cpu", cpu=0)
        assert reply["groups"][0]["value"] == pytest.approx(reply["covered_seconds"] * 1e9, rel=0.1), reply[
            "lost"
        ]
        return True

    wait_for(adds_up, interval=0.5)


def test_a_sampled_event_that_finds_no_counter_says_so(start_daemon):
    daemon = start_daemon(
        f"[counters]\nhardware = no\n[events]\nsample = {' '.join(CYCLES[:8])}\n", frequency=9
    )
    features = daemon.status()["features"]
    assert not features[f"sample:{CYCLES[0]}"].get("reason")
    assert "no counter left" in features[f"sample:{CYCLES[7]}"]["reason"]


def test_off_cpu_time(start_daemon, container, workload):
    box = container("sleepy.service", namespaces=())
    daemon = start_daemon(f"[events]\noff_cpu_cgroups = {box.cgroup}\n", frequency=9)
    wait_for(lambda: daemon.status()["features"].get("off_cpu"))
    assert daemon.status()["off_cpu"]["cgroups"] == 1, daemon.log

    box.spawn(workload("events/exercise"), "sleeps", "20", "10000", stdin=subprocess.PIPE)
    stacks = daemon.wait_for_stacks(1, "main", "getchar", event="off-cpu", cgroup=box.cgroup)
    assert count(stacks, "main", "often", "usleep") > 0.55e9
    assert count(stacks, "main", "seldom", "usleep") > 0.17e9


def test_off_cpu_time_leaves_a_contended_address_space_running(start_daemon, container):
    """A page fault in the scheduler's hook would wait for the address space's lock, and hang the machine."""
    box = container("sleepy.service", namespaces=())
    daemon = start_daemon(f"[events]\noff_cpu_cgroups = {box.cgroup}\n", frequency=9)
    wait_for(lambda: daemon.status()["off_cpu"]["cgroups"] == 1)

    def map_and_unmap(_):
        mmap.mmap(-1, 4 << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(map_and_unmap, range(100)))
    assert daemon.healthy()
