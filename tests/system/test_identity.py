"""Pids, namespaces and cgroups are the ones that the kernel itself shows."""

import functools
import os
import re
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest
from harness import NOBODY, children_of, count, namespace_identity, wait_for
from harness.fixtures import daemon_factory

KINDS = ("cgroup", "pid", "mnt", "net", "user", "uts", "ipc")


@pytest.fixture(scope="module", params=["yes", "no"], ids=["bpf", "plain"])
def perfd(request):
    with daemon_factory() as start:
        yield start(f"[sampling]\nbpf = {request.param}\n", frequency=499)


def groups(perfd, n, **query):
    return wait_for(lambda: len(found := perfd.samples(**query)["groups"]) >= n and found, f"{n} groups")


def show_token(daemon):
    """From inside a container, perfd cannot tell that a caller outside is the host's root."""
    headers = {"Authorization": f"Bearer {(daemon.state_dir / 'token').read_text().strip()}"}
    daemon.request = functools.partial(daemon.request, headers=headers)


def dev_and_inode(identity):
    return {key: identity[key] for key in ("dev", "inode")}


def label(identity):
    return f"{identity['dev']}:{identity['inode']}"


@pytest.mark.parametrize("order", ["process first", "perfd first"])
def test_every_identity_equals_stat(start_daemon, container, workload, order):
    box = container(namespaces=KINDS)
    daemon = start_daemon(frequency=499) if order == "perfd first" else None
    pid = box.main_pid(box.spawn(workload("chain"), 60), "chain")
    daemon = daemon or start_daemon(frequency=499)

    (group,) = groups(daemon, 1, pid=pid, comm="chain", by="pid,exe,nspid,uid")
    for kind in KINDS:
        assert dev_and_inode(group["ids"][f"{kind}ns"]) == namespace_identity(pid, kind)
    assert dev_and_inode(group["ids"]["cgroup"]) == box.identity()
    expected = {"cgroup": box.cgroup, "exe": str(workload("chain")), "nspid": "1", "uid": "0"}
    assert expected.items() <= group["labels"].items()


def test_unshare_and_setns_in_a_running_process(perfd, spawn, workload):
    process = spawn(
        workload("shift"), 0.2, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    )
    phases = {}
    for _ in range(3):
        phase = process.stdout.readline().strip()
        phases[phase] = {f"{kind}ns": label(namespace_identity(process.pid, kind)) for kind in KINDS}
        process.stdin.write("\n")
    assert phases["before"] == phases["returned"] != phases["unshared"]

    everything = perfd.wait_for_stacks(50, "returned", pid=process.pid)
    inside = perfd.folded(pid=process.pid, **phases["unshared"])
    outside = perfd.folded(pid=process.pid, **phases["before"])
    assert count(inside, "unshared") == count(everything, "unshared") > 50
    assert count(outside, "before") == count(everything, "before") > 50
    assert count(inside, "before") == count(inside, "returned") == count(outside, "unshared") == 0


def test_grouping_by_cgroupns_agrees_with_perf(start_daemon, container, workload, tmp_path):
    daemon = start_daemon(frequency=999)
    top = container(namespaces=())
    script = 'for seconds in 1.5 0.5; do unshare --cgroup "$0" $seconds & done; wait'
    record = [
        "perf",
        "record",
        "--namespaces",
        "-e",
        "cpu-clock",
        "-F",
        "999",
        "-o",
        tmp_path / "data",
        "--",
    ]
    subprocess.run(record + top.command("sh", "-c", script, workload("chain")), check=True)

    report = [
        "perf",
        "report",
        "-i",
        tmp_path / "data",
        "--stdio",
        "-n",
        "--sort=comm,cgroup_id",
    ]
    rows = re.findall(r"(\d+) +chain +(\d+)/0x([0-9a-f]+)", subprocess.check_output(report, text=True))
    expected = {f"{dev}:{int(inode, 16)}": int(samples) for samples, dev, inode in rows}
    assert len(expected) == 2

    def agrees():
        found = daemon.samples(cgroup=top.cgroup, comm="chain", by="cgroupns")["groups"]
        assert {group["labels"]["cgroupns"]: group["samples"] for group in found} == pytest.approx(
            expected, rel=0.1
        )
        return True

    wait_for(agrees)


