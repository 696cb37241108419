"""perfctl against the known scene, and against the real daemon."""

import gzip
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import unicodedata
from datetime import datetime

import pytest
from harness import NOBODY, SOURCE, Client, count, parse_folded, perfctl_path, wait_for
from scene import ODD_COMM, ODD_FUNCTION, Scene, scene_fixture  # noqa: F401

# A CSI as one C1 character, a right-to-left override, DEL, a tag character and ESC.
HOSTILE_NAME = "\x9b2J\u202e\x7f\U000e0041\x1b"


def flags(parameters):
    return [word for name, value in parameters.items() for word in (f"--{name.replace('_', '-')}", value)]


def cells(text):
    return [re.split(r" {2,}", line.strip()) for line in text.splitlines()]


def assert_inert(text):
    assert not [c for c in text if c != "\n" and unicodedata.category(c) in ("Cc", "Cf")]


def on_terminal(daemon, *arguments, columns=80, interrupt_at=None):
    """The exit status, and all that reaches the terminal."""
    ours, theirs = pty.openpty()
    subprocess.run(["stty", "cols", str(columns)], stdin=theirs, check=True)
    command = [perfctl_path(), "--socket", daemon.socket, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=theirs, stderr=theirs, env={**os.environ, "NO_COLOR": "1"})
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as terminal:
        try:
            while chunk := terminal.read(4096):
                output += chunk
                if interrupt_at and interrupt_at.encode() in output:
                    process.send_signal(signal.SIGINT)
                    interrupt_at = None
        except OSError:  # How a terminal's other side ends.
            pass
    return process.wait(), output.decode().replace("\r\n", "\n")


def test_samples_table(scene):
    rows = cells(scene.perfctl("samples", "--by", "container", *flags(scene.minutes(0))).stdout)
    assert rows[0][0].endswith(": 0.41 cores, 2,460 samples")
    assert rows[2] == "CORES,SHARE,KERNEL,LIMIT,THROTTLED,CONTAINER,TOP PROCESS,TOP FUNCTION".split(",")
    assert rows[3] == ["0.300", "73.2%", "33.3%", "0.50", "6s", "web", "nginx", "67% parse"]
    assert rows[4] == ["0.100", "24.4%", "0.0%", "db", "redis", "100% dictFind"]
    assert rows[5][3] == "(host)"


def test_samples_past_the_limit_are_summed(scene):
    rows = cells(scene.perfctl("samples", "--by=comm", "-n1", "--top", 2, *flags(scene.minutes(0))).stdout)
    assert [row[-1] for row in rows[3:]] == ["67% parse", "33% sys_write [k]", "(2 more)"]
    assert rows[-1][0] == "0.110"


def test_samples_of_another_event(scene):
    rows = cells(scene.perfctl("samples", "-e", "my-probe", "--by", "comm", *flags(scene.minutes(0))).stdout)
    assert rows[2][0] == "VALUE"
    assert rows[3][0] == "12,000" and rows[3][-1] == "100% dictFind"


@pytest.mark.parametrize(
    "arguments, samples",
    [
        (["--container", "web"], 1800),
        (["--pid=200"], 600),
        (["--service-name", "db"], 600),
        (["--service_name", "db"], 600),
        (["--region", "eu"], 2460),
        (["--region", "us"], 0),
        (["--comm", ODD_COMM], 60),
        (["--match", '{comm=~"ng.*|re.*"}', "--focus", "^(sys_.+|dict)"], 1200),
    ],
)
def test_every_label_is_a_flag(scene, arguments, samples):
    reply = json.loads(scene.perfctl("samples", "--json", *arguments, *flags(scene.minutes(0))).stdout)
    assert reply["samples"] == samples


@pytest.mark.parametrize("command", ["samples", "profile", "diff", "counters", "labels"])
def test_json_is_the_reply_itself(scene, command):
    parameters = scene.minutes(0) | (scene.minutes(2, prefix="base_") if command == "diff" else {})
    printed = scene.perfctl("--json", command, *flags(parameters)).stdout
    assert json.loads(printed) == scene.json(f"/{command}", **parameters)


