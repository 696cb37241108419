"""Starting processes, waiting for what they do, and ending them."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

# Emulated guests set this to stretch every deadline.
PATIENCE = float(os.environ.get("PERFD_PATIENCE", "1"))


class User(NamedTuple):
    uid: int
    gid: int
    groups: tuple = ()

    def popen_arguments(self):
        return {"user": self.uid, "group": self.gid, "extra_groups": list(self.groups)}


NOBODY = User(65534, 65534)


def wait_for(probe, what=None, timeout=60, interval=0.05):
    """Calls probe until it returns something true, and returns that.

    A failed assertion in probe means "not yet", and is raised when the time is up.
    """
    deadline = time.monotonic() + timeout * PATIENCE
    while True:
        overdue = time.monotonic() > deadline
        try:
            if value := probe():
                return value
        except AssertionError:
            if overdue:
                raise
        if overdue:
            raise TimeoutError(f"gave up waiting for {what or getattr(probe, '__name__', probe)}")
        time.sleep(interval * PATIENCE)
        interval = max(interval, min(interval * 1.3, 0.5))


def cpu_seconds(pid):
    """The user and system time of all of a process's threads."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def children_of(pid):
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            parent = stat.read_bytes().rpartition(b")")[2].split()[1]
        except (OSError, IndexError):
            continue
        if int(parent) == pid:
            children.append(int(stat.parent.name))
    return children


class Spawner:
    """Starts processes as subprocess.Popen does, and on close() kills each one's process group."""

    def __init__(self):
        self.processes = []

    def __call__(self, *command, user=None, **options):
        if len(command) == 1 and isinstance(command[0], (list, tuple)):
            command = command[0]
        options.setdefault("stdin", subprocess.DEVNULL)
        if user is not None:
            options.update(user.popen_arguments())
        process = subprocess.Popen([str(word) for word in command], start_new_session=True, **options)
        self.processes.append(process)
        return process

    def close(self):
        while self.processes:
            process = self.processes.pop()
            # Once a process has been reaped, its number may be someone else's.
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(BrokenPipeError), process:
                pass

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
