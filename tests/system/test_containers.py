"""Labels from real cgroups. The guests have the real runtimes, and the unit tests their files."""

import secrets

from harness import wait_for

SPIN = ["sh", "-c", "while :; do :; done"]


def groups_of(daemon, cgroup, by, at_least=1):
    def enough():
        groups = daemon.samples(cgroup=cgroup, by=by)["groups"]
        return len(groups) >= at_least and groups

    return wait_for(enough)


def test_unit(shared_daemon, container):
    box = container("web.service/workers")
    box.spawn(*SPIN)
    [group] = groups_of(shared_daemon, box.cgroup, "unit,service_name,container")
    assert group["labels"] == {"unit": "web.service", "service_name": "web.service"}


def test_nested_cgroups_count_towards_the_outer_container(shared_daemon, container):
    outer_id, inner_id = secrets.token_hex(32), secrets.token_hex(32)
    outer = container(f"docker-{outer_id}.scope")
    for box in (outer, container(cgroup=f"{outer.cgroup}/system.slice/docker-{inner_id}.scope")):
        box.spawn(*SPIN)

    assert len(groups_of(shared_daemon, outer.cgroup, "cgroup", at_least=2)) == 2
    [group] = groups_of(shared_daemon, outer.cgroup, "container")
    assert (group["labels"]["container"], group["labels"]["container_id"]) == (outer_id[:12], outer_id)
    assert shared_daemon.samples(container_id=inner_id)["samples"] == 0


def test_exited_container_keeps_its_name(shared_daemon, container):
    box = container("systemd-nspawn@brief.service")
    box.spawn(*SPIN)
    groups_of(shared_daemon, box.cgroup, "container")
    box.close()
    [group] = groups_of(shared_daemon, box.cgroup, "container")
    assert group["labels"]["container"] == "brief"
