"""The cross-built tree, as it is installed."""

from pathlib import Path

from harness.machine import SPIN, SPIN_FRAME


def test_profiles_a_cgroup_before_any_controller_is_enabled(start_daemon, container):
    assert not Path("/sys/fs/cgroup/cgroup.subtree_control").read_text().strip()
    daemon = start_daemon(binary="/usr/local/bin/perfd")
    box = container(namespaces=())
    box.spawn(*SPIN)
    daemon.wait_for_stacks(20, SPIN_FRAME, cgroup=box.cgroup)