def test_processes_that_lived_20_ms(perfd, container, workload):
    box = container(files={"/app/brief": workload("chain")})
    box.spawn("sh", "-c", "for i in $(seq 30); do /app/brief 0.02; done; sleep 60")

    stacks = perfd.wait_for_stacks(220, "main", "outer", "middle", "inner", cgroup=box.cgroup, comm="brief")
    assert sum(stack.count for stack in stacks if stack.truncated) <= 2
    found = groups(perfd, 29, cgroup=box.cgroup, comm="brief", by="pid,exe")
    # A sample inside exec can come before the program is mapped.
    assert {group["labels"].get("exe") for group in found} - {None} == {"/app/brief"}
    assert len({group["labels"]["pidns"] for group in found}) == 1


def test_a_fork_keeps_its_parents_mappings(perfd, container, workload):
    box = container()
    box.run(workload("forks"), 20, 0.02, stdout=subprocess.DEVNULL)
    stacks = perfd.wait_for_stacks(120, "main", "child", cgroup=box.cgroup)
    assert not any(stack.truncated for stack in stacks if stack.has("child"))


def test_exec_changes_the_name_and_the_mappings(perfd, spawn, workload):
    spin = "i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done"
    process = spawn("/bin/dash", "-c", f'{spin}; exec "$0" 0.2', workload("chain"))
    stacks = perfd.wait_for_stacks(50, "inner", pid=process.pid)
    assert {stack.comm for stack in stacks if stack.has("inner")} == {"chain"}
    assert {stack.comm for stack in stacks if any(f.startswith("dash+") for f in stack.frames)} == {"dash"}


def test_a_reused_pid_gives_two_groups(perfd, container, workload):
    box = container(namespaces=())
    pid = int(box.run(workload("forks"), 2, 0.1, "same-pid", capture_output=True).stdout)
    first, second = groups(perfd, 2, cgroup=box.cgroup, pid=pid, by="pid")
    assert first["labels"]["pid"] == second["labels"]["pid"] and first["started"] != second["started"]


def test_a_reused_namespace_number_gives_two_groups(perfd, container, workload):
    box = container(namespaces=["uts"])
    numbers = []
    while len(set(numbers)) == len(numbers):
        assert len(numbers) < 40, "the kernel re-used no number"
        command = 'stat -Lc %d:%i /proc/self/ns/uts; exec "$0" 0.05'
        numbers.append(
            box.run("sh", "-c", command, workload("chain"), capture_output=True, text=True).stdout.strip()
        )
    assert len(groups(perfd, 2, cgroup=box.cgroup, comm="chain", utsns=numbers[-1], by="utsns")) == 2


def test_a_zombie_from_before_perfd_keeps_no_namespace_alive(start_daemon, spawn, workload):
    """The new namespace mostly gets the old one's number, and must be dated by its own first process."""
    parent = "import os, sys; os.fork() or os._exit(0); sys.stdin.read(); os.wait()"
    old = spawn("unshare", "--pid", "python3", "-c", parent, stdin=subprocess.PIPE)
    wait_for(lambda: any(") Z " in Path(f"/proc/{pid}/stat").read_text() for pid in children_of(old.pid)))
    daemon = start_daemon(frequency=499)
    wait_for(lambda: daemon.status()["samples"]["stored"] > 0 or spawn(workload("chain"), 0.02).wait())
    old.communicate()
    time.sleep(0.5)  # The kernel frees the number a little later.

    began = time.time()
    process = spawn("unshare", "--uts", "--ipc", "--cgroup", workload("chain"), 0.1)
    for kind in ("utsns", "ipcns", "cgroupns"):
        (group,) = groups(daemon, 1, pid=process.pid, comm="chain", by=kind)
        assert datetime.fromisoformat(group["started"]).timestamp() > began - 0.1


