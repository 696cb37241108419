"""JIT code is named by its process's perf map or jitdump, and stacks go on through it."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from conda import conda_prefix, releases
from harness import NOBODY, SOURCE, count, wait_for

SOURCES = SOURCE / "tests/workloads/runtimes"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
NAMED = ("main", "jit outer", "jit inner", "spin")
UNNAMED = ("main", "[anon]", "[anon]", "spin")


class Jit:
    """The project's own JIT, as pid 1 of a container. `before` is a shell command."""

    def __init__(self, container, workload, kind, before="true"):
        self.box = container(files={"/jit": workload("runtimes/jit")})
        self.process = self.box.spawn("sh", "-c", f"{before} && exec /jit {kind}", **PIPES)
        pid, self.outer, self.inner = self.process.stdout.readline().split()
        self.map = Path(f"/proc/{self.box.main_pid(self.process, 'jit')}/root/tmp/perf-{pid}.map")

    def lines(self, outer="jit outer", inner="jit inner"):
        return f"{self.outer} 20 {outer}\n{self.inner} 20 {inner}\n"


@pytest.fixture
def jit(container, workload):
    return lambda *arguments: Jit(container, workload, *arguments)


def complete_share(stacks):
    return 1 - count(stacks, "[truncated]") / count(stacks)


def weight_through(stacks, *parts):
    """Of the complete stacks that have, in this order, a frame that holds each part."""

    def passes(stack):
        frames = iter(stack.frames)
        return not stack.truncated and all(any(part in frame for frame in frames) for part in parts)

    return count(list(filter(passes, stacks)))


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_latest_name_wins(shared_daemon, jit, kind):
    crowded_out = shared_daemon.n_crowded_out()
    running = jit(kind)
    shared_daemon.wait_for_stacks(50, *NAMED, cgroup=running.box.cgroup)
    running.process.stdin.write("successor\n")
    stacks = shared_daemon.wait_for_stacks(50, "jit outer", "successor", "spin", cgroup=running.box.cgroup)
    cut = [stack for stack in stacks if stack.has("spin") and stack.frames[0] != "_start"]
    assert count(cut) <= shared_daemon.n_crowded_out() - crowded_out, cut


def test_on_the_host(shared_daemon, spawn, workload):
    process = spawn(workload("runtimes/jit"), "map", **PIPES)
    try:
        shared_daemon.wait_for_stacks(50, *NAMED, pid=process.pid)
    finally:
        Path(f"/tmp/perf-{process.pid}.map").unlink()


def test_map_comes_late_and_is_rewritten(shared_daemon, jit):
    running = jit("none")
    shared_daemon.wait_for_stacks(20, *UNNAMED, cgroup=running.box.cgroup)
    running.map.write_text(running.lines())
    shared_daemon.wait_for_stacks(20, *NAMED, cgroup=running.box.cgroup)
    running.map.write_text(running.lines("new outer", "new inner"))
    shared_daemon.wait_for_stacks(20, "main", "new outer", "new inner", cgroup=running.box.cgroup)


def plant_symlink(planted, target):
    target.symlink_to(planted.name)


def plant_hard_link(planted, target):
    os.link(planted, target)


def plant_fifo(planted, target):
    os.mkfifo(target)


def plant_other_users(planted, target):
    os.chown(planted, NOBODY.uid, NOBODY.gid)
    planted.rename(target)


def plant_older(planted, target):
    os.utime(planted, (time.time() - 3600,) * 2)
    planted.rename(target)


@pytest.mark.parametrize(
    "plant", [plant_symlink, plant_hard_link, plant_fifo, plant_other_users, plant_older]
)
def test_map_that_is_not_the_process_s_own(start_daemon, jit, plant):
    running = jit("none")
    planted = running.map.with_name("planted")
    planted.write_text(running.lines("wrong", "wrong"))
    plant(planted, running.map)

    daemon = start_daemon(frequency=499)
    assert count(daemon.wait_for_stacks(100, *UNNAMED, cgroup=running.box.cgroup), "wrong") == 0

    running.map.unlink()
    running.map.write_text(running.lines())
    daemon.wait_for_stacks(1, *NAMED, cgroup=running.box.cgroup)


def wait_through(daemon, box, *parts):
    def enough():
        stacks = daemon.folded(cgroup=box.cgroup, plumbing="true")
        busiest = sorted(stacks, key=lambda stack: -stack.count)[:3]
        assert weight_through(stacks, *parts) >= 200, busiest
        return stacks

    return wait_for(enough, interval=0.2)


@pytest.mark.parametrize("flag, argument", [("--perf-basic-prof", "spin"), ("--perf-prof", "compile")])
def test_node(start_daemon, container, flag, argument):
    daemon = start_daemon("[sampling]\nbpf = no\n", frequency=499)  # With BPF, perfd needs no map.
    box = container(files={"/hot.js": SOURCES / "hot.js"})
    box.spawn("node", flag, "--no-turbo-inlining", "/hot.js", argument)
    stacks = wait_through(daemon, box, "_start", "outer /hot.js", "middle /hot.js", "inner /hot.js")
    assert complete_share(stacks) >= 0.95


@pytest.mark.parametrize("version", releases("3.12", "3.13")[1:])  # Debian's has no -X perf.
def test_python(shared_daemon, container, version):
    python = conda_prefix("python", version) / "bin/python"
    box = container()
    script = 'exec 3<"$1" && mount -t tmpfs tmpfs /tmp && exec "$0" -X perf /dev/fd/3'
    box.spawn("sh", "-c", script, python, SOURCES / "hot.py")
    stacks = wait_through(shared_daemon, box, "_start", "py::outer:", "py::middle:", "py::inner:")

    in_inner = [stack for stack in stacks if any("py::inner:" in frame for frame in stack.frames)]
    assert weight_through(stacks, "_start", "py::outer:", "py::middle:", "py::inner:") == count(in_inner)


def test_java(shared_daemon, container, tmp_path):
    subprocess.run(["javac", "-d", tmp_path, SOURCES / "Hot.java"], check=True)
    home = Path("/usr/bin/java").resolve().parents[1]
    settings = {str(path): path for path in Path("/etc").glob("java-*/**/*") if path.is_file()}
    box = container(files={"/Hot.class": tmp_path / "Hot.class", **settings})
    flags = ["-XX:+PreserveFramePointer", "-XX:-Inline", "-XX:-TieredCompilation", "-Xbatch"]
    process = box.spawn(home / "bin/java", *flags, "-cp", "/", "Hot", **PIPES)
    assert process.stdout.readline() == "warm\n"

    enter = ["nsenter", "--mount", "--pid", "--target", str(box.main_pid(process, "java"))]
    subprocess.run([*enter, home / "bin/jcmd", "1", "Compiler.perfmap"], check=True)
    wait_through(shared_daemon, box, "start_thread", "JavaMain", "Hot.middle", "Hot.inner")
