"""Java stacks come from the JVM's own tables, with no flags."""

import itertools
import json
import math
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conda import conda_prefix, releases
from harness import SOURCE, count, wait_for

SOURCES = SOURCE / "tests/workloads/runtimes/java"
PIPES = {"stdout": subprocess.PIPE, "text": True}
CHAIN = ("Scenes.main", "Scenes.chain", "Scenes.outer", "Scenes.middle", "Scenes.inner")
UNKNOWN = "[unknown Java code]"

# Flags only pin the tier under test. -Xbatch has the code compiled by the time that the scene is warm.
C1 = ["-Xbatch", "-XX:TieredStopAtLevel=1"]
C2 = ["-Xbatch", "-XX:-TieredCompilation"]
NO_INLINING = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Scenes*::*"]


class Jdk:
    def __init__(self, release, folder):
        debian = Path("/usr/bin/javac").resolve().parents[1]
        self.home = debian if release == "debian" else conda_prefix("openjdk", release) / "lib/jvm"
        self.java = self.home / "bin/java"
        self.folder = folder
        subprocess.run([self.home / "bin/javac", "-d", folder, *SOURCES.glob("*.java")], check=True)
        headers = [f"-I{self.home}/include", f"-I{self.home}/include/linux"]
        library = ["-shared", "-fPIC", "-o", folder / "natives.so"]
        subprocess.run(["cc", "-O2", *headers, *library, SOURCES / "natives.c"], check=True)

    def command(self, scene, *flags):
        # A JVM that is killed would leave its counters in /tmp.
        flags = ["-XX:+PerfDisableSharedMem", *flags]
        return [self.java, *flags, "-cp", self.folder, "Scenes", scene, self.folder / "natives.so"]


@pytest.fixture(scope="module", params=releases("21"))
def jdk(request, tmp_path_factory):
    return Jdk(request.param, tmp_path_factory.mktemp("classes"))


def warmed(process):
    assert process.stdout.readline() == "warm\n"
    return process


@pytest.fixture
def play(spawn, jdk):
    """Starts a scene, and gives the selection of its main thread."""

    def start(scene, *flags):
        return {"pid": warmed(spawn(*jdk.command(scene, *flags), **PIPES)).pid, "thread": "java"}

    return start


def java_part(stack):
    return tuple(frame for frame in stack.user if frame.startswith(("Scenes", "Passing")))


def assert_sound(stacks, *paths, excused=0):
    """Nearly all stacks are whole and named, and each follows one of the paths as far as it goes."""
    flawed = [stack for stack in stacks if stack.truncated or stack.has(UNKNOWN) or stack.has("[anon]")]
    assert count(flawed) <= excused + 3 + count(stacks) / 50, flawed

    for stack in stacks:
        part = java_part(stack)
        if part[:1] == ("Scenes.main",) and stack not in flawed and not stack.has("Scenes.<clinit>"):
            assert any(path[: len(part)] == part for path in paths), stack
            assert stack.has("start_thread", "ThreadJavaMain", "JavaMain"), stack
        elif stack not in flawed:
            assert not part or part[0] == "Scenes.<clinit>", stack


def source_line(marker):
    lines = (SOURCES / "Scenes.java").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(marker))


TIERS = {
    "default": [],
    "interpreted": ["-Xint"],
    "c1": C1 + NO_INLINING,
    "c2": C2 + NO_INLINING,
    "inlined": C2,
}


@pytest.mark.parametrize("tier", TIERS)
def test_chain(shared_daemon, play, tier):
    selection = play("chain", *TIERS[tier])
    stacks = shared_daemon.wait_for_stacks(200, "JavaCalls::call_helper", *CHAIN, **selection)
    assert_sound(stacks, CHAIN)
    assert count(stacks, *CHAIN) >= 0.85 * count(stacks, "Scenes.chain")

    with_lines = shared_daemon.folded(**selection, lines="true")
    lines = (f"Scenes.{name}:{source_line(f'the line of {name}')}" for name in ("middle", "inner"))
    assert count(with_lines, *lines) >= 150

    busiest = shared_daemon.samples(**selection, lines="true")["groups"][0]["functions"][0]
    assert (busiest["name"], busiest["kind"], busiest["source"]) == (
        "Scenes.inner",
        "managed",
        "Scenes.java",
    )


def test_names_outside_ascii(shared_daemon, spawn, jdk, tmp_path):
    name = "\u00e9\u8ba1\U0001d465\U00020bb7"
    main = f"public static void main(String[] words) {{ {name}(); }}"
    source = f"class Names {{ static volatile int n; static void {name}() {{ for (;;) n++; }} {main} }}"
    (tmp_path / "Names.java").write_text(source, encoding="utf-8")
    subprocess.run([jdk.home / "bin/javac", "-encoding", "utf-8", tmp_path / "Names.java"], check=True)
    process = spawn(jdk.java, "-XX:+PerfDisableSharedMem", "-cp", tmp_path, "Names")
    shared_daemon.wait_for_stacks(30, "Names.main", f"Names.{name}", pid=process.pid)


