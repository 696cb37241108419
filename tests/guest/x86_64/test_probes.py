"""kprobes and the function tracer, and every kind of probe under the shipped unit."""

import contextlib
from pathlib import Path

from harness import count, wait_for
from harness.machine import running_service
from harness.probing import add_probes, held, private_copy, probe_counts, probes_of, refusal, release

GETPGID = "__x64_sys_getpgid"


@contextlib.contextmanager
def one_cpu():
    online = Path("/sys/devices/system/cpu/cpu1/online")
    online.write_text("0")
    try:
        yield
    finally:
        online.write_text("1")


def kernel_hooks():
    files = [
        "debug/kprobes/list",
        "tracing/enabled_functions",
        "tracing/kprobe_events",
        "tracing/uprobe_events",
    ]
    return [Path("/sys/kernel", name).read_text() for name in files]


def gains(client, process):
    """The shell that holds the workload makes calls of its own, before it is released."""
    before = probe_counts(client)
    release(process)
    return {name: total - before[name] for name, total in probe_counts(client).items()}


def test_every_kind_under_the_shipped_unit(container, tmp_path):
    program, box = private_copy("events/exercise", tmp_path), container(namespaces=[])
    process = held(box.spawn, program, "syscalls", 20, 20000)
    config = f"[probes]\nppid = function:*_sys_getppid cgroup={box.cgroup}\n"
    mixed = [
        {"name": "entry", "probe": f"kprobe:{GETPGID}"},
        {"name": "user", "probe": f"uprobe:{program}:call_kernel"},
        {"name": "pgid", "probe": "function:__x64_sys_get?gid", "record": True},
        {"name": "point", "probe": "tracepoint:syscalls:sys_enter_getppid"},
        {"name": "return", "probe": f"kretprobe:{GETPGID}"},
    ]

    # The kernel patches all its functions for each CPU of a function probe, which is slow in an emulator.
    with one_cpu(), running_service(config) as service:
        wait_for(lambda: probes_of(service)["ppid"]["state"] != "placing", interval=2)
        service.get("/probes", method="POST", body=[{**probe, "cgroup": box.cgroup} for probe in mixed])
        assert gains(service, process) == {
            "entry": 20,
            "user": 80,
            "ppid": 80,
            "point": 80,
            "return": 20,
            "pgid": 20,
        }

        stacks = service.wait_for_stacks(20, "seldom", event="entry", pid=process.pid)
        assert all(stack.kernel[-1] == GETPGID and not stack.truncated for stack in stacks)
        service.wait_for_stacks(20, "seldom", event="return", pid=process.pid)

        stacks = service.wait_for_stacks(80, event="ppid", pid=process.pid)
        assert count(stacks) == 80 and all(stack.kernel[-1].endswith("_sys_getppid") for stack in stacks)
        assert {stack.user for stack in stacks} == {("[truncated]", "getppid")}
        events = service.json("/recorder", pid=process.pid)["events"]
        assert [event["stack"][-1]["name"] for event in events] == [GETPGID] * 20

        # With no cgroup, the path is the host's, though the unit has a /tmp of its own.
        assert str(program).startswith(("/tmp/", "/var/tmp/"))
        add_probes(service, f"host=uprobe:{program}:seldom")


def test_errors_hotplug_and_kill(start_daemon, container, tmp_path):
    hooks = kernel_hooks()
    program, box = private_copy("events/exercise", tmp_path), container(namespaces=[])
    with one_cpu():
        daemon = start_daemon()
        assert f"near names: {GETPGID}" in refusal(daemon, "kprobe:__x64_sys_getpgit")
        assert "has no function" in refusal(daemon, "function:no_such_*")
        assert "does not allow" in refusal(daemon, "kprobe:do_int3")
        add_probes(daemon, f"entry=kprobe:{GETPGID}", cgroup=box.cgroup)

    def counted_on_the_new_cpu():
        process = held(box.spawn, "taskset", "-c", 1, program, "syscalls", 10)
        return gains(daemon, process) == {"entry": 10}

    wait_for(counted_on_the_new_cpu, interval=0.5)
    assert kernel_hooks() != hooks
    daemon.kill()
    wait_for(lambda: kernel_hooks() == hooks)
