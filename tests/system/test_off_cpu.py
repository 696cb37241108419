"""Blocked time, against workloads that time their own sleeps."""

import os
import subprocess
import time

import pytest
from harness import count, wait_for

SECOND = 10**9
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


@pytest.fixture
def chosen(start_daemon, container):
    """A daemon, and a container whose parent it has chosen."""
    box = container("sleepy.service")
    daemon = start_daemon(f"[events]\noff_cpu_cgroups = {os.path.dirname(box.cgroup)}\n")
    wait_for_cgroups(daemon, 1)
    return daemon, box


def wait_for_cgroups(daemon, n):
    def found():
        status = daemon.status()
        assert status["off_cpu"]["cgroups"] == n, status["features"].get("off_cpu")
        return True

    wait_for(found)


def stacks_at_end(daemon, box):
    """The workload ends by waiting for its input, which a sweep sees after all its sleeps."""
    return daemon.wait_for_stacks(1, "getchar", event="off-cpu", cgroup=box.cgroup)


def test_sleeps_of_3_to_1_are_reported_3_to_1(chosen, container, workload):
    daemon, box = chosen
    other = container("other.service")
    other.spawn(workload("events/exercise"), "sleeps", "1000", "10000")
    box.spawn(workload("events/exercise"), "sleeps", "30", "10000", **PIPES).stdout.readline()

    stacks_at_end(daemon, box)
    # On a busy machine a timer can be late, and a thread can be preempted for all of a sleep.
    stacks = daemon.wait_for_stacks(
        0.8 * SECOND, "main", "often", "usleep", event="off-cpu", cgroup=box.cgroup
    )
    assert count(stacks, "main", "often", "usleep") == pytest.approx(0.9 * SECOND, rel=0.15)
    assert count(stacks, "main", "seldom", "usleep") == pytest.approx(0.3 * SECOND, rel=0.3)
    for stack in filter(lambda stack: stack.has("usleep"), stacks):
        assert stack.comm == "exercise" and stack.user[0] == "_start"
        assert any("nanosleep" in frame for frame in stack.kernel)
    assert daemon.samples(event="off-cpu", cgroup=other.cgroup)["samples"] == 0
    assert daemon.samples(event="off-cpu", cgroup=box.cgroup)["groups"][0]["unit"] == "nanoseconds"


def test_a_flood_is_thinned_without_bias(chosen, workload):
    daemon, box = chosen
    start = time.monotonic()
    sleepers = [box.spawn(workload("events/exercise"), "sleeps", "500", "1000", **PIPES) for _ in range(20)]
    for sleeper in sleepers:
        sleeper.stdout.readline()

    stacks = stacks_at_end(daemon, box)
    often, seldom = count(stacks, "often"), count(stacks, "seldom")
    n_samples = daemon.samples(event="off-cpu", cgroup=box.cgroup)["samples"]
    assert n_samples < 1500 + 1000 * (time.monotonic() - start)
    assert often + seldom == pytest.approx(20 * 500 * 4.2e6, rel=0.25)
    assert often / (often + seldom) == pytest.approx(0.74, abs=0.1)
    assert not any(stack.truncated for stack in stacks if stack.comm == "exercise")


def test_deep_stacks_and_threads_are_complete(chosen):
    daemon, box = chosen
    descend = "f() { if (($1)); then f $(($1 - 1)); else read -t 0.05; read; fi; }; f 100"
    box.spawn("bash", "-c", descend, **PIPES)
    threaded = "import threading, time; threading.Thread(target=time.sleep, args=[600]).start()"
    box.spawn("/usr/bin/python3", "-c", threaded)

    selection = {"event": "off-cpu", "cgroup": box.cgroup}
    stacks = daemon.wait_for_stacks(SECOND / 2, "read_builtin", comm="bash", **selection)
    deep = [stack for stack in stacks if stack.has("read_builtin")]
    assert len(deep) >= 2 and all(len(stack.user) > 500 and stack.user[0] == "_start" for stack in deep)
    stacks = daemon.wait_for_stacks(SECOND / 10, "clock_nanosleep", comm="python3", **selection)
    assert not any(stack.truncated for stack in stacks if stack.has("clock_nanosleep"))


def test_a_sweep_brings_no_file_into_memory(chosen, workload, tmp_path):
    daemon, box = chosen
    process = box.spawn(workload("events/pointing"), tmp_path / "file", **PIPES)
    daemon.wait_for_stacks(1.5 * SECOND, "point", event="off-cpu", cgroup=box.cgroup)
    assert process.communicate()[0] == b"0\n"


def test_a_wait_for_the_cpu_is_not_blocked_time(chosen, workload):
    daemon, box = chosen
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
    for _ in range(2):
        box.spawn(*pinned, workload("events/exercise"), "calls", "10000000000")
    sleeper = box.spawn(
        *pinned, "chrt", "--batch", "0", workload("events/exercise"), "sleeps", "50", "200", **PIPES
    )
    elapsed = sum(map(int, sleeper.stdout.readline().split()))

    stacks = stacks_at_end(daemon, box)
    assert count(stacks, "usleep") < 0.6 * elapsed
    assert count(stacks, "target") == 0


def test_a_thread_that_never_wakes_is_seen_and_cgroups_are_followed(start_daemon, container, workload):
    top = container(namespaces=())
    first = container(cgroup=f"{top.cgroup}/db-1", namespaces=())
    first.spawn(workload("events/exercise"), "sleeps", "0", **PIPES).stdout.readline()
    start = time.monotonic()
    daemon = start_daemon(f"[events]\noff_cpu_cgroups = {top.cgroup}/db-*\n")
    second = container(cgroup=f"{top.cgroup}/db-2", namespaces=())
    second.spawn(workload("events/exercise"), "sleeps", "0", **PIPES)

    for box in (first, second):
        stacks = daemon.wait_for_stacks(1.5 * SECOND, "main", "getchar", event="off-cpu", cgroup=box.cgroup)
        assert count(stacks) < (time.monotonic() - start) * SECOND
        assert not any(stack.truncated for stack in stacks if stack.comm == "exercise")

    second.close()
    wait_for_cgroups(daemon, 1)
    daemon.reload(f"[sampling]\nbpf = no\n[events]\noff_cpu_cgroups = {top.cgroup}\n")
    wait_for_cgroups(daemon, 0)
    assert "bpf is off" in daemon.status()["features"]["off_cpu"]["reason"]


def test_a_cgroup_has_no_blocked_time_while_it_is_not_chosen(chosen, container, workload):
    daemon, box = chosen
    chosen_config = daemon.config_path.read_text()
    box.spawn(workload("events/exercise"), "sleeps", "0", **PIPES)
    stacks_at_end(daemon, box)

    daemon.reload(f"[events]\noff_cpu_cgroups = {box.cgroup}/nothing\n")
    wait_for_cgroups(daemon, 0)
    time.sleep(5)
    since = int(time.time())
    daemon.reload(chosen_config)
    stacks = daemon.wait_for_stacks(1, "getchar", event="off-cpu", cgroup=box.cgroup, from_=since)
    assert count(stacks, "getchar") < (time.time() - since) * SECOND
