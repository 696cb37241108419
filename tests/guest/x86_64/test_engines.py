"""Real containers of each runtime that Debian has, under the shipped unit."""

import json
import tarfile
from pathlib import Path

import pytest
from harness import identity, wait_for
from harness.machine import (
    SPIN,
    SPIN_FRAME,
    Engine,
    cgroup_labels,
    cgroup_of,
    running_service,
    sh,
    spin_archive,
)


@pytest.fixture(scope="module")
def service():
    with running_service() as running:
        yield running


@pytest.fixture
def root(public_tmp):
    with tarfile.open(spin_archive()) as archive:
        archive.extractall(public_tmp)
    for name in ("usr", "proc", "sys", "dev"):
        (public_tmp / name).mkdir(exist_ok=True)
    (public_tmp / "etc/os-release").touch()
    return public_tmp


def assert_named(service, name, **expected):
    service.wait_for_stacks(5, SPIN_FRAME, container=name, comm="dash")
    labels = cgroup_labels(service, container=name, comm="dash")
    assert {key: labels.get(key) for key in expected} == expected
    return labels


@pytest.mark.parametrize("program", ["docker", "podman"])
def test_container_keeps_its_name(service, request, program):
    engine, name = request.getfixturevalue(program), f"shop-{program}"
    with engine.spinning(name, "--rm") as container_id:
        cgroup = cgroup_of(engine.pid(name))
        expected = dict(container_id=container_id, image=engine.IMAGE, image_id=engine.image_id)
        assert_named(service, name, service_name=name, cgroup=cgroup, **expected)
        [group] = service.samples(container=name, comm="dash")["groups"]
        assert group["ids"]["cgroup"] == identity(f"/sys/fs/cgroup{cgroup}")
    assert_named(service, name, **expected)


def test_compose_service(service, docker):
    labels = ["--label=com.docker.compose.service=web", "--label=com.docker.compose.oneoff=False"]
    with docker.spinning("shop-web-1", *labels):
        assert_named(service, "shop-web-1", service_name="web")


def test_podman_inside_a_unit(service, podman):
    command = [
        "podman",
        "run",
        "--rm",
        "--name=split",
        "--cgroups=split",
        "--network=none",
        podman.IMAGE,
        *SPIN,
    ]
    sh("systemd-run", "--unit=split", "--property=Delegate=yes", *command)
    try:
        assert_named(service, "split", unit="split.service", image=podman.IMAGE)
    finally:
        podman("rm", "--force", "--time=0", "split")


def test_rootless_podman_is_marked_with_its_owner(service):
    sh("useradd", "--create-home", "--uid=1500", "tenant")
    sh("systemctl", "start", "user@1500.service")
    session = ["XDG_RUNTIME_DIR=/run/user/1500", "HOME=/home/tenant"]
    prefix = ["setpriv", "--reuid=1500", "--regid=1500", "--clear-groups", "env", *session]
    try:
        engine = Engine("podman", prefix)
        with engine.spinning("shop-docker") as container_id:
            assert_named(
                service, "shop-docker@1500", container_id=f"{container_id}@1500", image=engine.IMAGE
            )
    finally:
        sh("systemctl", "stop", "user@1500.service")


def test_containerd(service, docker, root):
    sh("ctr", "run", "--detach", "--null-io", "--rootfs", root, "plain", *SPIN)
    try:
        assert_named(service, "plain", container_id="containerd:default/plain")
    finally:
        sh("ctr", "task", "rm", "--force", "plain")


def test_nspawn(service, root, spawn):
    nspawn = spawn("systemd-nspawn", "--quiet", "--console=pipe", "--machine=my-box", "-D", root, *SPIN)
    try:
        assert_named(service, "my-box", container_id="nspawn:my-box", service_name="my-box")
    finally:
        sh("machinectl", "kill", "--signal=KILL", "my-box")
        nspawn.wait()


def test_lxc(service, root, spawn, tmp_path):
    settings = f"lxc.rootfs.path = {root}\nlxc.net.0.type = empty\nlxc.apparmor.profile = unconfined\n"
    (tmp_path / "config").write_text(settings + "lxc.mount.auto = proc\n")
    lxc = spawn("lxc-start", "--foreground", "--name=tank", f"--rcfile={tmp_path}/config", "--", *SPIN)
    try:
        assert_named(service, "tank", container_id="lxc:tank", service_name="tank")
    finally:
        sh("lxc-stop", "--kill", "--name=tank", check=False)
        lxc.wait()


@pytest.mark.parametrize("program", ["docker", "podman"])
def test_unit_pins_no_mount(request, service, program):
    engine, name = request.getfixturevalue(program), f"mounted-{program}"
    with engine.spinning(name):
        merged = json.loads(engine("inspect", name))[0]["GraphDriver"]["Data"]["MergedDir"]
        assert merged in Path("/proc/1/mountinfo").read_text()
        # The namespace is a copy, made while the container is there.
        sh("systemctl", "restart", "perfd")
        assert_named(service, name, image=engine.IMAGE)
        engine("kill", name)
        wait_for(lambda: merged not in Path("/proc/1/mountinfo").read_text())
        assert merged not in Path(f"/proc/{service.property('MainPID')}/mountinfo").read_text()
