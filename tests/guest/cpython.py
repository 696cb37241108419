"""The check of Python's frames that each guest's kernel and CPU must pass."""

import subprocess

from harness import SOURCE

SCENES = SOURCE / "tests/workloads/runtimes/python/scenes.py"


def assert_names_python(daemon, spawn):
    process = spawn("/usr/bin/python3", SCENES, "in_thread", stdout=subprocess.PIPE, encoding="utf-8")
    expected = tuple(process.stdout.readline().split())
    stacks = daemon.wait_for_stacks(20, "spin", "burn", pid=process.pid)
    assert not any(stack.truncated for stack in stacks if stack.has("spin"))
    daemon.wait_for_stacks(20, *expected, pid=process.pid, lines="true")