def test_profile_as_text(scene):
    text = scene.perfctl("profile", "--container", "web", *flags(scene.minutes(0))).stdout
    assert text.splitlines()[2:] == [
        " TOTAL   SELF  CALL TREE",
        "100.0%         nginx",
        "100.0%         main",
        "100.0%         handle",
        " 66.7%  66.7%  + parse",
        " 33.3%  33.3%  + sys_write [k]",
        "",
        " SELF  TOTAL  CORES  FUNCTION       FILE",
        "66.7%  66.7%  0.200  parse          nginx",
        "33.3%  33.3%  0.100  sys_write [k]  [kernel]",
    ]


def test_small_calls_are_left_out_of_the_tree(scene):
    text = scene.perfctl("profile", "--min-percent", 30, "--top", 0, *flags(scene.minutes(0))).stdout
    assert [row[-1] for row in cells(text.strip())[3:]] == ["nginx", "main", "handle", "parse"]


def test_the_name_of_a_file_picks_its_format(scene, tmp_path):
    for name in ("a.folded", "a.pb.gz", "a.json", "a.html", "a.txt"):
        result = scene.perfctl(
            "profile", "--container", "db", "-o", tmp_path / name, *flags(scene.minutes(0))
        )
        assert result.stdout == ""
    assert (tmp_path / "a.folded").read_text() == "redis;main;dictFind 600\n"
    assert b"dictFind" in gzip.decompress((tmp_path / "a.pb.gz").read_bytes())
    assert json.loads((tmp_path / "a.json").read_text())["samples"] == 600
    assert (tmp_path / "a.html").read_text().startswith("<!DOCTYPE html>")
    assert "CALL TREE" in (tmp_path / "a.txt").read_text()


def test_an_empty_file_is_reported(scene, tmp_path):
    assert (
        "No samples match"
        in scene.perfctl("profile", "--container", "wbe", "-o", tmp_path / "a.html").stderr
    )


def test_a_failure_keeps_the_earlier_file(scene, tmp_path):
    (file := tmp_path / "a.html").write_text("earlier")
    assert scene.perfctl("profile", "--from", "never", "-o", file, check=False).returncode == 2
    assert file.read_text() == "earlier"


@pytest.mark.parametrize("path, cause", [("/dev/full", "No space left"), ("/nowhere/a", "No such file")])
def test_a_failed_write_is_an_error(scene, path, cause):
    result = scene.perfctl("profile", "--format", "html", "-o", path, check=False)
    assert result.returncode == 1 and cause in result.stderr and "Wrote" not in result.stderr


def test_diff(scene):
    ranges = flags(scene.minutes(2) | scene.minutes(0, prefix="base_"))
    rows = cells(scene.perfctl("diff", "--container", "web", *ranges).stdout)
    assert rows[4] == ["+0.200", "0.200", "0.400", "+13.3%", "parse", "nginx"]
    assert ["~+0.000", "0.100", "0.100", "-13.3%", "sys_write [k]", "[kernel]"] in rows
    assert cells(scene.perfctl("diff", "--stacks", *ranges).stdout)[4][-1] == "main;handle;parse"


def test_counters(scene):
    text = scene.perfctl("counters", *flags(scene.minutes(0))).stdout
    rows = cells(text)
    assert rows[2:5] == [
        ["CPU", "CYCLES", "INSTRUCTIONS", "MINOR-FAULTS"],
        ["0", "60,000*", "120,000*"],
        ["1", "not counted", "420"],
    ]
    assert rows[6:8] == [["CPU", "IPC"], ["0", "2.00"]]
    assert ["0", "cycles", "30,000", "50.0%", "60,000"] in rows

    text = scene.perfctl("counters", "--by", "container", *flags(scene.minutes(0))).stdout
    assert ["web", "~300"] in cells(text) and "estimated" in text


def test_counters_tell_the_host_from_the_rest():
    with Scene(args=["--containers", 5]) as host:
        names = [row[0] for row in cells(host.perfctl("counters", "--by", "container").stdout)[3:-2]]
        assert "(host)" in names and "(rest)" not in names
        for limit in range(1, len(names)):
            rows = cells(
                host.perfctl("counters", "--by", "container", "-n", limit, *flags(host.minutes(0))).stdout
            )
            assert [row[0] == "(rest)" for row in rows[3:-2]] == [False] * limit + [True]


def test_labels(scene):
    assert {"container", "region"} <= set(scene.perfctl("labels").stdout.split())
    assert scene.perfctl("labels", "container").stdout == "db\nweb\n"


