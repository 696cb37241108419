"""The push to Pyroscope, into a receiver of the test's own."""

import base64
import contextlib
import gzip
import ssl
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import wait_for
from protobufs import pprof, pusher, stacks_of
from scene import Scene, make_certificate


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        receiver = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        receiver.requests.append((self.path, self.headers))
        receiver.open.wait()
        status = receiver.statuses.pop(0) if receiver.statuses else 200
        if status == 200:
            receiver.bodies.append(body)
        self.send_response(status)
        self.send_header("Content-Length", "6")
        self.end_headers()
        self.wfile.write(b"reason")


class Receiver(ThreadingHTTPServer):
    def __init__(self, statuses=(), tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.statuses, self.requests, self.bodies = list(statuses), [], []
        self.open = threading.Event()
        self.open.set()
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.config = f"[push]\nurl = {'https' if tls else 'http'}://127.0.0.1:{self.server_port}/base/\n"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *exception):
        self.open.set()
        self.shutdown()
        self.server_close()

    def profiles(self, service=None):
        """Of (labels, profile, its size unpacked)."""
        found = []
        for body in list(self.bodies):
            for series in pusher.Request.FromString(body).series:
                labels = {label.name: label.value for label in series.labels}
                if service in (None, labels["service_name"]):
                    raw = gzip.decompress(series.samples[0].raw_profile)
                    found.append((labels, pprof.Profile.FromString(raw), len(raw)))
        return found


@contextlib.contextmanager
def pushing(config, since=0, **options):
    """A scene whose push has got as far as so many seconds into it."""
    scene = Scene(config, env={"no_proxy": "*"}, **options)
    scene.state_dir.mkdir()
    (scene.state_dir / "push-cursor").write_text(f"{scene.begin + since}\n")
    with scene:
        yield scene


def cursor_of(scene):
    return int((scene.state_dir / "push-cursor").read_text()) - scene.begin


def reason_of(scene):
    return scene.status()["features"]["push"].get("reason", "")


def test_outage_and_restart_lose_nothing_and_double_nothing():
    with Receiver([503, 200, 401]) as receiver, pushing(
        receiver.config + "interval = 20s\n", since=20
    ) as scene:
        wait_for(lambda: "401: reason" in reason_of(scene) or cursor_of(scene) > 40)
        assert scene.status()["push"]["failed_requests"] >= 1
        wait_for(lambda: 60 <= cursor_of(scene))
        scene.stop()
        scene.start()
        wait_for(lambda: cursor_of(scene) >= 160)
        assert scene.status()["features"]["push"] == {"enabled": True}

        times = [profile.time_nanos / 1e9 - scene.begin for _, profile, _ in receiver.profiles("web")]
        assert times[:4] == [20, 40, 120, 140] and len(set(times)) == len(times)
        assert stacks_of(receiver.profiles("web")[0][1]) == {
            "main;handle;parse": 4e9,
            "main;handle;sys_write": 2e9,
        }


def test_the_backlog_waits_for_history_that_is_out_of_use():
    with Receiver() as receiver, pushing(receiver.config) as scene:
        wait_for(lambda: receiver.bodies)
        scene.stop()
        (scene.state_dir / "push-cursor").write_text(f"{scene.begin}\n")
        (scene.state_dir / "history.db").unlink()
        (scene.state_dir / "history.db").mkdir()
        scene.start()
        wait_for(lambda: "out of use" in reason_of(scene))
        assert cursor_of(scene) == 0


def test_a_small_step_back_of_the_clock_sends_nothing_again():
    with Receiver() as receiver, pushing(receiver.config + "interval = 1s\n", since=600) as scene:
        wait_for(lambda: "push" in scene.status()["features"])
        scene.stop()
        assert cursor_of(scene) == 600 and not receiver.requests


