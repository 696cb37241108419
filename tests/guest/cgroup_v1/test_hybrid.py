"""systemd makes no v1 cgroups for the perf_event controller, so the kernel reports every unit as /."""

import re
from pathlib import Path

import pytest
from harness import identity
from harness.machine import SPIN, SPIN_FRAME, cgroup_labels, running_service, sh


@pytest.fixture(scope="module", params=["yes", "no"])
def service(request):
    assert re.search(r"^\d+:perf_event:/$", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
    with running_service(f"[sampling]\nbpf = {request.param}\n") as running:
        yield running


def test_units(service):
    pids = {}
    try:
        for unit in ("one.service", "two.service"):
            sh("systemd-run", "--unit", unit, *SPIN)
            pids[unit] = sh("systemctl", "show", "--value", "--property=MainPID", unit)
        for unit, pid in pids.items():
            service.wait_for_stacks(20, SPIN_FRAME, unit=unit, pid=pid)
            [group] = service.samples(pid=pid, comm="dash")["groups"]
            assert group["labels"]["cgroup"] == f"/system.slice/{unit}"
            assert group["ids"]["cgroup"] == identity(f"/sys/fs/cgroup/unified/system.slice/{unit}")
    finally:
        sh("systemctl", "stop", *pids)


@pytest.mark.parametrize("program", ["docker", "podman"])
def test_containers(service, request, program):
    engine = request.getfixturevalue(program)
    with engine.spinning("shop-db") as container_id:
        service.wait_for_stacks(10, SPIN_FRAME, container_id=container_id)
        assert cgroup_labels(service, container_id=container_id)["container"] == "shop-db"
