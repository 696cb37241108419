"""Go programs: names, inlined calls, lines and whole stacks, with nothing but the runtime's own tables."""

import gzip
import os
import subprocess
from pathlib import Path

import pytest
from conda import CACHE, conda_prefix, releases
from harness import SOURCE, count, free_port, request, wait_for
from protobufs import pprof

SOURCES = SOURCE / "tests/workloads/runtimes"
STRIP = "-s -w"
ROOT = ("runtime.goexit", "runtime.main", "main.main")
SPIN = ("main.outer", "main.middle", "main.inner", "main.spin")

# One release for each layout of the pclntab. Debian's is 1.19.
RELEASES = releases("1.16", "1.26")


def go_build(release, output, source, *flags, ldflags=STRIP, cgo=False):
    go = "/usr/bin/go" if release == "debian" else conda_prefix("go-nocgo", release) / "go/bin/go"
    environment = {
        "PATH": "/usr/bin",
        "HOME": str(output.parent),
        "CC": "gcc",
        "CGO_ENABLED": str(int(cgo)),
        "GOCACHE": str(CACHE / "go-build"),
        "GOPROXY": "off",
        "GOTOOLCHAIN": "local",
    }
    folder, target = (source, ".") if source.is_dir() else (source.parent, source.name)
    flags += () if release == "1.16" else ("-buildvcs=false",)
    command = [go, "build", *flags, f"-ldflags={ldflags}", "-o", output, target]
    subprocess.run(command, cwd=folder, env=environment, check=True)
    return output


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def chains(release, tmp_path_factory):
    return go_build(release, tmp_path_factory.mktemp("go") / "chains", SOURCES / "chains.go")


def start(spawn, program, scene):
    """The process, and its chain down to main.spin as runtime.Callers gives it: (name, file:line)."""
    process = spawn(program, scene, stdout=subprocess.PIPE, text=True)
    return process, [tuple(frame.split(" ", 1)) for frame in process.stdout.readline().strip().split("\t")]


def located_stacks(daemon, pid):
    """As start() gives a chain."""
    profile = pprof.Profile.FromString(
        gzip.decompress(daemon.get("/profile", format="pprof", lines="true", pid=pid).body)
    )
    text = profile.string_table
    functions = {function.id: function for function in profile.function}
    lines = {location.id: location.line for location in profile.location}
    for sample in profile.sample:
        found = [(functions[line.function_id], line.line) for at in sample.location_id for line in lines[at]]
        yield [(text[function.name], f"{text[function.filename]}:{line}") for function, line in found[::-1]]


def assert_calls_are_exact(daemon, spawn, program):
    process, callers = start(spawn, program, "calls")
    assert tuple(name for name, _ in callers) == ROOT + SPIN[:-1]

    calls = (*ROOT, *SPIN, "main.calls", "main.framed", "main.leaf")
    stacks = daemon.wait_for_stacks(100, *calls, pid=process.pid)
    for stack in stacks:
        if stack.user[-1:] and stack.user[-1] in calls[-3:]:
            assert stack.user == calls[: calls.index(stack.user[-1]) + 1]

    located = [stack for stack in located_stacks(daemon, process.pid) if stack[-1][0] == "main.leaf"]
    assert located and all(stack[: len(callers)] == callers for stack in located)


def test_stacks_are_those_of_the_runtime(shared_daemon, spawn, chains):
    assert_calls_are_exact(shared_daemon, spawn, chains)


@pytest.mark.parametrize(
    "release, mode, ldflags",
    [
        ("debian", "exe", ""),
        ("debian", "pie", STRIP),
        ("debian", "exe", f"{STRIP} -linkmode=external"),
        ("debian", "pie", f"{STRIP} -linkmode=external"),
        ("debian", "pie", f"{STRIP} -linkmode=external -extldflags=-fuse-ld=lld"),
        (RELEASES[-1], "pie", f"{STRIP} -linkmode=external -extldflags=-fuse-ld=lld"),
    ],
)
def test_ways_of_linking(shared_daemon, spawn, tmp_path, release, mode, ldflags):
    source = SOURCES / "chains.go"
    program = go_build(release, tmp_path / "chains", source, f"-buildmode={mode}", ldflags=ldflags, cgo=True)
    assert_calls_are_exact(shared_daemon, spawn, program)


