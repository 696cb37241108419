"""perfd itself in a container, with the flags that the docs give and with the DaemonSet's settings."""

import contextlib
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from harness import SOURCE, Client, wait_for
from harness.machine import SPIN, SPIN_FRAME, cgroup_labels, cgroup_of, sh, write_root_archive

IMAGE = "localhost/perfd"


def documented_flags():
    text = (SOURCE / "docs/containers.md").read_text().replace("\\\n", "")
    return shlex.split(re.search(r"^docker run --detach (.*) perfd$", text, re.MULTILINE)[1])


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    programs = [shutil.which("perfd"), *Path("/usr/local/libexec/perfd").iterdir()]
    return write_root_archive(tmp_path_factory.mktemp("image") / "perfd.tar", *programs)


@pytest.fixture(scope="module")
def engines(archive, docker, podman):
    for engine in (docker, podman):
        engine("import", archive, IMAGE)
    return {"docker": docker, "podman": podman}


@contextlib.contextmanager
def perfd_in(engine, flags, *arguments):
    Path("/run/perfd").mkdir(exist_ok=True)
    Path("/var/lib/perfd").mkdir(exist_ok=True)
    with engine.running(*flags, IMAGE, "/usr/local/bin/perfd", *arguments) as container_id:
        client = Client()
        wait_for(client.healthy)
        yield client
        engine("stop", "--time=60", container_id)
        assert engine("inspect", "--format={{.State.ExitCode}}", container_id) == "0"
    shutil.rmtree("/var/lib/perfd")


def assert_sees_the_host(client, engine, spawn):
    with engine.spinning("neighbour"):
        pid = engine.pid("neighbour")
        client.wait_for_stacks(5, SPIN_FRAME, container="neighbour", pid=pid)
        assert cgroup_labels(client, pid=pid, comm="dash")["cgroup"] == cgroup_of(pid)
    reader = spawn("dd", "if=/dev/urandom", "of=/dev/null", "bs=64k")
    stacks = client.wait_for_stacks(5, "vfs_read_[k]", pid=reader.pid)
    assert any(stack.has(SPIN_FRAME) and not stack.truncated for stack in stacks)


@pytest.mark.parametrize("program", ["docker", "podman"])
def test_documented_flags(engines, program, spawn):
    with perfd_in(engines[program], documented_flags()) as client:
        assert_sees_the_host(client, engines[program], spawn)
        assert not client.samples(tcp=True)["restricted"]


@pytest.mark.parametrize(
    "missing, cause",
    [
        ("--pid=host", "--pid=host"),
        ("--cgroupns=host", "--cgroupns=host"),
        ("--cap-add=SYS_PTRACE", "CAP_SYS_PTRACE"),
        ("--cap-add=SYSLOG", "CAP_SYSLOG"),
    ],
)
def test_says_what_is_missing(engines, missing, cause, spawn):
    flags = documented_flags()
    flags.remove(missing)
    spawn(SPIN)
    with perfd_in(engines["podman"], flags) as client:
        # Without these flags perfd cannot tell who is calling from the host.
        headers = {"Authorization": f"Bearer {Path('/var/lib/perfd/token').read_text().strip()}"}
        wait_for(lambda: cause in client.get("/status", headers=headers).text, f"/status to name {cause}")


def test_daemonset_settings(engines, spawn, tmp_path):
    _, daemonset = yaml.safe_load_all((SOURCE / "config/kubernetes/daemonset.yaml").read_text())
    pod = daemonset["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert pod["hostPID"] and pod["hostNetwork"] and container["securityContext"]["privileged"]
    flags = ["--pid=host", "--network=host", "--privileged", "--cgroupns=host", "--read-only"]
    flags += [f"--env={variable['name']}={variable['value']}" for variable in container["env"]]
    sources = {volume["name"]: volume.get("hostPath", {}).get("path") for volume in pod["volumes"]}
    for mount in container["volumeMounts"]:
        (tmp_path / mount["name"]).mkdir()
        source = sources[mount["name"]] or tmp_path / mount["name"]
        flags.append(f"--volume={source}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}")
    token = "0123456789abcdef0123"
    (tmp_path / "token/token").write_text(token)

    # The kubelet and Prometheus call the node's address, not loopback.
    sh("ip", "address", "replace", "192.0.2.1/32", "dev", "lo")
    url = f"http://192.0.2.1:{container['ports'][0]['containerPort']}"
    with perfd_in(engines["docker"], flags, *container["args"]) as client:
        assert_sees_the_host(client, engines["docker"], spawn)
        sh("curl", "--fail", url + container["livenessProbe"]["httpGet"]["path"])
        assert "neighbour" in sh("curl", "--fail", "--oauth2-bearer", token, f"{url}/samples?from=-10m")
        assert any(Path("/var/lib/perfd").iterdir())
