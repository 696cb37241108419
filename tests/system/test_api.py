"""The JSON and folded endpoints, on a scene whose every figure is known."""

import socket
from urllib.parse import urlencode

import pytest
from harness import Daemon, free_port, request
from scene import ODD_CGROUP, ODD_COMM, ODD_FUNCTION, Scene, curl, scene_fixture  # noqa: F401


def tree(rows, *fields):
    """The rows by their path from the root."""
    path, found = [], {}
    for row in rows:
        assert row["level"] <= len(path)
        path[row["level"] :] = [row["label"]]
        found[";".join(path)] = tuple(row[field] for field in fields)
    return found


def test_samples(scene):
    reply = scene.samples(**scene.minutes(0))
    assert (reply["api"], reply["event"], reply["restricted"]) == (1, "cpu", False)
    assert (reply["samples"], reply["covered_seconds"], reply["lost"]) == (2460, 60, 0)
    assert "other" not in reply

    web, db, odd = reply["groups"]
    assert (web["labels"]["container"], web["labels"]["image"]) == ("web", "nginx:1")
    assert web["ids"] == {"cgroup": {"dev": 30, "inode": 101}}
    assert (web["samples"], web["kernel_samples"], web["cpu_seconds"], web["cores"]) == (1800, 600, 18, 0.3)
    assert web["functions"][:2] == [
        {"name": "parse", "file": "nginx", "kind": "native", "self": 1200, "total": 1200},
        {"name": "sys_write", "file": "[kernel]", "kind": "kernel", "self": 600, "total": 600},
    ]
    (process,) = web["processes"]
    assert (process["pid"], process["comm"], process["samples"]) == (100, "nginx", 1800)
    assert (process["pidns"], process["cgroupns"]) == ({"dev": 4, "inode": 5000}, {"dev": 4, "inode": 5001})
    assert (web["limit_cores"], web["throttled_seconds"], web["pressure_seconds"]) == (0.5, 6, 12)
    assert "limit_cores" not in db and "throttled_seconds" not in db
    assert odd["labels"]["cgroup"] == ODD_CGROUP
    assert (odd["processes"][0]["comm"], odd["functions"][0]["name"]) == (ODD_COMM, ODD_FUNCTION)


def test_samples_past_the_limit_are_summed(scene):
    reply = scene.samples(**scene.minutes(0, 2), limit=1, by="pid")
    assert [group["labels"]["pid"] for group in reply["groups"]] == ["100"]
    assert reply["other"] == {
        "groups": 2,
        "samples": 660,
        "kernel_samples": 0,
        "cpu_seconds": 6.6,
        "cores": 0.11,
    }


def test_other_events_count_in_their_own_unit(scene):
    assert scene.json("/events")["events"] == [
        {"name": "cpu", "unit": "nanoseconds"},
        {"name": "my-probe", "unit": "count"},
    ]
    selection = {**scene.minutes(0), "event": "my-probe"}
    (db,) = scene.samples(**selection)["groups"]
    assert (db["samples"], db["value"], db["unit"], db["functions"][0]["self"]) == (
        120,
        12000,
        "count",
        12000,
    )
    assert "cores" not in db
    assert scene.get("/profile", format="folded", **selection).text == "redis;main;dictFind 12000\n"
    assert scene.json("/series", step="1m", **selection)["groups"][0]["values"] == [12000]


def test_profile_rows(scene):
    reply = scene.json("/profile", **scene.minutes(0), container="web")
    assert reply["unit"] == "nanoseconds"
    assert tree(reply["rows"], "value", "self", "samples", "kind") == {
        "total": (18e9, 0, 1800, "root"),
        "total;main": (18e9, 0, 1800, "native"),
        "total;main;handle": (18e9, 0, 1800, "native"),
        "total;main;handle;parse": (12e9, 12e9, 1200, "native"),
        "total;main;handle;sys_write": (6e9, 6e9, 600, "kernel"),
    }


def test_profile_rows_by_group(scene):
    rows = tree(scene.json("/profile", **scene.minutes(0), by="container")["rows"], "samples")
    assert (rows["total"], rows["total;web"], rows["total;db;main;dictFind"]) == ((2460,), (1800,), (600,))
    assert rows[f"total;[no container];[truncated];{ODD_FUNCTION}"] == (60,)
    rows = tree(scene.json("/profile", **scene.minutes(0), by="container", limit=1)["rows"], "samples")
    assert rows["total;[other]"] == (660,)