def test_on_stack_replacement(shared_daemon, play):
    path = ("Scenes.main", "Scenes.loop")
    assert_sound(shared_daemon.wait_for_stacks(200, *path, **play("loop")), path)


@pytest.mark.parametrize("tier", [C1, C2], ids=["c1", "c2"])
def test_prologues_epilogues_and_adapters(shared_daemon, play, tier):
    selection = play("calls", *tier, *NO_INLINING, "-XX:CompileCommand=exclude,Scenes::slow")
    dispatch = ("Scenes.main", "Scenes.calls", "Scenes.dispatch")
    paths = [
        (*dispatch, f"Scenes${shape}.{method}", *callees)
        for shape, method, *callees in [
            ("Three", "sides"),
            ("Three", "corners"),
            ("Four", "sides"),
            ("Four", "corners", "Scenes.leaf"),
            ("Five", "sides", "Scenes.slow", "Scenes.leaf"),
            ("Five", "corners"),
        ]
    ]
    shared_daemon.wait_for_stacks(500, *dispatch, **selection)
    shared_daemon.wait_for_stacks(1, "Scenes.dispatch", "vtable chunks", **selection, plumbing="true")
    shared_daemon.wait_for_stacks(1, "Scenes$Five.sides", "I2C/C2I adapters", **selection, plumbing="true")

    stacks = shared_daemon.folded(**selection)
    assert_sound([stack for stack in stacks if not any("<init>" in frame for frame in stack.frames)], *paths)
    assert count(stacks, "vtable chunks") + count(stacks, "call_stub") == 0


def test_intrinsics(shared_daemon, play):
    selection = play("intrinsics", *C2, *NO_INLINING)
    paths = [("Scenes.main", "Scenes.intrinsics", f"Scenes.{name}") for name in ("copy", "sum", "hash")]
    copy, checksum, _ = paths
    shared_daemon.wait_for_stacks(100, "StubRoutines", **selection)
    shared_daemon.wait_for_stacks(20, *copy, "jbyte_disjoint_arraycopy", **selection)
    stacks = shared_daemon.wait_for_stacks(20, "updateBytesCRC32", **selection)
    assert_sound(stacks, *paths)
    assert all(
        stack.has(*checksum) for stack in stacks if stack.has("updateBytesCRC32") and java_part(stack)
    )


@pytest.mark.parametrize("flags", [["-Xint"], C2], ids=["interpreted", "compiled"])
def test_into_c_and_back(shared_daemon, play, flags):
    selection = play("jni", *flags)
    down = ("Scenes.main", "Scenes.jni", "Scenes.across")
    shared_daemon.wait_for_stacks(20, *down, "Java_Scenes_across", "spin_in_c", **selection)
    stacks = shared_daemon.wait_for_stacks(100, "Scenes.back", "Scenes.inner", **selection)
    assert_sound(stacks, (*down, "Scenes.back", "Scenes.inner"))
    for stack in stacks:
        if stack.has("Scenes.back") and not stack.truncated:
            assert stack.has(*down, "Java_Scenes_across"), stack
            assert stack.has("JavaCalls::call_helper", "Scenes.back"), stack


@pytest.mark.parametrize("scene", ["ratio", "disturbed"])
def test_three_to_one(shared_daemon, spawn, jdk, tmp_path, scene):
    log = tmp_path / "log"
    flags = ["-Xmx32m", f"-Xlog:gc,jit+compilation=debug:file={log}"]
    selection = {"pid": warmed(spawn(*jdk.command(scene, *flags), **PIPES)).pid, "thread": "java"}
    stacks = shared_daemon.wait_for_stacks(1000, "Scenes.work", **selection)
    ratio = ("Scenes.main", "Scenes.ratio")
    assert_sound(
        stacks, *((*ratio, f"Scenes.{name}", "Scenes.work", "Scenes.inner") for name in ("heavy", "light"))
    )

    heavy, light = (count(stacks, f"Scenes.{name}", "Scenes.work") for name in ("heavy", "light"))
    n = heavy + light
    assert abs(heavy - 0.75 * n) <= 4 * math.sqrt(n * 0.75 * 0.25), (heavy, light)

    if scene == "disturbed":
        text = log.read_text()
        assert text.count("Pause Young") >= 5
        assert len(re.findall(r"Scenes::work .*made not entrant", text)) >= 5