def test_a_gap_is_not_shown_as_idleness(scene):
    assert "not sampling in this range" in scene.perfctl("samples", *flags(scene.minutes(1))).stderr
    assert "for 60s of these 2m 00s" in scene.perfctl("samples", *flags(scene.minutes(0, 2))).stderr


def test_status_and_token(scene):
    assert re.search(r"^state +sampling at 49 Hz", scene.perfctl("status").stdout, re.MULTILINE)
    assert json.loads(scene.perfctl("status", "--json").stdout)["access"] == "admin"
    assert scene.perfctl("token").stdout == f"{scene.token}\n"


def test_a_user_without_privilege(scene, public_tmp):
    options = {"executable": shutil.copy(perfctl_path(), public_tmp), **NOBODY.popen_arguments()}

    result = scene.perfctl("samples", **options)
    assert "web" in result.stdout and "parse" not in result.stdout and "To see functions" in result.stderr
    for command in ("profile", "token"):
        result = scene.perfctl(command, check=False, **options)
        assert (result.returncode, result.stdout) == (4, "") and "sudo" in result.stderr


@pytest.mark.parametrize(
    "arguments, words",
    [
        ([], "name a command"),
        (["smaples"], "not a command"),
        (["--container", "web", "samples"], "the command comes first"),
        (["samples", "web"], 'does not take "web"'),
        (["samples", "--jsno"], "--jsno is not an option"),
        (["samples", "-x"], "-x is not an option"),
        (["samples", "--namespace", "a"], "k8s_namespace"),
        (["samples", "--by"], "--by needs a value"),
        (["samples", "--by", "--json"], "--by needs a value"),
        (["samples", "--json=1"], "takes no value"),
        (["samples", "--pid", "1", "--pid", "2"], "given twice"),
        (["samples", "--from", "yesterday"], "from must be"),
        (["samples", "--seconds", "0"], "from 1 to a day"),
        (["samples", "--seconds", "5", "--from", "-1m"], "neither --from"),
        (["samples", "--seconds", "1h", "--colour", "red"], "colour"),
        (["samples", "--\x1b[2J", "1"], "\\x1b[2J"),
        (["status", "--pid", "1"], "not an option of status"),
        (["profile", "-o", "a.svg"], "tells no format"),
        (["profile", "--format", "svg"], "not a format"),
        (["profile", "--format", "html", "--json"], "contradict"),
        (["profile", "--min-percent", "nan"], "from 0 to 100"),
        (["diff"], "--base-from"),
        (["top"], "needs a terminal"),
        (["top", "--delay", "0"], "from 1s"),
        (["profile", "--seconds", "1h", "--top", "x"], "--top takes a whole number"),
    ],
)
def test_mistakes(scene, arguments, words):
    result = scene.perfctl(*arguments, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
    assert_inert(result.stderr)


def test_a_file_that_cannot_be_written_is_named_before_the_wait(scene, tmp_path):
    result = scene.perfctl("profile", "--seconds", "1h", "-o", tmp_path / "absent/a.html", check=False)
    assert result.returncode == 1 and "absent/a.html: No such file" in result.stderr


def test_without_perfd(tmp_path):
    result = Client(tmp_path / "absent.sock").perfctl("status", check=False)
    assert result.returncode == 3
    assert "absent.sock: No such file" in result.stderr and "systemctl start perfd" in result.stderr


def test_a_proxy_in_the_environment_is_ignored(scene):
    scene.perfctl("status", env={**os.environ, "http_proxy": "http://127.0.0.1:1", "no_proxy": ""})


@pytest.mark.parametrize("columns", [80, 100])
def test_tables_fit_the_terminal(scene, columns):
    status, text = on_terminal(scene, "samples", *flags(scene.minutes(0)), columns=columns)
    assert status == 0
    assert max(map(len, text.splitlines())) <= columns
    assert re.search(r"  \.\.a+\.scope  ", text) and "100% dictFind" in text


@pytest.mark.parametrize("name", ["pprof", "html"])
def test_only_text_goes_to_a_terminal(scene, name):
    status, text = on_terminal(scene, "profile", "--format", name)
    assert status == 2 and "-o FILE" in text


def test_hostile_functions_are_inert(scene):
    for arguments in (["samples"], ["profile"], ["profile", "--format=folded"], ["diff", "--base-match={}"]):
        text = scene.perfctl(*arguments).stdout
        assert "é" in text
        assert_inert(text)
    assert ODD_FUNCTION in [
        row["label"] for row in json.loads(scene.perfctl("profile", "--json").stdout)["rows"]
    ]


def test_a_hostile_process_name_is_inert(daemon, container, workload, public_tmp):
    box = container()
    box.spawn(shutil.copy(workload("chain"), public_tmp / HOSTILE_NAME), 0.3)
    wait_for(lambda: daemon.samples(cgroup=box.cgroup, comm=HOSTILE_NAME)["samples"])

    for arguments in (["samples"], ["profile"], ["profile", "--format=folded"], ["labels", "comm"]):
        _, text = on_terminal(daemon, *arguments, "--cgroup", box.cgroup, columns=300)
        assert "2J\\u202e" in text
        assert_inert(text)
    for arguments in (["samples", "--by=comm"], ["profile", "--by=comm"], ["labels", "comm"]):
        _, text = on_terminal(daemon, *arguments, "--cgroup", box.cgroup, "--json")
        assert json.dumps(HOSTILE_NAME) in json.dumps(json.loads(text))
        assert_inert(text)
    assert_inert(daemon.perfctl("profile", "--comm", HOSTILE_NAME, "--format=html").stdout)


def test_seconds_shows_only_what_comes_next(daemon, container, workload):
    box = container()
    box.run(workload("chain-other"), "0.2")
    daemon.wait_for_stacks(1, "other", cgroup=box.cgroup)
    box.spawn(workload("chain"), 30)

    result = daemon.perfctl("profile", "--cgroup", box.cgroup, "--seconds", 2, "--format", "folded")
    stacks = parse_folded(result.stdout)
    assert count(stacks, "outer", "middle", "inner") > 0 and count(stacks, "other") == 0
    assert result.stderr == ""


def test_seconds_shows_progress_and_ends_early(scene):
    status, text = on_terminal(scene, "samples", "--seconds", "1h", "--json", interrupt_at="] 1/3600 s")
    reply = json.loads(text[text.index("{") :])
    length = (datetime.fromisoformat(reply["until"]) - datetime.fromisoformat(reply["from"])).total_seconds()
    assert status == 0 and 2 <= length < 100
    assert reply["samples"] == 61 * length


def help_text(*command):
    return subprocess.run(
        [perfctl_path(), *command, "--help"], capture_output=True, text=True, check=True
    ).stdout


def test_the_manual_has_every_command_and_option():
    for page in (SOURCE / "man").glob("perf*"):
        assert (
            subprocess.run(["man", "--warnings", "-l", page], capture_output=True, check=True).stderr == b""
        )

    manual = (SOURCE / "man/perfctl.1").read_text().replace("\\-", "-")
    commands = re.findall(r"^  ([a-z]+) ", help_text(), re.MULTILINE)
    assert len(commands) >= 8
    for command in commands:
        assert re.search(rf"^\.BR? {command}\b", manual, re.MULTILINE), command
        for option in re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", help_text(command), re.MULTILINE):
            assert re.search(rf"^\.B.*{option}\b", manual, re.MULTILINE), option


def complete(scene, *words):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _perfctl; printf "%s\\n" "${COMPREPLY[@]}"
    """
    line = [perfctl_path(), "--socket", scene.socket, *words]
    command = ["bash", "-c", script, "bash", SOURCE / "cli/completion.bash", *line]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


@pytest.mark.parametrize(
    "words, expected",
    [
        (["s"], ["samples", "status"]),
        (["diff", "--base-"], ["--base-from", "--base-until", "--base-match"]),
        (["samples", "--reg"], ["--region"]),
        (["samples", "--k8s"], ["--k8s-namespace"]),
        (["samples", "--container", ""], ["db", "web"]),
        (["samples", "--container", "=", "w"], ["web"]),
        (["samples", "--image", "nginx", ":"], ["1"]),
        (["samples", "--by", "pid,thr"], ["pid,thread"]),
        (["samples", "--event", "m"], ["my-probe"]),
        (["probe", ""], ["list", "add", "remove"]),
        (["probe", "add", "--record", "kr"], ["kretprobe:"]),
        (["recorder", "--format", "tr"], ["trace"]),
        (["profile", "--format", "p"], ["pprof"]),
        (["labels", "reg"], ["region"]),
        (["samples", "--comm", "<"], [r"\</script\>\;\"\\x0a"]),
    ],
)
def test_completion(scene, words, expected):
    assert complete(scene, *words) == expected