def test_pruning_keeps_the_total(scene):
    rows = scene.json("/profile", **scene.minutes(0), max_nodes=3)["rows"]
    assert len(rows) <= 3
    assert sum(row["self"] for row in rows) == rows[0]["value"] == 24.6e9


def test_empty_profile_has_a_root(scene):
    assert tree(scene.json("/profile", **scene.minutes(1))["rows"], "value") == {"total": (0,)}
    assert scene.get("/profile", **scene.minutes(1), format="folded").body == b""


def test_folded(scene):
    assert scene.get("/profile", **scene.minutes(0), format="folded").text.split("\n") == [
        "nginx;main;handle;parse 1200",
        "nginx;main;handle;sys_write_[k] 600",
        "redis;main;dictFind 600",
        '</script>:"\\x0a;[truncated];f<[u8: 4]>\\x0a"é\\x1b</script> 60',
        "",
    ]
    text = scene.get("/profile", **scene.minutes(0), format="folded", by="image", pid=200, lines="true").text
    assert text == "redis:7;redis;main;dictFind:42 600\n"


def test_series_shows_gaps(scene):
    reply = scene.json("/series", **scene.minutes(0, 3), step="1m", by="container", limit=1)
    assert (reply["unit"], reply["step_seconds"], reply["covered"]) == ("cores", 60, [60, 0, 60])
    assert reply["times"] == [scene.begin, scene.begin + 60, scene.begin + 120]
    (web,) = reply["groups"]
    assert (web["labels"]["container"], web["values"]) == ("web", [0.3, None, 0.5])
    assert web["limit_cores"][::2] == [0.5, 0.5] and web["throttled_seconds"][::2] == [6, 6]
    assert reply["other"]["values"] == [0.11, None, 0.11]


def test_series_follows_a_function(scene):
    (line,) = scene.json("/series", **scene.minutes(0, 3), step="1m", by="", focus="^parse$")["groups"]
    assert line["values"] == [0.2, None, 0.4]


def test_diff_of_two_times(scene):
    reply = scene.json("/diff", **scene.minutes(2, 4), **scene.minutes(0, prefix="base_"), container="web")
    assert (reply["samples"], reply["base"]["samples"], reply["total"]["delta_cores"]) == (6000, 1800, 0.2)
    changes = {function["name"]: function for function in reply["functions"]}
    parse, write = reply["functions"][0], changes["sys_write"]
    assert (parse["name"], parse["base_cores"], parse["cores"], parse["noise"]) == ("parse", 0.2, 0.4, False)
    assert (parse["base_share"], parse["share"], parse["delta_share"]) == (0.666667, 0.8, 0.133333)
    assert (write["delta_cores"], write["noise"], write["share_noise"]) == (0, True, False)
    assert reply["stacks"][0]["frames"] == ["main", "handle", "parse"]
    assert tree(reply["rows"], "base_samples", "samples")["total;main;handle;parse"] == (1200, 4800)


def test_diff_of_two_selections(scene):
    reply = scene.json("/diff", **scene.minutes(0), container="web", base_match='{container="db"}')
    changes = {function["name"]: function["delta_cores"] for function in reply["functions"]}
    assert (changes["parse"], changes["dictFind"]) == (0.2, -0.1)


def test_counters_by_cpu(scene):
    reply = scene.json("/counters", **scene.minutes(0))
    rows = {(row["labels"]["cpu"], row["event"]): row for row in reply["counters"]}
    cycles = rows["0", "cycles"]
    assert (cycles["raw"], cycles["value"], cycles["estimated"]) == (30000, 60000, False)
    assert (cycles["enabled_ns"], cycles["running_ns"]) == (60e9, 30e9)
    assert rows["1", "cycles"]["value"] is None
    assert [(row["labels"]["cpu"], row["ipc"]) for row in reply["ratios"]] == [("0", 2)]


def test_counters_by_cgroup(scene):
    (row,) = scene.json("/counters", **scene.minutes(0), by="cgroup", event="minor-faults")["counters"]
    assert (row["labels"]["container"], row["value"], row["estimated"]) == ("web", 300, True)