def test_dwarf_is_left_unread(daemon, spawn, tmp_path):
    program = go_build("debian", tmp_path / "chains", SOURCES / "chains.go", ldflags="")
    assert b"debug_info" in program.read_bytes()
    daemon.wait_for_stacks(50, *SPIN, pid=spawn(program, "calls").pid)

    helpers = [Path(f"/proc/{pid}") for pid in daemon.helper_pids()]
    readers = [helper for helper in helpers if str(program) in (helper / "maps").read_text()]
    assert [b"--background" in (reader / "cmdline").read_bytes() for reader in readers] == [False]


def test_deep_stack(shared_daemon, spawn, workload):
    process, _ = start(spawn, workload("runtimes/go-chains"), "deep")
    shared_daemon.wait_for_stacks(30, *ROOT, *["main.descend"] * 1001, *SPIN, pid=process.pid)


def test_vdso_is_left_for_the_goroutine(shared_daemon, spawn, chains):
    process, _ = start(spawn, chains, "clock")
    stacks = shared_daemon.wait_for_stacks(200, "main.clock", pid=process.pid)

    in_vdso = [stack for stack in stacks if stack.user and "clock_gettime" in stack.user[-1]]
    assert count(in_vdso) > 0
    assert count(in_vdso, *ROOT, *SPIN, "main.clock", "time.Now") >= 0.9 * count(in_vdso)


def test_panic_leads_to_the_faulting_function(shared_daemon, spawn, chains):
    process, _ = start(spawn, chains, "fault")
    shared_daemon.wait_for_stacks(
        50, *ROOT, *SPIN, "main.fault", "main.follow", "runtime.sigpanic", pid=process.pid
    )


def test_collector_and_scheduler(shared_daemon, spawn, chains):
    process, _ = start(spawn, chains, "churn")
    shared_daemon.wait_for_stacks(50, "runtime.gcDrain", pid=process.pid)
    shared_daemon.wait_for_stacks(1, "runtime.morestack", "runtime.newstack", pid=process.pid)
    stacks = shared_daemon.wait_for_stacks(1, "runtime.mcall", pid=process.pid)

    assert count(stacks, "[truncated]") <= 0.05 * count(stacks)
    marking = [stack for stack in stacks if stack.has("runtime.gcDrain") and not stack.truncated]
    assert {stack.frames[0] for stack in marking} == {"runtime.goexit"}


@pytest.mark.parametrize("release", releases("1.26"))
def test_cgo(shared_daemon, spawn, tmp_path, release):
    program = go_build(release, tmp_path / "cgo", SOURCES / "cgo", ldflags="-w", cgo=True)

    def stacks_in(scene, function):
        process = spawn(program, scene)
        stacks = shared_daemon.wait_for_stacks(50, function, pid=process.pid)
        process.kill()
        return [stack for stack in stacks if stack.user[-1:] == (function,)]

    for stack in stacks_in("out", "c_spin"):
        assert stack.has(*ROOT, "main.enter") and stack.has("runtime.asmcgocall", "c_outer", "c_spin")
    for stack in stacks_in("back", "main.spin"):
        assert stack.has(*ROOT, "main.enter") and stack.has(
            "runtime.systemstack_switch", "runtime.cgocallback"
        )
    for stack in stacks_in("thread", "main.spin"):
        assert stack.frames[:2] == ("runtime.goexit", "runtime.cgocallback")


def test_prometheus(shared_daemon, spawn, tmp_path):
    """A real server: large, stripped and externally linked, and with its collector made busy."""
    port = free_port()
    (tmp_path / "prometheus.yml").touch()
    process = spawn(
        "/usr/bin/prometheus",
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address=127.0.0.1:{port}",
        env={**os.environ, "GOGC": "10"},
        stderr=subprocess.DEVNULL,
    )

    def serve():
        try:
            for _ in range(50):
                request(("127.0.0.1", port), "/metrics", "GET", None, None, None)
        except ConnectionError:
            return None
        stacks = shared_daemon.folded(pid=process.pid)
        return count(stacks) >= 1000 and count(stacks, "runtime.gcDrain") > 0 and stacks

    stacks = wait_for(serve)
    assert count(stacks, "net/http.(*conn).serve") > 0
    assert count(stacks, "[truncated]") <= 0.02 * count(stacks)
