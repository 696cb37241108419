"""Events other than the CPU timer, sampled with stacks."""

import subprocess

import pytest
from harness import count, wait_for

CONFIG = "[events]\nsample = faults\n"


def faults_in_target(daemon, box, at_least):
    return daemon.wait_for_stacks(at_least, "fault", event="page-faults", cgroup=box.cgroup)


def test_a_flood_is_thinned_and_keeps_its_weight(start_daemon, container, workload):
    daemon = start_daemon(CONFIG)
    box = container("faulty.service", namespaces=())
    box.spawn(workload("events/exercise"), "faults", "250000", stdin=subprocess.PIPE)

    # Every process of the machine faults, and a hit may be credited to the sample next to it.
    stacks = faults_in_target(daemon, box, 800_000)
    reply = daemon.samples(event="page-faults", cgroup=box.cgroup)
    (group,) = reply["groups"]
    assert group["unit"] == "count" and group["value"] < 1_200_000
    assert reply["samples"] < 20_000
    assert count(stacks, "main", "often", "fault") / count(stacks, "fault") == pytest.approx(0.75, abs=0.15)
    assert not any(stack.truncated for stack in stacks if stack.has("fault"))
    assert daemon.status()["lost"]["ring_full"] == 0


def test_events_come_and_go_with_the_config(start_daemon):
    daemon = start_daemon("[events]\nsample = no-such\n")
    assert "not an event of this machine" in daemon.status()["features"]["sample:no-such"]["reason"]

    daemon.reload("[events]\nsample = cs\n")
    wait_for(lambda: daemon.request("/samples", event="context-switches").json().get("samples"))
    assert "sample:no-such" not in daemon.status()["features"]
