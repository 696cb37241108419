"""Known call chains come back frame for frame."""

import subprocess

import pytest
from harness import count
from harness.fixtures import daemon_factory

CHAIN = ("main", "outer", "middle")


@pytest.fixture(scope="module", params=["yes", "no"], ids=["bpf", "plain"])
def perfd(request):
    with daemon_factory() as start:
        yield start(f"[sampling]\nbpf = {request.param}\n", frequency=499)


def assert_whole(stacks, *chain):
    """All stacks that hold the chain's last frame hold all of it, directly above libc's start-up."""
    chosen = [stack for stack in stacks if stack.has(chain[-1])]
    assert chosen
    for stack in chosen:
        assert (
            stack.frames[:2] == ("_start", "__libc_start_main") and stack.frames[3:][: len(chain)] == chain
        )


@pytest.mark.parametrize("program", ["chain", "chain-fp"])
def test_with_and_without_frame_pointers(perfd, spawn, workload, program):
    process = spawn(workload(program), 0.3)
    assert_whole(perfd.wait_for_stacks(100, "inner", pid=process.pid), *CHAIN, "inner")


def test_through_the_vdso(perfd, spawn, workload):
    process = spawn(workload("chain"), 0.4, "vdso")
    stacks = perfd.wait_for_stacks(150, "in_vdso", pid=process.pid)
    assert_whole(stacks, *CHAIN, "in_vdso")
    assert not any(stack.truncated for stack in stacks)
    functions = perfd.samples(pid=process.pid, top=50)["groups"][0]["functions"]
    assert sum(function["self"] for function in functions if function["file"] == "[vdso]") > 30


def test_through_plt_stubs(perfd, spawn, workload):
    process = spawn(workload("chain"), 0.6, "plt")
    stacks = perfd.wait_for_stacks(250, "in_plt", pid=process.pid)
    assert_whole(stacks, *CHAIN, "in_plt")
    # The timer may never land on the stub itself: test_binaries.py steps through those.
    assert not any(stack.truncated for stack in stacks)


def test_through_a_signal_handler(perfd, spawn, workload):
    process = spawn(workload("chain"), 0.3, "signal")
    stacks = perfd.wait_for_stacks(100, "on_signal", "inner", pid=process.pid)
    assert_whole(stacks, *CHAIN, "in_signal")
    assert count(stacks, "on_signal", "inner") == count(stacks, "inner") <= count(stacks, "in_signal")


def test_kernel_frames_are_told_from_user_frames(perfd, spawn, workload):
    process = spawn(workload("chain"), 0.4, "kernel")
    stacks = perfd.wait_for_stacks(150, "in_kernel", pid=process.pid)
    assert_whole(stacks, *CHAIN, "in_kernel")

    in_call = [stack for stack in stacks if stack.has("in_kernel", "syscall") and stack.kernel]
    assert any(frame.endswith("sys_getppid") for stack in in_call for frame in stack.kernel)
    assert all(stack.frames[: len(stack.user)] == stack.user for stack in stacks)
    (group,) = perfd.samples(pid=process.pid)["groups"]
    assert 0 < group["kernel_samples"] < group["samples"]


@pytest.mark.parametrize("where", [(), ("thread",)], ids=["main", "thread"])
def test_1000_frames_in_256_kib_come_back_whole_by_default(start_daemon, spawn, workload, where):
    daemon = start_daemon()
    process = spawn(workload("deep"), 1, 1000, 256, *where)
    stacks = [
        stack for stack in daemon.wait_for_stacks(35, "bottom", pid=process.pid) if stack.has("bottom")
    ]
    assert all(stack.has("top", *["descend"] * 1000, "bottom") and not stack.truncated for stack in stacks)


def test_stack_pages_that_were_never_touched_are_no_obstacle(start_daemon, spawn, workload):
    daemon = start_daemon()
    process = spawn(workload("deep"), 0.5, 4, 40000)
    stacks = daemon.wait_for_stacks(15, "bottom", pid=process.pid)
    assert_whole(stacks, "main", "top", *["descend"] * 4, "bottom")


def test_a_stack_beyond_the_copy_says_that_it_was_cut(perfd, spawn, workload):
    process = spawn(workload("deep"), 0.2, 4000, 256)
    stacks = [stack for stack in perfd.wait_for_stacks(50, "bottom", pid=process.pid) if stack.has("bottom")]
    assert all(
        stack.truncated and set(stack.user[1:]) >= {"descend", "bottom"} and not stack.has("top")
        for stack in stacks
    )


def test_beyond_the_copy_the_kernels_frame_pointer_chain_goes_on(start_daemon, spawn, workload):
    daemon = start_daemon("[sampling]\nbpf = no\n", frequency=499)
    process = spawn(workload("deep-fp"), 0.2, 100, 1024)
    stacks = daemon.wait_for_stacks(50, "descend", "bottom", pid=process.pid)
    assert count(stacks, "main", "top", *["descend"] * 100, "bottom") == count(stacks, "bottom")


@pytest.mark.parametrize("order", ["program first", "perfd first"])
def test_bpf_programs_are_named(start_daemon, spawn, workload, order):
    daemon = start_daemon(frequency=499) if order == "perfd first" else None
    process = spawn(
        workload("bpf-work"), 0.4, "run", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    )
    process.stdout.readline()
    daemon = daemon or start_daemon(frequency=499)
    process.stdin.write(b"\n")

    daemon.wait_for_stacks(100, "main", pid=process.pid)
    busiest = daemon.samples(pid=process.pid)["groups"][0]["functions"][0]
    assert busiest["name"].startswith("bpf_prog_") and busiest["name"].endswith("_multiplies")
