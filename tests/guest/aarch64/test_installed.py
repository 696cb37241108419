"""The cross-built tree, as it is installed."""

from harness.machine import SPIN, SPIN_FRAME


def test_profiles_a_debian_program(start_daemon, spawn):
    daemon = start_daemon(binary="/usr/local/bin/perfd")
    daemon.wait_for_stacks(20, SPIN_FRAME, pid=spawn(SPIN).pid)
