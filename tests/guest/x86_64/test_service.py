"""The shipped units."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import SOURCE, User, children_of, count, wait_for
from harness.machine import SPIN, SPIN_FRAME, Service, running_service, sh

CAPABILITY_BITS = {"DAC_READ_SEARCH": 2, "SYS_PTRACE": 19, "SYSLOG": 34, "PERFMON": 38, "BPF": 39}
CAPABILITY_BITS["CHECKPOINT_RESTORE"] = 40
STRANGER = User(4321, 4321)


def status_field(pid, name):
    return re.search(rf"^{name}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)[1]


def assert_profiles_a_stranger(service, spawn, public_tmp):
    """Another user's private program, deleted while it runs, needs every capability for reading."""
    program = public_tmp / "private"
    program.write_bytes(Path("/usr/bin/xz").read_bytes())
    program.chmod(0o500)
    os.chown(program, *STRANGER[:2])
    with open("/dev/urandom") as noise:
        xz = spawn(program, "-0", user=STRANGER, stdin=noise, stdout=subprocess.DEVNULL)
    program.unlink()

    stacks = service.wait_for_stacks(50, "lzma_code", pid=xz.pid)
    working = [stack for stack in stacks if stack.has("lzma_code")]
    assert all(stack.has(SPIN_FRAME) and not stack.truncated for stack in working)
    service.wait_for_stacks(1, "vfs_read_[k]", pid=xz.pid)
    xz.kill()


def test_start_and_curl(spawn, public_tmp):
    with running_service() as service:
        assert_profiles_a_stranger(service, spawn, public_tmp)

        sh("systemd-run", "--unit=spin", *SPIN)
        try:
            service.wait_for_stacks(20, SPIN_FRAME, unit="spin.service")
        finally:
            sh("systemctl", "stop", "spin")
        reply = json.loads(sh("curl", "--fail", "--silent", "localhost:9100/samples"))
        [group] = [group for group in reply["groups"] if group["labels"].get("unit") == "spin.service"]
        assert not reply["restricted"] and group["functions"]
        assert group["processes"][0]["comm"] == "dash"

        # A feature that the sandbox had broken would have logged a warning.
        invocation = f"_SYSTEMD_INVOCATION_ID={service.property('InvocationID')}"
        assert sh("journalctl", "--quiet", "--priority=warning", invocation) == ""

        helpers = children_of(int(service.property("MainPID")))
        workers = [pid for pid in helpers if status_field(pid, "Name") == "perfd-worker"]
        assert workers and all(int(status_field(pid, "CapPrm"), 16) == 0 for pid in workers)


def test_group_may_read():
    gid = int(sh("getent", "group", "perfd").split(":")[2])
    with running_service() as service:
        for tcp in (False, True):
            assert service.samples(tcp=tcp, user=STRANGER)["restricted"]
            assert not service.samples(tcp=tcp, user=STRANGER._replace(groups=(gid,)))["restricted"]


def test_units_are_valid_and_tight():
    assert subprocess.getoutput("systemd-analyze verify --man=no perfd.service perfd.socket") == ""
    sh("systemd-analyze", "security", "--threshold=35", "perfd.service")


def test_without_sys_admin(spawn, public_tmp):
    sh("sysctl", "kernel.perf_event_paranoid=2")
    try:
        with running_service(drop_in=(SOURCE / "systemd/without-sys-admin.conf").read_text()) as service:
            held = int(status_field(service.property("MainPID"), "CapEff"), 16)
            assert held == sum(1 << bit for bit in CAPABILITY_BITS.values())
            assert_profiles_a_stranger(service, spawn, public_tmp)
    finally:
        sh("sysctl", "kernel.perf_event_paranoid=3")


def test_reload(spawn):
    def regions():
        return [group["labels"].get("region") for group in service.samples(by="region")["groups"]]

    spawn(SPIN)
    with running_service("[labels]\nregion = north\n") as service:
        pid = service.property("MainPID")
        Path("/etc/perfd/perfd.conf").write_text("[labels]\nregion = south\n")
        sh("systemctl", "reload", "perfd")
        wait_for(lambda: "south" in regions())

        Path("/etc/perfd/perfd.conf").write_text("[labels]\nregion = west\n[sampling]\nfrequency = often\n")
        assert subprocess.run(["systemctl", "reload", "perfd"]).returncode != 0
        assert "perfd.conf:4" in service.journal()
        assert service.property("MainPID") == pid
        assert "west" not in regions()


def test_default_port_taken(spawn):
    with socket.create_server(("127.0.0.1", 9100)), running_service() as service:
        service.wait_for_stacks(5, SPIN_FRAME, pid=spawn(SPIN).pid)
        assert "node_exporter" in service.journal()
        assert "9100" in service.property("StatusText")


def test_socket_starts_the_service():
    sh("systemctl", "start", "perfd.socket")
    try:
        assert Service().property("ActiveState") == "inactive"
        wait_for(Service().healthy)
    finally:
        sh("systemctl", "stop", "perfd.socket", "perfd.service")


def test_watchdog_replaces_a_stuck_daemon():
    drop_in = "[Service]\nWatchdogSec=6s\nWatchdogSignal=SIGKILL\nRestartSec=0\n"
    with running_service(drop_in=drop_in) as service:
        pid = service.property("MainPID")
        time.sleep(8)
        assert service.property("MainPID") == pid

        os.kill(int(pid), signal.SIGSTOP)
        wait_for(lambda: service.property("NRestarts") == "1")
        wait_for(service.healthy)
        sh("systemctl", "reset-failed", "perfd")  # Clears the count of restarts.


@pytest.mark.parametrize("bpf", ["yes", "no"])
def test_cpu_comes_back(spawn, bpf):
    online = Path("/sys/devices/system/cpu/cpu1/online")
    with running_service(f"[sampling]\nbpf = {bpf}\n") as service:
        online.write_text("0")
        try:
            service.wait_for_stacks(5, SPIN_FRAME, pid=spawn(SPIN).pid, cpu=0)
        finally:
            online.write_text("1")
        pinned = spawn("taskset", "--cpu-list", "1", *SPIN)
        assert count(service.wait_for_stacks(20, SPIN_FRAME, pid=pinned.pid, cpu=1)) >= 20
