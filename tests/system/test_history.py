"""History in a real perfd: restarts, kills and a full disk. tests/unit/store has the same at speed."""

import random
import time
from pathlib import Path

import pytest
from harness import wait_for
from harness.stacks import count

# Long enough for two commits.
COMMIT_PATIENCE = 120


def burn(daemon, container, workload):
    """Runs a container to its end, and gives a selection of it."""
    box = container()
    box.run(workload("chain"), "0.5")
    selection = {"cgroup": box.cgroup, "from_": "-1h"}
    ended = int(time.time()) + 1
    wait_for(lambda: daemon.samples(from_=ended, until=ended + 1, top=0)["covered_seconds"] > 0)
    daemon.wait_for_stacks(100, "main", "outer", "middle", "inner", **selection)
    return selection


def test_restart_loses_nothing_and_shows_a_gap(daemon, container, workload):
    selection = burn(daemon, container, workload)
    stacks, groups = daemon.folded(**selection), daemon.samples(by="pid", **selection)["groups"]

    daemon.stop()
    stopped = int(time.time()) + 1
    time.sleep(2.5)
    daemon.start()

    assert daemon.folded(**selection) == stacks
    after = daemon.samples(by="pid", **selection)["groups"]
    assert [(g["labels"], g["samples"]) for g in after] == [(g["labels"], g["samples"]) for g in groups]
    assert daemon.samples(from_=stopped, until=stopped + 1)["covered_seconds"] == 0
    assert not any(file.stat().st_mode & 0o077 for file in daemon.state_dir.iterdir())


def test_a_hundred_kills_keep_what_was_committed(daemon, container, workload):
    selection = burn(daemon, container, workload)
    stacks = daemon.folded(**selection)
    commits = daemon.status()["history"]["commits"]
    # One may have been under way.
    wait_for(lambda: daemon.status()["history"]["commits"] >= commits + 2, timeout=COMMIT_PATIENCE)

    # A perfd that starts reads the journal, seals it and commits, so that is when it is killed.
    moments = random.Random(1)
    for _ in range(100):
        daemon.kill()
        daemon.start(wait=False)
        time.sleep(moments.uniform(0, 0.15))
    wait_for(daemon.came_up)
    assert daemon.folded(**selection) == stacks
    assert not list(daemon.state_dir.glob("*damaged*"))


def test_second_perfd_is_refused(daemon, start_daemon):
    with pytest.raises(RuntimeError, match="another perfd is using"):
        start_daemon(args=["--state-dir", daemon.state_dir])
    assert daemon.healthy()


def test_damaged_database_is_set_aside(daemon):
    daemon.stop()
    (daemon.state_dir / "history.db").write_bytes(b"not a database" * 1000)
    daemon.start()

    [aside] = daemon.state_dir.glob("history.db.damaged-*")
    assert aside.read_bytes() == b"not a database" * 1000
    assert aside.name in daemon.get("/status").text


def test_full_disk(start_daemon, container, workload, tmp_path):
    script = f'mount -t tmpfs -o size=8m tmpfs {tmp_path} && exec "$@"'
    daemon = start_daemon(
        frequency=499,
        wrapper=["unshare", "--mount", "sh", "-c", script, "sh"],
        args=["--state-dir", tmp_path],
    )
    filler = Path(f"/proc/{daemon.pid}/root{tmp_path}/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(9 << 20))

    wait_for(lambda: "No space left" in daemon.get("/status").text, timeout=COMMIT_PATIENCE)
    selection = burn(daemon, container, workload)
    before = count(daemon.folded(**selection))

    filler.unlink()
    wait_for(lambda: "No space left" not in daemon.get("/status").text, timeout=COMMIT_PATIENCE)
    assert "History is being written again" in daemon.log
    assert count(daemon.folded(**selection)) == before
