"""Starting, reloading and stopping, and what perfd says when it cannot."""

import re
import socket
import subprocess

import pytest
from harness import SOURCE, perfd_path, wait_for


def refusal(start_daemon, *arguments, **options):
    daemon = start_daemon(*arguments, wait=False, **options)
    assert daemon.wait() == 1
    return daemon.log


def without(*capabilities):
    return ["setpriv", "--bounding-set", ",".join(f"-{name}" for name in capabilities)]


def check_config(tmp_path, content):
    path = tmp_path / "perfd.conf"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return subprocess.run([perfd_path(), "--config", path, "--check-config"], capture_output=True, text=True)


def test_no_privilege(start_daemon):
    assert re.search("Run perfd as root or give it CAP_", refusal(start_daemon, wrapper=without("all")))


def test_a_port_that_was_asked_for_is_taken(start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        log = refusal(start_daemon, listen=False, args=["--listen", address])
    assert address in log and "the port is taken" in log and "--listen" in log


def test_the_locked_memory_limit(start_daemon):
    wrapper = ["prlimit", "--memlock=0:0", *without("ipc_lock")]
    log = refusal(start_daemon, "[sampling]\nbpf = no\n", frequency=999, wrapper=wrapper)
    assert "locked-memory limit" in log and "CAP_IPC_LOCK" in log


@pytest.mark.parametrize(
    "missing, feature, cure",
    [(["bpf", "sys_admin"], "deep_stacks", "CAP_BPF"), (["setuid"], "user_stacks", "did not start")],
)
def test_a_missing_feature_is_no_reason_to_stop(start_daemon, spawn, workload, missing, feature, cure):
    daemon = start_daemon(frequency=499, wrapper=without(*missing))
    process = spawn(workload("chain"), 60)
    wait_for(lambda: daemon.samples(pid=process.pid)["samples"] > 50)
    state = daemon.status()["features"][feature]
    assert not state["enabled"] and cure in state["reason"]


@pytest.mark.parametrize(
    "content, message",
    [
        (
            "[sampling]\n\nfrequency = fast\n",
            ':3: frequency must be a whole number from 1 to 10000, not "fast"',
        ),
        ("[sampling]\nfrequncy = 9\n", ':2: [sampling] has no setting "frequncy"; it has: frequency'),
        ("frequency = 9\n", ":1: frequency belongs under [sampling]"),
        ("[sampling]\nfrequency = 9\nFrequency = 10\n", ":3: frequency is set twice"),
        ("[server]\nlisten = 9100\n", ":2: listen must be a list of HOST:PORT"),
        ("[server]\nlisten\n", ":2: expected [section] or key = value"),
        ("[history]\nmax_size = 1,5G\n", ":2: max_size must be a size"),
        ("[server]\nsocket = /" + "x" * 5000, ":2: the line is longer than"),
        ("[sampling]\nbpf = no\n".encode("utf-16"), ":1: this is not UTF-8 text"),
        ("#" * 300_000, "is larger than the limit"),
        ("[history]\nretention = 3M\n", ":2: retention must be a time"),
        ("\ufeff[sampling] frequency = 99\n", ":1: a [section] needs a line to itself"),
        ("[labels]\ncontainer = web\n", "cannot set container"),
        ("[labels]\nlimit = 3\n", "cannot set limit"),
        ("[push]\nurl = http://me:s3cr%t@host\n", ":2: url must be an http or https URL\n"),
    ],
    ids=range(15),
)
def test_a_bad_config_line_is_named(tmp_path, content, message):
    result = check_config(tmp_path, content)
    assert result.returncode == 1 and message in result.stderr


def test_a_config_as_people_save_it(start_daemon):
    daemon = start_daemon('\ufeff[ Sampling ]\r\n\r\n   FREQUENCY="77"  # mine\r\n\tBPF =\u00a0Off\r\n')
    status = daemon.status()
    assert status["frequency"] == 77 and not status["features"]["deep_stacks"]["enabled"]


def test_a_comment_does_not_start_inside_quotes(start_daemon):
    written = {"a": '"x #1" # mine', "b": "'x ;1'", "c": "x#1 ; mine", "d": '"x" and "y"'}
    config = "[labels] # ours\n" + "".join(f"{name} = {text}\n" for name, text in written.items())
    daemon = start_daemon(config + "[sampling]\nexclude_cgroups = # none\n")
    (group,) = wait_for(lambda: daemon.samples(by="a,b,c,d")["groups"])
    assert group["labels"] == {"a": "x #1", "b": "x ;1", "c": "x#1", "d": '"x" and "y"'}


def test_a_flag_beats_the_file(start_daemon):
    assert start_daemon("[sampling]\nfrequency = 77\n", frequency=88).status()["frequency"] == 88


def test_the_shipped_config_is_valid_with_every_line_in_force(tmp_path):
    text = re.sub(r"^#(\w+ =)", r"\1", (SOURCE / "config/perfd.conf").read_text(), flags=re.MULTILINE)
    assert check_config(tmp_path, text).returncode == 0


def test_reload_applies_a_good_file_and_survives_a_bad_one(start_daemon, container, workload):
    daemon = start_daemon("[sampling]\nfrequency = 300\n")
    box = container()
    process = box.spawn(workload("chain"), 3)
    daemon.wait_for_stacks(100, "inner", cgroup=box.cgroup)

    daemon.reload("[sampling]\nfrequency = 900\nbpf = no\n")
    wait_for(lambda: daemon.status()["samples"]["frequency_hertz"] == 900)
    daemon.reload("[sampling]\nfrequency = never\n")
    wait_for(lambda: "Keeping the old settings" in daemon.log and ":2: frequency must be" in daemon.log)
    assert daemon.status()["samples"]["frequency_hertz"] == 900

    # Samples of both rates add up to the time that was used.
    process.wait()
    wait_for(
        lambda: daemon.samples(cgroup=box.cgroup)["cpu_seconds"] == pytest.approx(box.cpu_seconds(), rel=0.1)
    )


def test_systemd_hears_of_readiness_life_and_stopping(start_daemon, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(60)
        daemon = start_daemon(env={"NOTIFY_SOCKET": str(tmp_path / "notify"), "WATCHDOG_USEC": "1000000"})
        for expected in (b"READY=1", b"WATCHDOG=1"):
            wait_for(lambda: expected in manager.recv(4096), interval=0)
        daemon.stop()
        wait_for(lambda: b"STOPPING=1" in manager.recv(4096), interval=0)
