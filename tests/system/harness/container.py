"""Real containers, from a cgroup, unshare and an overlay mount."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from .processes import Spawner, children_of, wait_for

UNSHARE_FLAGS = {
    "cgroup": ["--cgroup"],
    "ipc": ["--ipc"],
    "mnt": ["--mount"],
    "net": ["--net"],
    "pid": ["--pid", "--fork", "--kill-child"],
    "user": ["--map-root-user"],
    "uts": ["--uts"],
}

JOIN_CGROUP = 'echo $$ > "$1/cgroup.procs" && shift && exec "$@"'

# /usr is the host's, under the container's own files. The rest of the root starts empty.
ENTER_ROOT = """
set -e
cd "$1"
shift
mount -t overlay overlay -o lowerdir=root/usr:/usr root/usr
mount -t overlay overlay -o lowerdir=lower,upperdir=root,workdir=work merged
mount --move root/usr merged/usr
mount --rbind /dev merged/dev
mount -t proc proc merged/proc
cd merged
pivot_root . mnt
umount --lazy /mnt
cd /
exec "$@"
"""


def cgroup2_mount():
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, target, kind, *_ = line.split()
        if kind == "cgroup2":
            return Path(target)
    raise FileNotFoundError("no cgroup2 file system is mounted")


def identity(path):
    """As the API writes it in `ids`."""
    status = os.stat(path)
    return {"dev": status.st_dev, "inode": status.st_ino}


def namespace_identity(pid, kind):
    return identity(f"/proc/{pid}/ns/{kind}")


class Container:
    """A cgroup of its own. Each process spawned in it gets new namespaces of the kinds named.

    name is a path below a slice with a unique name, so "x.service" is a unit and "docker-ID.scope" a Docker
    container. cgroup is instead a whole path, which must not exist.
    files maps paths in the container to bytes, text or a Path to copy, and asks for an overlay root: the
    host's /usr and /dev, those files, and nothing else. What the container writes appears under `root`.
    """

    def __init__(self, name="", namespaces=("cgroup", "mnt", "pid"), files=None, cgroup=None):
        self.cgroup = cgroup or f"/perfd_test_{secrets.token_hex(6)}" + (f".slice/{name}" if name else "")
        self.directory = cgroup2_mount() / self.cgroup.lstrip("/")
        self.made = [path for path in (self.directory, *self.directory.parents) if not path.exists()]
        self.directory.mkdir(parents=True)
        self.namespaces = set(namespaces)
        self.spawner = Spawner()
        self.scratch = self.root = None
        if files is not None:
            self.namespaces.add("mnt")
            self.make_root(files)

    def make_root(self, files):
        self.scratch = Path(tempfile.mkdtemp(prefix="perfd-root-"))
        self.root = self.scratch / "root"
        for name in ("work", "merged", "lower/dev", "lower/proc", "lower/mnt", "root/usr", "root/tmp"):
            (self.scratch / name).mkdir(parents=True)
        (self.root / "tmp").chmod(0o1777)
        for name in ("bin", "sbin", "lib", "lib32", "lib64"):
            (self.scratch / "lower" / name).symlink_to(f"usr/{name}")
        for path, content in files.items():
            self.add_file(path, content)

    def add_file(self, path, content):
        target = self.root / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copy(content, target)
        else:
            target.write_bytes(content.encode() if isinstance(content, str) else content)

    def command(self, *command):
        """The command line that runs command in the container."""
        words = ["sh", "-c", JOIN_CGROUP, "sh", self.directory]
        if self.namespaces:
            words += ["unshare", *(flag for kind in sorted(self.namespaces) for flag in UNSHARE_FLAGS[kind])]
        if self.scratch:
            words += ["sh", "-c", ENTER_ROOT, "sh", self.scratch]
        elif {"mnt", "pid"} <= self.namespaces:
            words += ["--mount-proc"]
        return [str(word) for word in (*words, *command)]

    def spawn(self, *command, **options):
        """A Popen. With a pid namespace its pid is that of unshare: see main_pid()."""
        return self.spawner(self.command(*command), **options)

    def run(self, *command, **options):
        """Runs command to its successful end."""
        return subprocess.run(self.command(*command), check=True, **options)

    def main_pid(self, process, comm):
        """The host's pid for a spawned command, once it runs under the name comm."""

        def find():
            if process.poll() is not None:
                raise RuntimeError(f"{comm} exited with status {process.returncode}")
            for pid in (process.pid, *children_of(process.pid)):
                with contextlib.suppress(OSError):
                    if Path(f"/proc/{pid}/comm").read_text() == f"{comm[:15]}\n":
                        return pid

        return wait_for(find, f"{comm} to start")

    def pids(self):
        return [
            int(pid) for procs in self.directory.rglob("cgroup.procs") for pid in procs.read_text().split()
        ]

    def cpu_stat(self):
        lines = (self.directory / "cpu.stat").read_text().splitlines()
        return {key: int(value) for key, value in map(str.split, lines)}

    def cpu_seconds(self):
        return self.cpu_stat()["usage_usec"] / 1e6

    def identity(self):
        return identity(self.directory)

    def stop(self):
        """Ends every process, and leaves the cgroup."""

        def empty():
            for pid in self.pids():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return "populated 0" in (self.directory / "cgroup.events").read_text()

        self.spawner.close()
        wait_for(empty, f"{self.cgroup} to be empty", interval=0.01)

    def close(self):
        if self.directory.exists():
            self.stop()
            for path, _, _ in os.walk(self.directory, topdown=False):
                os.rmdir(path)
        for parent in self.made[1:]:
            with contextlib.suppress(OSError):  # Another container may still be below it.
                parent.rmdir()
        if self.scratch:
            shutil.rmtree(self.scratch, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