def test_labels_credentials_and_tls(tmp_path):
    tls = make_certificate(tmp_path, "127.0.0.1")
    (tmp_path / "password").write_text("hunter2\n")
    more = f"user = me\npassword_file = {tmp_path}/password\ntenant = team\n[labels]\nregion = eu\n"
    with Receiver(tls=tls) as receiver, pushing(receiver.config + more) as scene:
        wait_for(lambda: "certificate" in reason_of(scene))
        assert not receiver.requests

        scene.reload(receiver.config + f"ca_file = {tls[0]}\n" + more)
        (labels, profile, _), *_ = wait_for(lambda: receiver.profiles("web"))
        assert list(labels) == ["__name__", "host", "image", "region", "service_name"]
        assert (labels["__name__"], labels["image"], labels["region"]) == ("process_cpu", "nginx:1", "eu")
        assert not any(sample.label for sample in profile.sample)

        path, headers = receiver.requests[0]
        assert (path, headers["Content-Type"]) == ("/base/push.v1.PusherService/Push", "application/proto")
        assert headers["X-Scope-OrgID"] == "team"
        assert headers["Authorization"] == "Basic " + base64.b64encode(b"me:hunter2").decode()
        assert "hunter2" not in scene.log


def test_big_profiles_are_split_within_the_limits():
    with Receiver() as receiver, pushing(receiver.config, args=["--wide", 20000]) as scene:
        wait_for(lambda: cursor_of(scene) >= 60)
        parts = receiver.profiles("wide")
        assert len(parts) > 1 and len({profile.time_nanos // 10**6 for _, profile, _ in parts}) == len(
            parts
        )
        assert all(len(profile.sample) <= 16000 and size <= 4 << 20 for _, profile, size in parts)
        stacks = sum((Counter(stacks_of(profile)) for _, profile, _ in parts), Counter())
        assert len(stacks) == 20000 and set(stacks.values()) == {10**7}


def test_refused_profiles_are_counted_and_left_behind():
    with Receiver([400]) as receiver, pushing(receiver.config + "interval = 20s\n") as scene:
        wait_for(lambda: receiver.bodies)
        assert scene.status()["push"]["rejected_samples"] == 41 * 20
        assert receiver.profiles()[0][1].time_nanos == (scene.begin + 20) * 10**9


def test_what_is_too_old_is_counted_and_skipped():
    with Receiver() as receiver, pushing(receiver.config, minutes=70) as scene:
        (_, profile, _), *_ = wait_for(receiver.profiles)
        first = profile.time_nanos // 10**9
        assert 3000 < time.time() - first < 3600
        assert scene.status()["push"]["too_old_samples"] == 41 * 60 + 61 * (first - scene.begin - 120)


def test_silent_server_delays_neither_queries_nor_the_stop():
    with Receiver() as receiver:
        receiver.open.clear()
        with pushing(receiver.config) as scene:
            wait_for(lambda: receiver.requests)
            assert scene.samples()["samples"] > 0
            scene.stop()
            assert cursor_of(scene) == 0


def test_unknown_label_is_named():
    with Receiver() as receiver, pushing(receiver.config + "labels = nope\n") as scene:
        wait_for(lambda: "nope" in reason_of(scene))


def test_libcurl_comes_and_the_cursor_goes_with_the_setting():
    with Receiver() as receiver, pushing(receiver.config) as scene:
        wait_for(lambda: receiver.bodies)
        assert "libcurl" in Path(f"/proc/{scene.pid}/maps").read_text()
        scene.reload("")
        wait_for(lambda: "not set" in reason_of(scene))
        assert not (scene.state_dir / "push-cursor").exists()
        scene.stop()
        scene.start()
        assert "libcurl" not in Path(f"/proc/{scene.pid}/maps").read_text()


def test_real_daemon_pushes_what_it_sampled(start_daemon, container):
    daemon = start_daemon(frequency=499, env={"no_proxy": "*"})
    assert "libcurl" not in Path(f"/proc/{daemon.pid}/maps").read_text()
    with Receiver() as receiver:
        daemon.reload(receiver.config + "interval = 1s\nlabels = cgroup\n")
        wait_for((daemon.state_dir / "push-cursor").exists)
        box = container()
        box.run("/usr/bin/python3", "-c", "import time\nwhile time.process_time() < 0.3: pass")
        ended = time.time()
        wait_for(lambda: int((daemon.state_dir / "push-cursor").read_text()) > ended)

        ours = [profile for labels, profile, _ in receiver.profiles() if labels.get("cgroup") == box.cgroup]
        pushed = sum(sample.value[0] for profile in ours for sample in profile.sample)
        assert pushed == daemon.samples(cgroup=box.cgroup, from_="-10m")["samples"] > 0
