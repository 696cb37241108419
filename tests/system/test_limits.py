"""Crowds, dawdlers and oversized requests neither keep others out nor cost perfd much."""

import contextlib
import http.client
import os
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import NOBODY, User, cpu_seconds, free_port, wait_for
from harness.http import call_as
from scene import Scene, curl, scene_fixture, tls_config  # noqa: F401

PROMETHEUS = User(65533, 65533)


@pytest.fixture
def connect():
    """connect(address, first_bytes) gives a socket that is closed with the test."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    with contextlib.ExitStack() as cleanup:

        def open_one(address, data=b""):
            client = socket.socket(socket.AF_INET if isinstance(address, tuple) else socket.AF_UNIX)
            cleanup.enter_context(client).connect(address if isinstance(address, tuple) else str(address))
            client.settimeout(60)
            client.sendall(data)
            return client

        yield open_one
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def get(target, more=""):
    return f"GET {target} HTTP/1.1\r\nHost: localhost\r\n{more}\r\n".encode()


def reply_of(client):
    reply = http.client.HTTPResponse(client)
    reply.begin()
    return reply.status, reply.read()


@contextlib.contextmanager
def sockets_of(user):
    os.seteuid(user.uid)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.mark.parametrize("data", [b"", b"GET /samples HTTP/1.1\r\nHost: loc"], ids=["idle", "slow"])
def test_a_thousand_connections_keep_nobody_out(scene, connect, data):
    port = ("127.0.0.1", scene.port)
    patient = connect(port)
    evicted = scene.status()["http"]["evicted_connections"]
    with sockets_of(NOBODY):
        for _ in range(500):
            connect(port, data)
            connect(scene.socket, data)

    wait_for(lambda: scene.status()["http"]["evicted_connections"] >= evicted + 1000 - 256)
    wait_for(lambda: scene.status()["http"]["connections"] <= 257)
    assert "perfd_sampling 1" in scene.get("/metrics", tcp=True, user=PROMETHEUS).text
    assert scene.samples(tcp=True, user=NOBODY)["samples"] > 0
    patient.sendall(get("/profile"))
    assert reply_of(patient)[0] == 200


def test_waiting_profiles_hold_up_nothing_and_end_with_perfd(connect):
    with Scene() as scene:
        request = get("/debug/pprof/profile?seconds=300")
        waiting = []
        for _ in range(6):
            waiting += [connect(scene.socket, request) for _ in range(50)]
            assert scene.json("/profile")["samples"] > 0
        wait_for(lambda: len(os.listdir(f"/proc/{scene.pid}/task")) < 8)
        assert scene.status()["http"]["overloaded_requests"] == 0
        scene.stop()
        for client in waiting:
            with contextlib.suppress(ConnectionError):
                assert reply_of(client)[0] == 503


def test_a_flood_of_queries_is_shed_and_others_are_served(connect):
    with Scene(args=["--crowd", 6000]) as scene:

        def flood():
            request = get("/samples?from=-10m&limit=10000")
            clients = [connect(scene.socket) for _ in range(100)]
            for client in clients:
                client.sendall(request)
            return [client.recv(12) for client in clients]

        with ThreadPoolExecutor() as pool:
            flooded = pool.submit(call_as, NOBODY, flood)
            wait_for(lambda: scene.status()["http"]["overloaded_requests"] > 0)
            assert scene.get("/metrics", user=PROMETHEUS).status == 200
            assert scene.samples()["samples"] > 0
            assert {b"HTTP/1.1 200", b"HTTP/1.1 429"} <= set(flooded.result())

        # Nobody read those replies, and they were more than perfd keeps.
        assert scene.status()["http"]["evicted_connections"] > 0


def test_size_limits(scene, connect):
    call = "/querier.v1.QuerierService/ProfileTypes"
    headers = {"Content-Type": "application/json"}
    assert scene.request(call, method="POST", body="{}".ljust(65536), headers=headers).status == 200

    announced = f"POST {call} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 65537\r\n\r\n"
    status, body = reply_of(connect(scene.socket, announced.encode()))
    assert status == 413 and b"65536" in body
    assert scene.request(call, method="POST", body=iter([b" " * 40000] * 2), headers=headers).status == 413

    reply = scene.request("/samples?comm=" + "x" * 8200)
    assert reply.status == 414 and "8192" in reply.json()["error"]
    assert reply_of(connect(scene.socket, get("/samples", f"X-Big: {'x' * 33000}\r\n")))[0] == 431


def test_replies_past_their_size_are_refused():
    with Scene(args=["--crowd", 3000]) as scene:
        reply = scene.request("/series", from_="-2h", step="10s", limit=3000)
        assert reply.status == 422 and "2000000" in reply.json()["error"]


def test_endless_body_is_cut_off(scene, connect):
    client = connect(
        scene.socket, b"POST /samples HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            client.sendall(b"10000\r\n" + bytes(65536) + b"\r\n")


def test_one_connection_serves_many_requests(scene, connect):
    client = connect(scene.socket)
    for target, status in [
        ("/status", 200),
        ("/nope", 404),
        ("/profile?format=folded", 200),
        ("/diff", 400),
    ] * 3:
        client.sendall(get(target))
        assert reply_of(client)[0] == status


def test_running_out_of_descriptors_passes(connect):
    with Scene() as scene:
        resource.prlimit(scene.pid, resource.RLIMIT_NOFILE, (40, 40))
        crowd = [connect(scene.socket) for _ in range(60)]
        wait_for(lambda: len(os.listdir(f"/proc/{scene.pid}/fd")) == 40)
        for client in crowd:
            client.close()
        wait_for(lambda: scene.status()["access"] == "admin")


def switches(pid):
    """Of the server's threads."""
    texts = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status")]
    ours = [text for text in texts if text.startswith(("Name:\tMHD", "Name:\tperfd-accept"))]
    assert len(ours) == 3
    return [text.partition("voluntary_ctxt_switches")[2] for text in ours]


def test_threads_sleep_through_idle_connections_and_stalled_handshakes(connect, tmp_path):
    port = free_port()
    with Scene(tls_config(tmp_path, "127.0.0.1", f"127.0.0.1:{port}")) as scene:
        connect(scene.socket)
        connect(("127.0.0.1", port), b"\x16\x03\x01")
        assert curl("--cacert", tmp_path / "certificate.pem", f"https://127.0.0.1:{port}/status")[0] == 200

        def asleep():
            before = switches(scene.pid), cpu_seconds(scene.pid)
            time.sleep(1)
            return switches(scene.pid) == before[0] and cpu_seconds(scene.pid) - before[1] < 0.2

        wait_for(asleep)