def test_labels(scene):
    assert {"pid", "cgroupns", "service_name", "region"} <= set(scene.json("/labels")["labels"])
    assert scene.json("/labels/container")["values"] == ["db", "web"]
    assert scene.json("/labels/comm", match='{image=~"redis.*"}')["values"] == ["redis"]


def test_targets_lead_to_one_container_each(scene):
    targets = scene.json("/targets", tcp=True)
    assert [target["labels"]["service_name"] for target in targets] == ["web", "db"]
    assert targets[1]["targets"] == [f"127.0.0.1:{scene.port}"]
    selection = {
        name.removeprefix("__param_"): value
        for name, value in targets[1]["labels"].items()
        if name.startswith("__param_")
    }
    assert scene.samples(**scene.minutes(0), **selection)["samples"] == 600


def test_status(scene):
    status = scene.status()
    assert (status["access"], status["sampling"], status["frequency"]) == ("admin", True, 49)
    assert status["features"]["tcp"] == {"enabled": True}
    assert "url" in status["features"]["push"]["reason"]
    assert status["cost"]["cpu_seconds"] > 0 and status["cost"]["memory_bytes"] > 100_000
    assert scene.status()["http"]["requests"] == status["http"]["requests"] + 1


@pytest.mark.parametrize(
    "method, target, status, words",
    [
        ("GET", "/samples?namespace=x", 400, "k8s_namespace"),
        ("GET", "/samples?by=nope", 400, "nope"),
        ("GET", "/samples?from=yesterday", 400, "now-1h"),
        ("GET", "/samples?match=%7Bcomm", 400, ""),
        ("GET", "/samples?event=nope", 400, "nope"),
        ("GET", "/samples?step=1s", 400, "step"),
        ("GET", "/samples?comm=a%00b", 400, "NUL"),
        ("GET", "/samples?comm=%ff", 400, "UTF-8"),
        ("GET", "/samples?comm=100%", 400, "%25"),
        ("GET", "/profile?format=svg", 400, "folded"),
        ("GET", "/profile?format=json&format=folded", 400, "twice"),
        ("GET", "/profile?max_nodes=-1", 400, "max_nodes"),
        ("GET", "/series?step=0", 400, "step"),
        ("GET", "/diff", 400, "base_"),
        ("GET", "/labels/nope", 400, "nope"),
        ("GET", "/labels?nope=1", 400, "nope"),
        ("GET", "/status?verbose", 400, "verbose"),
        ("GET", "/debug/pprof/profile?seconds=0", 400, "seconds"),
        ("GET", "/debug/pprof/profile?seconds=300&by=nope", 400, "nope"),
        ("GET", "/debug/pprof/profile?from=-1h", 400, "seconds"),
        ("GET", "/nowhere", 404, "/samples"),
        ("POST", "/nowhere", 404, "/nowhere"),
        ("DELETE", "/samples", 405, "GET"),
    ],
)
def test_mistakes_are_named(scene, method, target, status, words):
    reply = scene.request(target, method=method)
    assert (reply.status, reply.headers["Content-Type"]) == (status, "application/json")
    assert words in reply.json()["error"]


def test_page_is_served_under_a_strict_policy(scene):
    reply = scene.get("/?state=anything")
    assert reply.headers.get_content_type() == "text/html"
    assert "default-src 'none'; script-src 'self';" in reply.headers["Content-Security-Policy"]
    assert scene.get("/style.css").headers.get_content_type() == "text/css"


def test_html_profile_keeps_names_as_text(scene):
    page = scene.get("/profile", format="html", comm=ODD_COMM).text
    assert "[truncated]" in page and page.count("</script>") == page.count("<script")


def assert_head_has_no_body(scene, target):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(scene.socket))
        client.sendall(
            f"HEAD {target} HTTP/1.1\r\nHost: localhost\r\n\r\nGET /healthz HTTP/1.0\r\n\r\n".encode()
        )
        headers, _, rest = client.makefile("rb").read().partition(b"\r\n\r\n")
    assert headers.startswith(b"HTTP/1.1 200")
    assert rest.startswith(b"HTTP/1.1 200") or (rest == b"" and b"Connection: close" in headers)


