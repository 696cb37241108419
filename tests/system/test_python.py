"""CPython's own functions, in their place among the native frames, with no flags."""

import gzip
import math
import os
import shutil
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from conda import conda_prefix, releases
from harness import NOBODY, SOURCE, Spawner, count, wait_for
from protobufs import pprof

SOURCES = SOURCE / "tests/workloads/runtimes/python"
SCENES = SOURCES / "scenes.py"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
LOOP = "_PyEval_EvalFrameDefault"
START = ("_start", "__libc_start_main", "__libc_start_call_main")


class Python(NamedTuple):
    prefix: Path
    version: str

    @property
    def program(self):
        return self.prefix / f"bin/python{self.version}"

    def compile(self, source, output, *flags):
        includes = [f"-I{self.prefix}/include/python{self.version}", f"-I{SOURCE}"]
        subprocess.run(["gcc", "-O1", *includes, SOURCES / source, "-o", output, *flags], check=True)
        return output


DEBIAN = Python(Path("/usr"), "3.11")


def introduce(daemon, program):
    """The first samples of a program that perfd has never seen have native frames only."""
    with Spawner() as spawn:
        daemon.wait_for_stacks(1, "spin", pid=spawn(program, SCENES, "chain", **PIPES).pid)


@pytest.fixture(scope="module", params=releases("3.12", "3.13"))
def python(request, shared_daemon):
    found = (
        DEBIAN if request.param == "debian" else Python(conda_prefix("python", request.param), request.param)
    )
    introduce(shared_daemon, found.program)
    return found


@pytest.fixture(scope="module")
def embedded(python, shared_daemon, tmp_path_factory):
    flags = [f"-L{python.prefix}/lib", f"-Wl,-rpath,{python.prefix}/lib", f"-lpython{python.version}"]
    program = python.compile("embed.c", tmp_path_factory.mktemp("python") / "embed", *flags)
    introduce(shared_daemon, program)
    return program


def holding(stacks, name):
    return [stack for stack in stacks if any(frame.partition(":")[0] == name for frame in stack.frames)]


def whole(stacks):
    """A starved perfd has no room for some copies, and says so."""
    return [stack for stack in stacks if not stack.truncated]


def wait_in(daemon, at_least, name, **selection):
    """The stacks that hold the function, once they weigh that much."""

    def enough():
        stacks = daemon.folded(**selection)
        assert count(holding(stacks, name)) >= at_least, sorted(stacks, key=lambda stack: -stack.count)[:3]
        return holding(stacks, name)

    return wait_for(enough, interval=0.1)


def assert_callers(daemon, process, **selection):
    """Between the program's entry and spin() lie the frames and lines that the process has printed."""
    expected = tuple(process.stdout.readline().split())
    for stack in wait_in(daemon, 30, "spin", lines="true", **selection):
        names = [frame.partition(":")[0] for frame in stack.frames]
        assert tuple(names[:3]) == START
        between = stack.frames[names.index("<module>") : names.index("spin")]
        assert tuple(frame for frame in between if frame in expected or ":" in frame) == expected
        yield between, expected


def test_offsets_agree_with_the_headers(python, tmp_path):
    subprocess.run([python.compile("layout.c", tmp_path / "layout")], check=True)


@pytest.mark.parametrize("scene", ["chain", "deep", "deep_through_c"])
def test_frame_for_frame(shared_daemon, python, spawn, scene):
    process = spawn(python.program, SCENES, scene, **PIPES)
    for between, expected in assert_callers(shared_daemon, process, pid=process.pid):
        assert between == expected


def test_generators_and_coroutines(shared_daemon, python, spawn):
    process = spawn(python.program, SCENES, "generators", **PIPES)
    expected = process.stdout.readline().split()
    assert "generators.<locals>.task" in " ".join(expected)

    # The frames of asyncio's C extension lie between them.
    for stack in wait_in(shared_daemon, 30, "spin", lines="true", pid=process.pid):
        assert [frame for frame in stack.frames if frame in expected] == expected


def test_shared_library_in_a_container(shared_daemon, embedded, container):
    box = container(namespaces=("cgroup", "mnt", "pid", "user"))
    process = box.spawn(embedded, SCENES, "chain", **PIPES)
    for between, expected in assert_callers(shared_daemon, process, cgroup=box.cgroup):
        assert between == expected


