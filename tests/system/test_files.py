"""Names come from the right file, and perfd holds on to none."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import count, wait_for

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}


def holds(daemon, name):
    """Whether any perfd process has a file of that name open or mapped."""
    for pid in (daemon.pid, *daemon.helper_pids()):
        listing = subprocess.run(["ls", "-l", f"/proc/{pid}/fd"], capture_output=True, text=True).stdout
        if name in listing + Path(f"/proc/{pid}/maps").read_text():
            return True
    return False


def workers(daemon):
    return [
        pid for pid in daemon.helper_pids() if Path(f"/proc/{pid}/cmdline").read_text() == "perfd-worker\0"
    ]


@pytest.mark.parametrize("change", ["replaced", "deleted"])
def test_a_binary_that_changed_while_it_ran(shared_daemon, spawn, workload, tmp_path, change):
    program = shutil.copy(workload("chain"), tmp_path / "program")
    process = spawn(program, 60, "input", **PIPES)
    process.stdout.readline()
    program.unlink()
    if change == "replaced":
        shutil.copy(workload("chain-other"), program)
    process.stdin.write(b"\n")
    assert count(shared_daemon.wait_for_stacks(50, "after_input", "inner", pid=process.pid), "other") == 0


def test_a_deleted_library_whose_mapping_was_split(shared_daemon, spawn, tmp_path):
    source = """
#include <sys/mman.h>
__attribute__((aligned(65536))) void split(void) { madvise(split, 1, MADV_DONTDUMP); }
void spin(void) { for (volatile long i = 0;; i++); }
"""
    script = (
        "import ctypes, os, sys; c = ctypes.CDLL(sys.argv[1]); os.unlink(sys.argv[1]); c.split(); c.spin()"
    )
    (tmp_path / "split.c").write_text(source)
    subprocess.run(["gcc", "-shared", "-fPIC", "split.c", "-o", "split.so"], cwd=tmp_path, check=True)
    process = spawn("/usr/bin/python3", "-c", script, tmp_path / "split.so")
    shared_daemon.wait_for_stacks(30, "spin", pid=process.pid)


def test_programs_that_changed_before_and_after_perfd_started(start_daemon, spawn, workload):
    early = spawn(workload("moved"), 60, "text", **PIPES)
    early.stdout.readline()
    leaderless = spawn(workload("chain"), 60, "leader")
    wait_for(lambda: ") Z " in Path(f"/proc/{leaderless.pid}/stat").read_text())

    daemon = start_daemon(frequency=499)
    daemon.wait_for_stacks(30, "thread_main", "inner", pid=leaderless.pid)
    for process in (early, spawn(workload("moved"), 60, "text", **PIPES)):
        daemon.wait_for_stacks(30, "main", "caller", "copied", pid=process.pid)


def test_a_stack_from_makecontext_is_complete(shared_daemon, spawn, workload):
    stacks = shared_daemon.wait_for_stacks(
        30, "caller", "copied", pid=spawn(workload("moved"), 60, "stack").pid
    )
    assert not [stack for stack in stacks if stack.has("copied") and stack.truncated]


def test_an_entry_point_that_ends_in_a_return_is_outermost(shared_daemon, spawn, tmp_path):
    source = """
