"""The scenes of tests/workloads/matrix on arm64. `leaf` keeps its return address in the link register."""

import subprocess
from pathlib import Path

import pytest
from binaries import (
    ASSEMBLY_SCENES,
    SCENES,
    assert_assembly,
    assert_binding,
    assert_complete,
    assert_reaches,
    assert_scenes,
    assert_stubs,
    assert_threads_start_whole,
    play,
    play_variants,
    program,
    warm_up,
)
from harness import count, workload
from harness.fixtures import daemon_factory

VARIANTS = "gcc static no-tables signed signed-b-key signed-no-tables".split()
WITH_STUBS = ["gcc", "signed"]
GO_ROOT = ("runtime.goexit", "runtime.main", "main.main")
GO_SPIN = ("main.outer", "main.middle", "main.inner", "main.spin")


@pytest.fixture(scope="module")
def daemon():
    with daemon_factory() as start:
        yield warm_up(start(frequency=199))


def less_blind_spots(stacks):
    """There are two: the first instruction of ld.so's resolver, whose rule is wrong, and a leaf function in
    the kernel's exec, whose chain lacks the caller that shows that there is no user stack."""
    blind = [s for s in stacks if s.truncated and s.user[-1].startswith(("ld-linux", "[unknown]"))]
    assert count(blind) <= 4 + 0.05 * count(stacks), blind
    return [stack for stack in stacks if stack not in blind]


def test_return_addresses_are_really_signed():
    assert "paca" in Path("/proc/cpuinfo").read_text().split()


@pytest.fixture(scope="module")
def played(daemon):
    """Under emulation perfd can fall behind. Frame pointers then stand in for a copy, up to a signal."""
    before = daemon.status()["stacks"]["not_copied"]
    played = play_variants(daemon, VARIANTS, *SCENES)
    cut = [s for stacks in played.values() for s in stacks if s.has("[truncated]", "__kernel_rt_sigreturn")]
    assert count(cut) <= daemon.status()["stacks"]["not_copied"] - before
    return {variant: [stack for stack in stacks if stack not in cut] for variant, stacks in played.items()}


@pytest.mark.parametrize("variant", VARIANTS)
def test_call_chains(played, variant):
    assert_scenes(less_blind_spots(played[variant]))


def test_the_vdso_is_named(played):
    assert_reaches(played["gcc"], "main", "play_vdso", "clock_gettime", "__kernel_clock_gettime")


@pytest.fixture(scope="module")
def played_stubs(daemon):
    return play_variants(daemon, WITH_STUBS, "plt", milliseconds=600)


@pytest.mark.parametrize("variant", WITH_STUBS)
def test_plt_stubs(played_stubs, variant):
    assert_stubs(played_stubs[variant], "strlen", "labs")


def test_hand_written_assembly(daemon):
    assert_assembly(play(daemon, program("scenes-extras"), *ASSEMBLY_SCENES))


def test_clone_and_vfork(daemon):
    stacks = play(daemon, program("scenes-gcc"), "clone", "vfork", milliseconds=600)
    assert_threads_start_whole(less_blind_spots(stacks))


def test_lazy_binding(daemon):
    assert_binding(daemon, "gcc")


def test_the_dynamic_linker_at_start_up(daemon, container):
    box = container(namespaces=())
    box.spawn("sh", "-c", 'while "$0"; do :; done', program("scenes-gcc"))
    assert_complete(less_blind_spots(daemon.wait_for_stacks(100, cgroup=box.cgroup, comm="scenes-gcc")))


def test_1000_frames_in_256_kib(daemon, spawn):
    process = spawn(workload("deep"), 600, 1000, 256, "thread")
    daemon.wait_for_stacks(10, "top", *["descend"] * 1000, "bottom", pid=process.pid)


@pytest.mark.parametrize(
    "scene, chain",
    [
        ("calls", ("main.calls", "main.framed", "main.leaf")),
        ("fault", ("main.fault", "main.follow", "runtime.sigpanic")),
    ],
)
def test_go(daemon, spawn, scene, chain):
    process = spawn(workload("runtimes/go-chains"), scene, stdout=subprocess.DEVNULL)
    stacks = daemon.wait_for_stacks(30, *GO_ROOT, *GO_SPIN, *chain, pid=process.pid)
    # Here, Debian's Go leaves no way back from its system stack.
    truncated = [s for s in stacks if s.truncated and s.frames[1:2] != ("runtime.systemstack",)]
    assert count(truncated) <= 0.05 * count(stacks), truncated


def test_go_in_the_vdso(daemon, spawn):
    """Before Go 1.21, the outermost frame pointers are stale once a stack has grown."""
    process = spawn(workload("runtimes/go-chains"), "clock", stdout=subprocess.DEVNULL)
    stacks = daemon.wait_for_stacks(20, "__kernel_clock_gettime", pid=process.pid)
    in_vdso = [stack for stack in stacks if stack.has("__kernel_clock_gettime")]
    assert count(in_vdso, "main.spin", "main.clock", "time.Now") >= 0.9 * count(in_vdso)