@pytest.mark.parametrize("way", ["thread", "leader"])
def test_threads_have_names_of_their_own(perfd, spawn, workload, way):
    process = spawn(workload("chain"), 0.3, way)
    stacks = perfd.wait_for_stacks(
        80, "thread_main", "inner", pid=process.pid, thread="second", comm="chain"
    )
    assert not any(stack.truncated for stack in stacks)


def test_the_uid_is_the_processs_own(perfd, spawn, workload, public_tmp):
    program = public_tmp / "chain"
    program.write_bytes(workload("chain").read_bytes())
    program.chmod(0o755)
    process = spawn(program, 60, user=NOBODY)
    perfd.wait_for_stacks(50, "inner", pid=process.pid, uid=NOBODY.uid)


def test_a_name_of_arbitrary_bytes_stays_text(perfd, spawn, workload):
    process = spawn(workload("chain"), 60, "plain", os.fsdecode(b'a"\n);\xff<b> \x1b'))
    stacks = perfd.wait_for_stacks(50, "inner", pid=process.pid)
    assert all(stack.frames[0] == "_start" for stack in stacks if stack.has("inner"))
    assert groups(perfd, 1, pid=process.pid, by="comm")[0]["labels"]["comm"] == 'a"\n);\ufffd<b> \x1b'


def test_in_a_pid_namespace_outsiders_are_counted_without_a_pid(start_daemon, container, workload):
    daemon = start_daemon(
        frequency=499, wrapper=["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    )
    box = container(namespaces=())
    box.run(workload("chain"), 0.4)

    show_token(daemon)
    assert "--pid=host" in daemon.status()["features"]["host_processes"]["reason"]
    wait_for(lambda: daemon.samples(cgroup=box.cgroup)["samples"] > 150)
    assert ["pid" in group["labels"] for group in groups(daemon, 1, cgroup=box.cgroup, by="pid")] == [False]
    assert not any(
        "do_idle" in s.kernel and not any("softirq" in f for f in s.kernel) for s in daemon.folded()
    )


def test_in_a_cgroup_namespace_paths_are_never_wrong(container, start_daemon, workload):
    older = container(namespaces=())
    own = container(namespaces=["cgroup", "mnt"])
    remount = 'umount -l /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec "$@"'
    daemon = start_daemon(frequency=499, wrapper=own.command("sh", "-c", remount, "sh"))
    newer = container(namespaces=())
    processes = {box: box.spawn(workload("chain"), 60) for box in (older, newer)}

    show_token(daemon)
    assert "--cgroupns=host" in daemon.status()["features"]["cgroup_paths"]["reason"]
    for box, path in ((older, None), (newer, newer.cgroup)):
        (group,) = groups(daemon, 1, pid=processes[box].pid, comm="chain")
        assert (
            dev_and_inode(group["ids"]["cgroup"]) == box.identity() and group["labels"].get("cgroup") == path
        )


def test_namespaces_that_fork_often_are_held_only_while_they_do(daemon, container):
    box = container(namespaces=("mnt", "net", "uts"))
    shell = box.spawn("sh", "-c", "for i in $(seq 1000000); do (:); done")
    pid = box.main_pid(shell, "sh")
    wait_for(lambda: namespace_identity(pid, "uts") != namespace_identity("self", "uts"))
    mounts, network = (os.readlink(f"/proc/{pid}/ns/{kind}") for kind in ("mnt", "net"))

    def held():
        links = Path(f"/proc/{daemon.pid}/fd").iterdir()
        return {os.path.basename(os.path.realpath(link)) for link in links}

    wait_for(lambda: mounts in held())
    assert network not in held()
    box.stop()
    wait_for(lambda: mounts not in held(), timeout=10)
