"""Every sample is accounted for, and goes to the container that used the CPU."""

import os
import signal
import subprocess
import time

import pytest
from harness import count, wait_for

MODES = {"bpf": "", "plain": "[sampling]\nbpf = no\n"}


def settled_group(daemon, box):
    """The container's one group, once the daemon has caught up with the present."""
    now = time.time()
    wait_for(
        lambda: daemon.samples(from_=f"{now + 1:.0f}")["covered_seconds"] > 0
        if time.time() > now + 2
        else False
    )
    wait_for(lambda: daemon.status()["samples"]["parked_bytes"] == 0, "no sample to be waiting")
    (group,) = daemon.samples(cgroup=box.cgroup, from_="-10m")["groups"]
    return group


@pytest.mark.parametrize("mode", MODES)
def test_cpu_time_is_three_to_one_and_matches_cpu_stat(start_daemon, container, workload, mode):
    daemon = start_daemon(MODES[mode], frequency=999)
    busy, light = container(), container()
    for process in [busy.spawn(workload("chain"), 6), light.spawn(workload("chain"), 2)]:
        assert process.wait() == 0

    seconds = [settled_group(daemon, box)["cpu_seconds"] for box in (busy, light)]
    assert seconds[0] == pytest.approx(busy.cpu_seconds(), rel=0.03)
    assert seconds[1] == pytest.approx(light.cpu_seconds(), rel=0.03)
    assert seconds[0] / seconds[1] == pytest.approx(3, rel=0.05)


def test_a_query_is_a_second_behind_at_most_on_a_calm_host(start_daemon):
    daemon = start_daemon()
    time.sleep(8)
    lags = []
    for _ in range(6):
        time.sleep(1.9)
        since = int(time.time()) - 5
        lags.append(time.time() - since - daemon.samples(from_=since, until=since + 10)["covered_seconds"])
    assert sorted(lags)[-2] < 1.2, lags


def test_idle_time_is_not_a_sample(daemon):
    wait_for(lambda: daemon.status()["samples"]["idle"] > 100 or daemon.samples()["samples"] > 2000)
    for stack in daemon.folded(comm="swapper"):
        assert {"__do_softirq", "handle_softirqs"} & set(stack.kernel)


def test_a_stopped_daemon_counts_what_it_lost(start_daemon, spawn, workload):
    seconds = int(os.environ.get("PERFD_STOPPED_SECONDS", 6))
    daemon = start_daemon(frequency=4000)
    for _ in range(os.cpu_count()):
        spawn(workload("chain"), seconds + 60)

    os.kill(daemon.pid, signal.SIGSTOP)
    time.sleep(seconds)
    os.kill(daemon.pid, signal.SIGCONT)

    def accounts_add_up():
        status = daemon.status()
        ticks = sum(status["samples"][name] for name in ("stored", "idle", "idle_throttled"))
        ticks += sum(status["lost"].values())
        reply = daemon.samples(from_="-10m")
        assert status["lost"]["ring_full"] > 0 and reply["lost"] == sum(status["lost"].values())
        assert ticks == pytest.approx(reply["covered_seconds"] * 4000 * os.cpu_count(), rel=0.1)
        return True

    wait_for(accounts_add_up)


def test_samples_inside_bpf_system_calls_are_kept(daemon, container, workload):
    box = container()
    box.run(workload("bpf-work"), 2, "look-up", input=b"\n", stdout=subprocess.DEVNULL)
    assert settled_group(daemon, box)["cpu_seconds"] == pytest.approx(box.cpu_seconds(), rel=0.1)


def test_work_on_the_sampling_period_is_not_missed(start_daemon):
    """The timer must drift past work whose period is the round one."""
    daemon = start_daemon(frequency=100)
    reply = wait_for(lambda: (reply := daemon.samples())["samples"] and reply)
    period = reply["cpu_seconds"] / reply["samples"]
    assert 0.01002 < period < 0.01005


def test_cgroups_can_be_included_and_excluded(start_daemon, container, workload):
    top = container(namespaces=())
    left_out = container(cgroup=f"{top.cgroup}/out")
    back_in = container(cgroup=f"{top.cgroup}/out/in")
    lookalike = container(cgroup=f"{top.cgroup}/outer")
    config = f"[sampling]\ninclude_cgroups = {top.cgroup} {back_in.cgroup}\n"
    config += f"exclude_cgroups = {left_out.cgroup}/\n"
    daemon = start_daemon(config, frequency=499)

    for box in (left_out, container(), top, back_in, lookalike):
        box.run(workload("chain"), 0.15)
    daemon.wait_for_stacks(20, "inner", cgroup=lookalike.cgroup)

    seen = {group["labels"]["cgroup"] for group in daemon.samples()["groups"]}
    assert seen == {top.cgroup, back_in.cgroup, lookalike.cgroup}
    assert daemon.status()["samples"]["excluded"] > 50

    daemon.reload(f"[sampling]\nexclude_cgroups = /\ninclude_cgroups = {left_out.cgroup[:-1]}?\n")
    wait_for(lambda: "Reloaded" in daemon.log)
    left_out.run(workload("chain"), 0.15)
    assert count(daemon.wait_for_stacks(20, "inner", match=f'{{cgroup="{left_out.cgroup}"}}')) < 120