def passing_classes(stacks):
    """The classes that are named in the stacks, each of which must be the one that ran at that depth."""
    seen = set()
    for stack in stacks:
        names = {frame.split(".")[0] for frame in stack.frames if frame.startswith("Passing")}
        outer = itertools.takewhile(lambda frame: not frame.startswith("Passing"), stack.frames)
        if stack.has("Scenes.descend") and not stack.truncated and UNKNOWN not in outer:
            if names - {f"Passing{stack.frames.count('Scenes.descend') - 1:02}"}:
                pytest.fail(f"the name of another class: {stack}")
            seen |= names
    return seen


@pytest.mark.parametrize(
    "flags", [["-Xint"], [], ["-XX:-UsePerfData"]], ids=["interpreted", "compiled", "uncounted"]
)
def test_unloaded_classes_leave_no_names(shared_daemon, spawn, jdk, tmp_path, flags):
    log = tmp_path / "log"
    process = warmed(spawn(*jdk.command("unload", *flags, f"-Xlog:class+unload:file={log}"), **PIPES))

    lasting = [f"Passing{number:02}" for number in range(3, 100, 4)]

    def classes_seen():
        seen = passing_classes(shared_daemon.folded(pid=process.pid, thread="java"))
        return sum(name in seen for name in lasting) >= 2

    wait_for(classes_seen, "the classes that stay longer to be named", interval=0.5)
    wait_for(lambda: log.read_text().count("unloading class Passing") >= 4, "classes to be unloaded")
    classes_seen()


def test_code_that_is_replaced_before_it_is_read_leaves_no_names(start_daemon, play):
    daemon = start_daemon(frequency=99)
    selection = play("recompile", *C2, "-XX:SweeperThreshold=0.0001", "-XX:+UseSerialGC", "-Xmx32m")
    daemon.wait_for_stacks(100, "Scenes.descend", **selection)
    wait_for(lambda: daemon.status()["features"]["java_capture"]["enabled"], "the capture program")

    began = math.ceil(time.time())
    time.sleep(1)
    os.kill(daemon.pid, signal.SIGSTOP)
    time.sleep(2)
    os.kill(daemon.pid, signal.SIGCONT)

    stacks = daemon.wait_for_stacks(300, "Scenes.succeed", **selection, from_=began)
    assert passing_classes(stacks)


def test_hidden_classes_show_no_address(shared_daemon, play):
    selection = play("lambda")
    body = ("Scenes.lambda$lambda$0", "Passing00.run")
    shared_daemon.wait_for_stacks(50, "Scenes.lambda", *body, **selection)
    shared_daemon.wait_for_stacks(
        50, "Scenes.lambda", "Scenes$$Lambda.applyAsInt", *body, **selection, plumbing="true"
    )
    reply = shared_daemon.get("/profile", **selection, plumbing="true", lines="true").text
    assert "Passing00.run" in reply and not re.search("0x[0-9a-f]{9}", reply)


def test_in_a_container(shared_daemon, container, jdk):
    """The JDK is at a path that the host does not have."""
    box = container()
    script = 'mount --bind "$0" /mnt && exec /mnt/bin/java "$@"'
    warmed(box.spawn("sh", "-c", script, jdk.home, *jdk.command("chain")[1:], **PIPES))
    assert_sound(shared_daemon.wait_for_stacks(200, *CHAIN, cgroup=box.cgroup, thread="java"), CHAIN)


def test_started_before_perfd_and_without_counters(start_daemon, play):
    selection = play("chain", "-XX:-UsePerfData")
    daemon = start_daemon(frequency=499)
    # With no count of unloaded classes, a small loader's are named only from their first read on.
    daemon.wait_for_stacks(1, *CHAIN, **selection)
    stacks = daemon.wait_for_stacks(200, *CHAIN, **selection, from_=math.ceil(time.time()))
    # On a busy machine, the ring of stack copies can overflow while perfd starts.
    assert_sound(stacks, CHAIN, excused=daemon.status()["stacks"]["not_copied"])


@pytest.mark.parametrize("disguise, words", [("version", "Java 99"), ("layout", "layout")])
def test_unknown_jvm_is_like_any_jit(start_daemon, jdk, play, disguise, words):
    selection = play(disguise, *C2, *NO_INLINING, "-XX:+PreserveFramePointer")
    daemon = start_daemon(frequency=499)
    assert not any(map(java_part, daemon.wait_for_stacks(100, "[anon]", **selection)))
    assert words in json.dumps(daemon.status()["features"]["java_version"])

    try:
        subprocess.run([jdk.home / "bin/jcmd", str(selection["pid"]), "Compiler.perfmap"], check=True)
        daemon.wait_for_stacks(20, "long Scenes.middle(long)", "long Scenes.inner(long, long)", **selection)
    finally:
        for name in ("perf-{}.map", ".java_pid{}"):
            Path("/tmp", name.format(selection["pid"])).unlink(missing_ok=True)