def test_three_to_one_under_collection_and_recompilation(shared_daemon, python, spawn):
    pid = spawn(python.program, SCENES, "ratio").pid
    stacks = shared_daemon.wait_for_stacks(300, "ratio", "heavy", pid=pid)
    heavy, light = count(stacks, "ratio", "heavy"), count(stacks, "ratio", "light")
    assert abs(heavy / (heavy + light) - 0.75) < 4 * math.sqrt(0.75 * 0.25 / (heavy + light))
    assert count(stacks, "[truncated]") + count(stacks, "[python]") <= count(stacks) // 100


def test_code_at_a_reused_address_gets_its_own_name(shared_daemon, python, spawn):
    process = spawn(python.program, SCENES, "reuse", **PIPES)
    assert int(process.stdout.readline()) > 0

    stacks = wait_in(shared_daemon, 200, "burn", lines="true", pid=process.pid)
    calls = {(stack.frames[5].partition(":")[0], stack.frames[7]) for stack in stacks}
    assert calls == {("run_even", "even:2"), ("run_odd", "odd_:3")}


def test_frames_that_are_half_made_are_not_misread(shared_daemon, python, spawn):
    stacks = whole(wait_in(shared_daemon, 500, "calls", pid=spawn(python.program, SCENES, "calls").pid))
    chains = {
        " ".join(
            frame.rpartition(".")[2] for frame in stack.frames if frame.startswith(("<module>", "calls"))
        )
        for stack in stacks
    }
    ends = "", " go_left", " go_left left", " go_right", " go_right right"
    assert chains <= {f"<module> calls{end}" for end in ends}


def test_each_thread_has_its_own_frames(shared_daemon, python, spawn):
    pid = spawn(python.program, SCENES, "threads").pid
    for name in "compress", "compute":
        wait_in(shared_daemon, 30, f"threads.<locals>.{name}", pid=pid, thread=name)
        stacks = whole(shared_daemon.folded(pid=pid, thread=name))
        assert count(stacks, "Thread.run", "threads.<locals>.start") == count(stacks)
        assert not holding(
            stacks, "threads.<locals>." + {"compress": "compute", "compute": "compress"}[name]
        )
    assert holding(shared_daemon.folded(pid=pid, thread="compress"), "deflate")


def test_extension_lies_between_its_python_frames(shared_daemon, python, spawn, tmp_path):
    python.compile("sandwich.c", tmp_path / "sandwich.so", "-shared", "-fPIC")
    pid = spawn(python.program, SCENES, "extension", env={"PYTHONPATH": tmp_path}).pid
    expected = ("<module>", "extension", "sandwich_call", "extension.<locals>.callback", "sandwich_spin")

    stacks = wait_in(shared_daemon, 30, "sandwich_work", pid=pid)
    assert {stack.user for stack in stacks} == {(*START, *expected, "sandwich_work")}

    for stack in holding(shared_daemon.folded(pid=pid, plumbing="true"), "sandwich_work"):
        assert stack.has("<module>", "extension", LOOP) and stack.has("extension.<locals>.callback", LOOP)
        assert tuple(frame for frame in stack.frames if frame in expected) == expected


def test_subinterpreter(shared_daemon, python, spawn):
    shared_daemon.wait_for_stacks(
        30, "<module>", "inside", pid=spawn(python.program, SCENES, "subinterpreter").pid
    )


@pytest.mark.parametrize("kind", ["static", "shared"])
def test_short_lived_processes(shared_daemon, python, embedded, container, kind):
    """Each has gone before any of its samples is read."""
    box = container(namespaces=())
    program = python.program if kind == "static" else embedded
    introduce(shared_daemon, program)
    script = "import time\ndef brief():\n  while time.process_time() < 0.04: pass\nbrief()"
    box.run("sh", "-c", 'for i in 1 2 3 4 5 6; do "$0" -S -c "$1"; done', program, script)

    stacks = shared_daemon.wait_for_stacks(30, "<module>", "brief", cgroup=box.cgroup)
    assert count(holding(whole(stacks), LOOP)) <= count(stacks) // 20


