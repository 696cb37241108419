"""What needs the kernel to be changed: modules, hidden symbols and the limit on the rate."""

import contextlib
from pathlib import Path

from harness import wait_for
from harness.machine import SPIN, SPIN_FRAME, sh


@contextlib.contextmanager
def kernel_setting(name, value):
    path = Path("/proc/sys/kernel", name)
    old = path.read_text()
    path.write_text(str(value))
    try:
        yield
    finally:
        path.write_text(old)


def test_a_module_that_is_loaded_later_is_named(start_daemon, spawn):
    daemon = start_daemon()
    wait_for(lambda: daemon.status()["features"].get("kernel_names"))
    sh("modprobe", "brd", "rd_nr=1", "rd_size=4096")
    spawn(
        "sh", "-c", "while :; do dd if=/dev/zero of=/dev/ram0 bs=1M count=4 oflag=direct status=none; done"
    )

    daemon.wait_for_stacks(3, "brd_submit_bio_[k]")
    functions = daemon.samples(comm="dd", top=500, by="comm")["groups"][0]["functions"]
    assert {function["file"] for function in functions if function["name"].startswith("brd_")} == {"[brd]"}


def test_hidden_symbols_and_a_low_limit_on_the_rate(start_daemon, spawn):
    with kernel_setting("kptr_restrict", 2), kernel_setting("perf_event_max_sample_rate", 30):
        daemon = start_daemon()
        stacks = daemon.wait_for_stacks(10, SPIN_FRAME, pid=spawn(SPIN).pid)
        status = daemon.status()

    assert "kptr_restrict" in status["features"]["kernel_names"]["reason"]
    assert (
        "30 Hz" in status["features"]["full_rate"]["reason"] and status["samples"]["frequency_hertz"] == 30
    )
    assert {frame for stack in stacks for frame in stack.kernel} <= {"[kernel]"}