asm(".globl _start; _start: pop %rsi; and $-16, %rsp; call spin; ret");
asm(".type _start, @function; .size _start, . - _start");
void spin(void) { for (volatile long i = 0;; i++); }
"""
    (tmp_path / "bare.c").write_text(source)
    subprocess.run(["gcc", "-nostdlib", "-static", "bare.c", "-o", "bare"], cwd=tmp_path, check=True)
    stacks = shared_daemon.wait_for_stacks(30, "_start", "spin", pid=spawn(tmp_path / "bare").pid)
    assert not [stack for stack in stacks if stack.has("spin") and stack.truncated]


def test_a_file_that_was_written_over_never_lends_its_names(shared_daemon, spawn, workload, tmp_path):
    """Each run is gone, and its inode holds the other program, before its samples are read."""
    pids = {"inner": [], "other": []}
    for function, source in [("inner", "chain"), ("other", "chain-other")] * 4:
        process = spawn(shutil.copy(workload(source), tmp_path / "program"), 0.08)
        assert process.wait() == 0
        pids[function].append(str(process.pid))

    shared_daemon.wait_for_stacks(15, "other", pid=pids["other"][-1])
    for function, wrong in (("inner", "other"), ("other", "inner")):
        stacks = shared_daemon.folded(match=f'{{pid=~"{"|".join(pids[function])}"}}')
        assert count(stacks) > 80 and count(stacks, wrong) == 0


@pytest.mark.parametrize("change", ["written over", "deleted and made anew"])
def test_a_system_file_is_known_until_it_changes(start_daemon, spawn, workload, tmp_path, change):
    inside = ["unshare", "--mount", "sh", "-c", f'mount --bind {tmp_path} /usr/src && exec "$@"', "sh"]
    daemon = start_daemon(frequency=499, wrapper=inside)
    program = tmp_path / "program"

    def is_watched():
        watch = f"^inotify .* ino:{program.stat().st_ino:x} "
        return subprocess.run(["grep", "-rqs", watch, f"/proc/{daemon.pid}/fdinfo"]).returncode == 0

    for source, function, wrong in [("chain", "inner", "other"), ("chain-other", "other", "inner")] * 2:
        if change != "written over":
            program.unlink(missing_ok=True)
        shutil.copy(workload(source), program)
        for _ in range(2):
            process = spawn(*inside, "/usr/src/program", 0.2)
            assert process.wait() == 0
            assert count(daemon.wait_for_stacks(10, function, pid=process.pid), wrong) == 0
        wait_for(is_watched)


def test_containers_and_the_host_have_different_files_at_one_path(
    shared_daemon, container, spawn, workload, public_tmp
):
    path = shutil.copy(workload("chain"), public_tmp / "program")
    on_host = spawn(path, 0.3)
    boxes = {
        name: container(files={str(path): workload(source)})
        for name, source in [("inner", "chain"), ("other", "chain-other")]
    }
    for box in boxes.values():
        box.spawn(path, 60)

    assert count(shared_daemon.wait_for_stacks(50, "inner", pid=on_host.pid), "other") == 0
    assert count(shared_daemon.wait_for_stacks(50, "inner", cgroup=boxes["inner"].cgroup), "other") == 0
    assert count(shared_daemon.wait_for_stacks(50, "other", cgroup=boxes["other"].cgroup), "inner") == 0


def test_a_brief_container_on_a_calm_host_is_named(start_daemon, container, workload):
    """It lives for less than the time between two drains."""
    daemon = start_daemon()
    for _ in range(3):
        box = container(files={"/app/brief": workload("chain")})
        time.sleep(8)
        box.spawn("/app/brief", 60)
        time.sleep(1.4)
        box.stop()
        time.sleep(1)
        daemon.wait_for_stacks(1, "inner", cgroup=box.cgroup)


def test_a_containers_files_are_let_go_within_five_seconds(shared_daemon, container, workload):
    box = container(files={"/app/held-program": workload("chain")})
    box.spawn("/app/held-program", 60)
    shared_daemon.wait_for_stacks(20, "inner", cgroup=box.cgroup)
    assert holds(shared_daemon, "held-program")

    box.stop()
    time.sleep(5)
    assert not holds(shared_daemon, "held-program")
    assert count(shared_daemon.folded(cgroup=box.cgroup), "inner") >= 20


def test_the_worker_has_no_privileges(shared_daemon):
    (worker,) = wait_for(lambda: workers(shared_daemon))
    status = Path(f"/proc/{worker}/status").read_text()
    for line in (r"Uid:(\s+65534){4}", r"CapPrm:\s+0+$", r"NoNewPrivs:\s+1", r"Seccomp:\s+2"):
        assert re.search(line, status, re.MULTILINE), status
    assert len(os.listdir(f"/proc/{worker}/fd")) <= 6


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_a_lost_worker_is_replaced(daemon, spawn, workload, number):
    daemon.wait_for_stacks(20, "inner", pid=spawn(workload("chain"), 0.2).pid)
    os.kill(workers(daemon)[0], number)
    daemon.wait_for_stacks(
        50, "main", "outer", "middle", "other", pid=spawn(workload("chain-other"), 60).pid
    )
    assert sum(daemon.status()["lost"].values()) == 0


def test_a_truncated_file_costs_only_its_own_names(daemon, container, spawn, workload, tmp_path):
    library = shutil.copy("/usr/lib/x86_64-linux-gnu/liblzma.so.5", tmp_path)
    victim = spawn(
        "xz",
        "-c",
        "/dev/urandom",
        stdout=subprocess.DEVNULL,
        env={"LD_LIBRARY_PATH": tmp_path, "PATH": "/usr/bin"},
    )
    daemon.wait_for_stacks(1, "lzma_code", pid=victim.pid)
    os.truncate(library, 0)
    assert victim.wait() == -signal.SIGBUS
    daemon.wait_for_stacks(50, "main", "outer", "middle", "inner", pid=spawn(workload("chain"), 60).pid)


def test_a_filesystem_that_stops_answering_holds_up_nothing(
    start_daemon, container, spawn, workload, tmp_path
):
    mark, mount = tmp_path / "stall", tmp_path / "mount"
    mount.mkdir()
    box = container(namespaces=["mnt"])
    script = '"$0" "$1" "$2" "$3" & until [ -e "$3/program" ]; do sleep 0.05; done; "$3/program" 120 input'
    stalled = box.spawn("sh", "-c", script, workload("stall-fs"), workload("chain"), mark, mount, **PIPES)
    try:
        stalled.stdout.readline()
        mark.touch()
        daemon = start_daemon(frequency=199)
        stalled.stdin.write(b"\n")

        daemon.wait_for_stacks(
            50, "main", "outer", "middle", "other", pid=spawn(workload("chain-other"), 1).pid
        )
        wait_for(lambda: daemon.status()["helpers"]["stuck_threads"] == 1)
        unnamed = wait_for(lambda: daemon.folded(cgroup=box.cgroup, comm="program"))
        assert count(unnamed, "inner") == 0 and daemon.healthy()
    finally:
        mark.unlink(missing_ok=True)

    daemon.wait_for_stacks(20, "after_input", "inner", cgroup=box.cgroup)
    assert sum(daemon.status()["lost"].values()) == 0


def test_lost_process_records_are_made_good_from_proc(daemon, spawn, workload):
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        for cpu in os.sched_getaffinity(0):
            subprocess.run(
                ["taskset", "-c", str(cpu), workload("forks"), "3000", "0"],
                check=True,
                stdout=subprocess.DEVNULL,
            )
        process = spawn(workload("chain"), 60, "input", **PIPES)
        process.stdout.readline()
    finally:
        os.kill(daemon.pid, signal.SIGCONT)

    process.stdin.write(b"\n")
    daemon.wait_for_stacks(
        50, "main", "outer", "middle", "after_input", "inner", pid=process.pid, comm="chain"
    )
    wait_for(lambda: subprocess.run(["true"]) and daemon.status()["tasks"]["lost_records"] > 0)