def test_forked_children_from_their_first_sample(shared_daemon, embedded, container):
    box = container()
    process = box.spawn(embedded, SCENES, "forks", **PIPES)
    shared_daemon.wait_for_stacks(10, "forks", "burn", cgroup=box.cgroup)
    process.communicate("\n")

    stacks = shared_daemon.wait_for_stacks(100, "forks", "brief", cgroup=box.cgroup, comm="child")
    assert not holding(whole(stacks), LOOP)


def test_file_and_kind(shared_daemon, container):
    introduce(shared_daemon, DEBIAN.program)
    path = os.fsdecode(b"/app/caf\xc3\xa9 \xff.py")
    box = container(files={path: SCENES})
    box.spawn(DEBIAN.program, path, "chain", env={"PYTHONUTF8": "1"}, **PIPES)
    shared_daemon.wait_for_stacks(10, "spin", cgroup=box.cgroup)

    reply = shared_daemon.get("/profile", format="pprof", lines="true", cgroup=box.cgroup)
    profile = pprof.Profile.FromString(gzip.decompress(reply.body))
    texts = profile.string_table
    files = {texts[function.filename] for function in profile.function if texts[function.name] == "spin"}
    assert files == {"/app/café \ufffd.py"}


def test_too_many_frames_keep_the_inner_end(shared_daemon, spawn):
    introduce(shared_daemon, DEBIAN.program)
    pid = spawn(DEBIAN.program, SCENES, "bottomless", stdout=subprocess.DEVNULL).pid
    for stack in wait_in(shared_daemon, 10, "spin", pid=pid):
        assert stack.frames[:3001] == ("[truncated]", *["descend"] * 3000)


def test_exec_ends_it(shared_daemon, spawn):
    introduce(shared_daemon, DEBIAN.program)
    command = ["/usr/bin/xz", "--stdout", "--force", "--keep", "/dev/urandom"]
    pid = spawn(DEBIAN.program, SCENES, "then_exec", *command, stdout=subprocess.DEVNULL).pid
    stacks = shared_daemon.wait_for_stacks(30, "lzma_code", pid=pid)
    assert count(stacks, "then_exec", "burn") > 0
    assert not holding(holding(stacks, "lzma_code"), "<module>")


def test_started_before_perfd_and_outlasts_a_reload(start_daemon, spawn, public_tmp):
    process = spawn(DEBIAN.program, shutil.copy(SCENES, public_tmp), "chain", user=NOBODY, **PIPES)
    process.stdout.readline()
    daemon = start_daemon("[sampling]\nfrequency = 499\n")
    daemon.wait_for_stacks(10, "spin", pid=process.pid)
    assert daemon.status()["features"]["python"] == {"enabled": True}

    daemon.reload("[sampling]\nfrequency = 401\n")
    wait_for(lambda: daemon.status()["frequency"] == 401)
    daemon.wait_for_stacks(10, "descend", "spin", pid=spawn(DEBIAN.program, SCENES, "deep", **PIPES).pid)


def test_without_bpf_native_frames_remain(start_daemon, spawn):
    daemon = start_daemon("[sampling]\nbpf = no\n", frequency=499)
    stacks = daemon.wait_for_stacks(30, LOOP, pid=spawn(DEBIAN.program, SCENES, "chain", **PIPES).pid)
    assert not holding(stacks, "spin")
    assert "BPF" in daemon.status()["features"]["python"]["reason"]


def test_unknown_version_has_native_frames(shared_daemon, spawn, tmp_path):
    symbols = subprocess.run(["nm", "-D", DEBIAN.program], capture_output=True, text=True, check=True).stdout
    address = next(int(line.split()[0], 16) for line in symbols.splitlines() if line.endswith(" Py_Version"))
    image = bytearray(DEBIAN.program.read_bytes())
    struct.pack_into("<Q", image, address - 0x400000, 0x036300F0)
    program = tmp_path / "future"
    program.write_bytes(image)
    program.chmod(0o755)

    stacks = shared_daemon.wait_for_stacks(400, LOOP, pid=spawn(program, SCENES, "chain", **PIPES).pid)
    assert not holding(stacks, "spin")
    reason = shared_daemon.status()["features"]["python_version"]["reason"]
    assert "Python 3.99.0" in reason and str(program) in reason