def test_big_replies_are_whole_however_they_are_coded():
    with Scene(args=["--wide", 20_000]) as scene:
        assert len(scene.folded(**scene.minutes(0), cgroup="/wide")) == 20_000
        rows = scene.json("/profile", **scene.minutes(0), cgroup="/wide", max_nodes=0)["rows"]
        assert sum(row["self"] > 0 for row in rows) == 20_000

        for form, nodes, framing in (("json", 0, "chunked"), ("folded", 0, "chunked"), ("json", 5000, None)):
            target = "/profile?" + urlencode({**scene.minutes(0), "format": form, "max_nodes": nodes})
            assert_head_has_no_body(scene, target)
            assert scene.get(target).headers["Transfer-Encoding"] == framing
            plain = scene.get(target).text
            for offer, coding in [("gzip", "gzip"), ("gzip, zstd", "zstd"), ("gzip;q=0, br", None)]:
                headers = {"Accept-Encoding": offer}
                assert scene.get(target, headers=headers).headers["Content-Encoding"] == coding
                assert curl(scene.url + target, "--compressed", headers=headers) == (200, plain)


def refusal(daemon: Daemon):
    try:
        assert daemon.start(wait=False).wait() == 1
        return daemon.log
    finally:
        daemon.close()


def test_socket_of_a_running_perfd_is_left_alone(scene):
    assert "another perfd" in refusal(Scene(args=["--socket", scene.socket]))
    assert scene.healthy()


def test_socket_of_another_program_is_left_alone(public_tmp):
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(public_tmp / "socket"))
        other.listen()
        assert "is listening" in refusal(Scene(args=["--socket", public_tmp / "socket"]))
        assert (public_tmp / "socket").exists()
    (public_tmp / "file").write_text("precious")
    assert "not a socket" in refusal(Scene(args=["--socket", public_tmp / "file"]))


def test_socket_and_token_come_back_after_a_kill():
    with Scene() as scene:
        token = scene.token
        scene.kill()
        assert scene.start().json("/token")["token"] == token
        scene.stop()
        assert not scene.socket.exists()


def test_taken_port_that_was_asked_for_is_fatal(scene):
    assert "port is taken" in refusal(Scene(args=["--listen", f"127.0.0.1:{scene.port}"]))


def test_taken_default_port_is_not_fatal():
    occupy = (
        "import os, socket, sys; os.system('ip link set lo up');"
        "taken = socket.create_server(('127.0.0.1', 9100)); taken.set_inheritable(True);"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    with Scene(listen=False, wrapper=["unshare", "--net", "/usr/bin/python3", "-c", occupy]) as scene:
        assert "node_exporter" in scene.status()["features"]["tcp"]["reason"]
        assert "--listen" in scene.log
        assert f":{9100:04X} " not in open(f"/proc/{scene.pid}/net/tcp6").read()


def test_every_address_of_a_name_is_served(tmp_path):
    (tmp_path / "hosts").write_text("127.0.0.1 twice\n127.0.0.2 twice\n127.0.0.1 twice\n")
    wrapper = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount --bind "$0" /etc/hosts && exec "$@"',
        tmp_path / "hosts",
    ]
    port = free_port()
    with Scene(f"[server]\nlisten = twice:{port}\n", listen=False, wrapper=wrapper):
        for address in ("127.0.0.1", "127.0.0.2"):
            assert request((address, port), "/status").json()["access"] == "read"


def test_socket_from_systemd(public_tmp):
    activate = (
        "import os, socket, sys; passed = socket.socket(socket.AF_UNIX); passed.bind(sys.argv[1]);"
        "passed.listen(); assert passed.fileno() == 3; passed.set_inheritable(True);"
        "os.execve(sys.argv[2], sys.argv[2:], dict(os.environ, LISTEN_FDS='1', LISTEN_PID=str(os.getpid())))"
    )
    path = public_tmp / "passed"
    scene = Scene(
        wrapper=["/usr/bin/python3", "-c", activate, path], args=["--socket", public_tmp / "unused"]
    )
    scene.socket = path
    with scene:
        assert scene.status()["access"] == "admin"
        assert not (public_tmp / "unused").exists()
    assert path.exists()
