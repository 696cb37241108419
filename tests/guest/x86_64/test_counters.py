"""What needs the v2 cpu controller or CPU hotplug, from the service as it is shipped."""

import subprocess
from pathlib import Path

import pytest
from harness import Container, count, wait_for
from harness.machine import SPIN, running_service

POD = "/kubepods/pod0f3c1a52-7b1d-4c8e-9a34-5d6e7f801234"
CONTAINER_ID = "ab" * 32
CONFIG = """
[counters]
cgroups = /exact
[events]
sample = page-faults
off_cpu_cgroups = /exact
"""


@pytest.fixture(scope="module")
def service():
    with running_service(CONFIG) as running:
        yield running


def limit(box, quota_us):
    for parent in reversed(box.directory.parents[: box.cgroup.count("/")]):
        (parent / "cgroup.subtree_control").write_text("+cpu")
    (box.directory / "cpu.max").write_text(f"{quota_us} 100000")


def test_limits_and_throttling_with_a_pods_included(service):
    with Container(cgroup="/limited", namespaces=()) as alone, Container(cgroup=POD, namespaces=()) as pod:
        with Container(cgroup=f"{POD}/{CONTAINER_ID}", namespaces=()) as member:
            limit(alone, 20000)
            limit(pod, 25000)
            limit(member, 150000)
            for box in (alone, member):
                box.spawn(*SPIN)
            wait_for(lambda: pod.cpu_stat()["throttled_usec"] > 6e6)
            alone.stop()
            member.stop()
            # Only when the host holds the guest up does it seem to overrun its own limit.
            assert member.cpu_stat()["throttled_usec"] < pod.cpu_stat()["throttled_usec"] / 4

            def agrees(limited, cores, tolerance, **selection):
                (group,) = service.samples(**selection)["groups"]
                throttled = limited.cpu_stat()["throttled_usec"] / 1e6
                assert group["limit_cores"] == cores
                assert group["throttled_seconds"] == pytest.approx(throttled, rel=tolerance)
                assert group["pressure_seconds"] > 0
                return True

            wait_for(lambda: agrees(alone, 0.2, 0.02, cgroup=alone.cgroup))
            wait_for(lambda: agrees(pod, 0.25, 0.02, by="container", container_id=CONTAINER_ID))


def test_all_of_it_goes_on_after_a_cpu_has_been_offline(service, workload):
    online = Path("/sys/devices/system/cpu/cpu1/online")
    with Container(cgroup="/exact", namespaces=()) as box:

        def is_followed():
            status = service.status()
            assert status["counters"]["exact_cgroups"] == status["off_cpu"]["cgroups"] == 1, status[
                "features"
            ]
            return True

        wait_for(is_followed)
        online.write_text("0")
        wait_for(lambda: service.status()["rings"]["cpus"] == 1)
        online.write_text("1")
        wait_for(lambda: service.status()["rings"]["cpus"] == 2)

        on_cpu_1 = ["taskset", "-c", "1", workload("events/exercise")]
        box.run(*on_cpu_1, "faults", "2500", input=b"")
        box.spawn(*on_cpu_1, "sleeps", "20", "10000", stdin=subprocess.PIPE)

        service.wait_for_stacks(7000, "fault", event="page-faults", cgroup=box.cgroup, cpu=1)
        stacks = service.wait_for_stacks(1, "getchar", event="off-cpu", cgroup=box.cgroup)
        assert count(stacks, "main", "often", "usleep") > 0.55e9
        assert service.status()["off_cpu"]["lost"] == 0
        (row,) = service.json("/counters", event="minor-faults", cgroup=box.cgroup)["counters"]
        assert not row["estimated"] and 10_000 <= row["raw"] < 11_500
