"""For guests only: the installed service and the container engines, which belong to the whole machine."""

import contextlib
import functools
import json
import re
import subprocess
import tarfile
from pathlib import Path

from .daemon import Client
from .processes import PATIENCE, wait_for

# Debian's dash is stripped and has no frame pointers, so these frames show both unwinding and naming.
SPIN = ["/bin/dash", "-c", "while :; do :; done"]
SPIN_FRAME = "__libc_start_main"


def sh(*command, check=True, **options):
    """Runs a command and gives its output."""
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, timeout=120 * PATIENCE, **options)
    assert not check or result.returncode == 0, f"{words}: {result.stdout}{result.stderr}"
    return result.stdout.strip()


class Service(Client):
    """perfd.service, as it is shipped."""

    def property(self, name):
        return sh("systemctl", "show", "--value", "--property", name, "perfd.service")

    def journal(self):
        sh("journalctl", "--sync")
        return sh("journalctl", "--output=cat", f"_SYSTEMD_INVOCATION_ID={self.property('InvocationID')}")


@contextlib.contextmanager
def running_service(config=None, drop_in=None):
    files = {"/etc/perfd/perfd.conf": config, "/etc/systemd/system/perfd.service.d/test.conf": drop_in}
    for path, text in files.items():
        if text is not None:
            Path(path).parent.mkdir(exist_ok=True)
            Path(path).write_text(text)
    service = Service()
    try:
        if drop_in:
            sh("systemctl", "daemon-reload")
        sh("systemctl", "start", "perfd")
        yield service
        assert service.property("NRestarts") == "0"
        sh("systemctl", "stop", "perfd")
        assert service.property("Result") == "success"
    finally:
        sh("systemctl", "stop", "perfd.socket", "perfd.service")
        sh("systemctl", "reset-failed")
        print(sh("journalctl", "--output=cat", "--lines=20", "--unit=perfd.service"))
        for path in files:
            Path(path).unlink(missing_ok=True)
        if drop_in:
            sh("systemctl", "daemon-reload")


def write_root_archive(archive, *programs):
    """A root file system with these programs and their libraries, each at its path on this machine."""
    libraries = re.findall(r"(/\S+) \(0x", sh("ldd", *programs))
    with tarfile.open(archive, "w", dereference=True) as tar:
        for path in sorted({*map(str, programs), *libraries, "/etc/passwd", "/etc/group"}):
            tar.add(path)
    return archive


@functools.cache
def spin_archive():
    return write_root_archive(Path("/var/tmp/spin.tar"), SPIN[0])


class Engine:
    """Docker or Podman, with an image that holds SPIN. prefix is a command to run the engine's under."""

    IMAGE = "localhost/spin:1"

    def __init__(self, program, prefix=()):
        self.command = [*prefix, program]
        if program == "docker":
            Path("/etc/docker/daemon.json").write_text(json.dumps({"bridge": "none", "iptables": False}))
            sh("systemctl", "start", "docker")
        self.image_id = self("import", spin_archive(), self.IMAGE).splitlines()[-1]

    def __call__(self, *arguments, **options):
        return sh(*self.command, *arguments, cwd="/", **options)

    @contextlib.contextmanager
    def running(self, *arguments):
        """Gives the container's id."""
        container_id = self("run", "--detach", *arguments)
        try:
            yield container_id
        finally:
            self("kill", container_id, check=False)
            print(subprocess.getoutput(" ".join([*self.command, "logs", container_id])))
            self("rm", "--force", container_id, check=False)

    def spinning(self, name, *options):
        return self.running("--name", name, "--network=none", *options, self.IMAGE, *SPIN)

    def pid(self, container):
        return int(self("inspect", "--format={{.State.Pid}}", container))


def cgroup_labels(client, **selection):
    """The labels of the selection's busiest cgroup, once it has samples."""
    groups = wait_for(lambda: client.samples(by="cgroup", **selection)["groups"], f"samples of {selection}")
    return groups[0]["labels"]


def cgroup_of(pid):
    """On cgroup v2."""
    return re.search(r"^0::(.*)", Path(f"/proc/{pid}/cgroup").read_text(), re.MULTILINE)[1]
