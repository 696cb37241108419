"""Who may ask what: each kind of caller on each endpoint."""

import base64
import grp
import json
import re
import secrets
import shutil
import socket
import subprocess
from fnmatch import fnmatch

import pytest
from harness import NOBODY, SOURCE, Spawner, User, wait_for
from scene import Scene, curl, scene_fixture, tls_config  # noqa: F401

LEVELS = ["anyone", "restricted", "read", "admin"]
QUERIER = "/querier.v1.QuerierService/"
NEEDS = {
    "/healthz": "anyone",
    "/": "restricted",
    "/samples": "restricted",
    "/samples?by=pid,cgroupns": "restricted",
    "/series": "restricted",
    "/counters?event=cycles": "restricted",
    "/labels": "restricted",
    "/labels/comm": "restricted",
    "/events": "restricted",
    "/status": "restricted",
    "/metrics": "restricted",
    "/targets": "restricted",
    "/samples?focus=parse": "read",
    "/samples?by=exe": "read",
    "/samples?exe=/secret/odd": "read",
    "/samples?event=my-probe": "read",
    "/series?focus=parse": "read",
    "/series?match=%7Bexe=~%22/s.*%22%7D": "read",
    "/labels/exe": "read",
    "/labels/comm?focus=parse": "read",
    "/profile": "read",
    "/profile?format=folded": "read",
    "/diff?base_from=-5m": "read",
    QUERIER + "ProfileTypes": "read",
    "/debug/pprof/profile?seconds=0": "read",
    "/token": "admin",
}
# These need a collector. Each is a method, a target, a body, the level, and the status for that level.
PROBE_NEEDS = [
    ("GET", "/probes", None, "read", 200),
    ("GET", "/recorder", None, "read", 200),
    ("GET", "/recorder?format=trace", None, "read", 200),
    ("POST", "/probes", {"name": "guarded", "probe": "major-faults"}, "admin", 201),
    ("DELETE", "/probes/guarded", None, "admin", 204),
]
SECRETS = ["sys_write", "dictFind", "/secret/odd", "/usr/sbin/nginx"]

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
ADM = grp.getgrnam("adm").gr_gid


def assert_gets(level, *way, prefix=(), headers=None):
    """way is curl's arguments, ending in the server's URL."""
    for target, needs in NEEDS.items():
        body = ["--json", "{}"] if target.startswith(QUERIER) else []
        status, text = curl(*body, *way[:-1], way[-1] + target, prefix=prefix, headers=headers)
        refusal = 401 if level == "anyone" else 403
        success = 400 if target.endswith("seconds=0") else 200  # A real profile would be a wait.
        assert status == (success if LEVELS.index(level) >= LEVELS.index(needs) else refusal), (target, text)
        if level in ("anyone", "restricted"):
            assert not any(secret in text for secret in SECRETS), (target, text)


def ways(scene):
    return {"socket": ["--unix-socket", scene.socket, "http://localhost"], "loopback": [scene.url]}


def access_of(*way, prefix=()):
    return json.loads(curl(*way[:-1], way[-1] + "/status", prefix=prefix)[1])["access"]


def test_every_route_is_in_the_table():
    routes = re.findall(r'\{ "[A-Z]+", "([^"]+)"', (SOURCE / "daemon/api/server.c").read_text())
    paths = [target.split("?")[0] for target in [*NEEDS, *(row[1] for row in PROBE_NEEDS)]]
    assert routes and all(any(fnmatch(path, route) for path in paths) for route in routes)


def test_probes_and_the_recorder(start_daemon, container):
    daemon = start_daemon("[probes]\nwaits = uprobe:/secret/odd:dictFind\n")
    bearer = {"Authorization": f"Bearer {daemon.json('/token')['token']}"}
    on_socket, on_loopback = ways(daemon).values()
    wait_for(lambda: daemon.json("/probes")["probes"][0]["state"] == "waiting")

    for level, way, options in [
        ("anyone", on_loopback, {"headers": {"Via": "a proxy"}}),
        ("restricted", on_socket, {"prefix": AS_NOBODY}),
        ("restricted", on_socket, {"prefix": container().command()}),
        ("read", on_socket, {"prefix": AS_NOBODY[:-1] + [f"--groups={ADM}"]}),
        ("read", on_socket, {"prefix": AS_NOBODY, "headers": bearer}),
        ("read", on_loopback, {"headers": bearer}),
        ("admin", on_socket, {}),
    ]:
        for method, target, body, needs, success in PROBE_NEEDS:
            data = ["--json", json.dumps(body)] if body else []
            status, text = curl("-X", method, *data, *way[:-1], way[-1] + target, **options)
            refusal = 401 if level == "anyone" else 403
            assert status == (success if LEVELS.index(level) >= LEVELS.index(needs) else refusal), (
                level,
                text,
            )

    for path in ("/status", "/metrics", "/events"):
        text = daemon.get(path, user=NOBODY).text
        assert not any(secret in text for secret in SECRETS), text


def test_callers_are_known_with_the_services_privileges_alone():
    capabilities = "+sys_ptrace,+dac_read_search"
    wrapper = ["setpriv", "--reuid=65532", "--regid=65532", "--clear-groups"]
    scene = Scene(wrapper=[*wrapper, f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"])
    shutil.chown(scene.directory, 65532)
    with scene:
        for way, of_root in zip(ways(scene).values(), ["admin", "read"]):
            assert access_of(*way) == of_root
            assert access_of(*way, prefix=AS_NOBODY[:-1] + [f"--groups={ADM}"]) == "read"
            assert access_of(*way, prefix=AS_NOBODY) == "restricted"
        assert scene.samples(user=NOBODY, tcp=True)["groups"][0]["processes"]


def test_root(scene):
    assert_gets("admin", *ways(scene)["socket"])
    assert_gets("read", *ways(scene)["loopback"])


@pytest.mark.parametrize("way", ["socket", "loopback"])
class TestLocalCallers:
    def test_administrator(self, scene, way):
        assert_gets("read", *ways(scene)[way], prefix=AS_NOBODY[:-1] + [f"--groups={ADM}"])

    def test_primary_group_counts(self, scene, way):
        user = User(65534, grp.getgrnam("sudo").gr_gid)
        assert scene.json("/status", user=user, tcp=way == "loopback")["access"] == "read"

    def test_other_user(self, scene, way):
        assert_gets("restricted", *ways(scene)[way], prefix=AS_NOBODY)

    def test_other_user_with_the_token(self, scene, way):
        assert_gets("read", *ways(scene)[way], prefix=AS_NOBODY, headers=scene.bearer)

    def test_root_of_a_container(self, scene, way, container):
        assert_gets("restricted", *ways(scene)[way], prefix=container().command())

    @pytest.mark.parametrize("namespace", ["pid", "user", "cgroup"])
    def test_one_namespace_makes_a_container(self, scene, way, container, namespace):
        assert (
            access_of(*ways(scene)[way], prefix=container(namespaces=[namespace]).command()) == "restricted"
        )

    def test_runtime_cgroup_makes_a_container(self, scene, way, container):
        box = container(f"docker-{secrets.token_hex(32)}.scope", namespaces=[])
        assert access_of(*ways(scene)[way], prefix=box.command()) == "restricted"

    def test_groups_of_a_container_do_not_count(self, scene, way, container):
        prefix = container().command(*AS_NOBODY[:-1], f"--groups={ADM}")
        assert access_of(*ways(scene)[way], prefix=prefix) == "restricted"

    def test_sandboxed_service_is_on_the_host(self, scene, way, container):
        box = container("cron.service", namespaces=["mnt", "uts", "ipc"])
        assert access_of(*ways(scene)[way], prefix=box.command()) == ("admin" if way == "socket" else "read")


def test_own_root_directory_makes_a_container(scene, container):
    box = container(namespaces=["mnt"], files={})
    assert access_of(scene.url, prefix=box.command()) == "restricted"


def test_restricted_reply(scene):
    reply = scene.samples(user=NOBODY, by="pid", **scene.minutes(0))
    assert reply["restricted"] and "perfctl token" in reply["hint"]
    web = reply["groups"][0]
    assert (web["samples"], web["labels"]["comm"], web["processes"][0]["pid"]) == (1800, "nginx", 100)
    assert "functions" not in web
    assert "reason" not in scene.json("/status", user=NOBODY)["features"]["push"]


def mounting_proc(options):
    return ["sh", "-c", f'mount -t proc -o {options} proc /proc && exec "$@"', "sh"]


def assert_processes_hidden(scene, prefix):
    for target in ("/samples", "/samples?by=pidns", "/series", "/targets"):
        status, text = curl(scene.url + target, prefix=prefix)
        assert status == 200 and re.search('"web"|"4:5000"', text)
        assert '"nginx"' not in text and '"pid"' not in text, text
    for target in (
        "/samples?by=comm",
        "/samples?pid=100",
        "/labels/service_name",
        "/series?match=%7Buid=%221%22%7D",
    ):
        assert curl(scene.url + target, prefix=prefix)[0] == 403


def test_hidepid_of_the_caller(scene):
    assert_processes_hidden(scene, ["unshare", "--mount", *mounting_proc("hidepid=2"), *AS_NOBODY])
    assert_processes_hidden(scene, ["unshare", "--mount", *mounting_proc("hidepid=4,gid=65534"), *AS_NOBODY])
    exempt = ["unshare", "--mount", *mounting_proc("hidepid=2,gid=65534"), *AS_NOBODY]
    assert curl(scene.url + "/samples?by=comm", prefix=exempt)[0] == 200


def test_hidepid_of_the_host_outlasts_a_fresh_mount():
    host = ["unshare", "--mount", "--pid", "--fork", "--kill-child", *mounting_proc("hidepid=2")]
    with Scene(wrapper=host) as scene:
        inside = ["nsenter", "--target", scene.pid, "--mount", "--pid"]
        assert access_of(scene.url, prefix=inside) == "read"
        assert_processes_hidden(scene, [*inside, "unshare", "--mount", *mounting_proc("rw"), *AS_NOBODY])


@pytest.mark.parametrize(
    "headers, status",
    [
        ({"Host": "evil.example:9100"}, 403),
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Host": socket.gethostname(), "Origin": "http://localhost:9100"}, 200),
        ({"X-Forwarded-For": "192.0.2.1"}, 401),
        ({"Forwarded": "for=192.0.2.1"}, 401),
    ],
)
@pytest.mark.parametrize("tcp", [False, True])
def test_headers_that_tell_of_elsewhere(scene, headers, status, tcp):
    assert scene.request("/samples", headers=headers, tcp=tcp).status == status
    assert scene.request("/samples", headers=headers | scene.bearer, tcp=tcp).status == 200
    assert scene.request("/healthz", headers=headers, tcp=tcp).status == 200


def test_root_proxy_on_the_socket_does_not_make_token_holders_root(scene):
    assert scene.request("/token", headers=scene.bearer).status == 200
    assert scene.request("/token", headers=scene.bearer | {"X-Forwarded-For": "192.0.2.1"}).status == 403


def test_allowed_hosts_follow_a_reload():
    with Scene() as scene:
        assert scene.request("/samples", headers={"Host": "perf.example"}, tcp=True).status == 403
        scene.reload("[server]\nallowed_hosts = perf.example\n")
        wait_for(lambda: scene.request("/samples", headers={"Host": "perf.example"}, tcp=True).status == 200)


def test_token(scene):
    assert len(scene.token) == 64 and scene.json("/token")["token"] == scene.token
    assert (scene.state_dir / "token").stat().st_mode & 0o777 == 0o600
    assert scene.token not in scene.log

    basic = {"Authorization": "Basic " + base64.b64encode(f"anyone:{scene.token}".encode()).decode()}
    assert scene.json("/status", headers=basic, user=NOBODY)["access"] == "read"
    reply = scene.request("/status", headers={"Authorization": f"Bearer {scene.token[:-1]}"})
    assert (reply.status, reply.headers["WWW-Authenticate"].split()[0]) == (401, "Bearer")


def test_token_from_a_credential(public_tmp):
    (public_tmp / "token").write_text("a-token-of-our-own\n")
    with Scene(env={"CREDENTIALS_DIRECTORY": str(public_tmp)}) as scene:
        assert scene.json("/token")["token"] == "a-token-of-our-own"
        assert not (scene.state_dir / "token").exists()
        scene.stop()

        (public_tmp / "token").write_text("\n")
        assert scene.start(wait=False).wait() == 1
        assert "16 to 512" in scene.log


@pytest.fixture(scope="module")
def two_hosts(tmp_path_factory):
    """perfd at 192.0.2.1 and a way to run a command at 192.0.2.2, each in a network namespace of its own."""
    directory = tmp_path_factory.mktemp("tls")
    config = tls_config(directory, "192.0.2.1", ":9443") + "listen = :9100\n"
    with Scene(config, listen=False, wrapper=["unshare", "--net"]) as scene, Spawner() as spawn:
        other = spawn("unshare", "--net", "sh", "-c", "echo && exec sleep infinity", stdout=subprocess.PIPE)
        other.stdout.readline()
        here, there = (["nsenter", f"--net=/proc/{pid}/ns/net"] for pid in (scene.pid, other.pid))
        link = f"link add near type veth peer name far netns {other.pid}\n"
        for prefix, script in [
            (here, link + "address add 192.0.2.1/24 dev near\nlink set near up\n"),
            (there, "address add 192.0.2.2/24 dev far\nlink set far up\n"),
        ]:
            subprocess.run([*prefix, "ip", "-batch", "-"], input=script, text=True, check=True)
        yield scene, there, ["--cacert", directory / "certificate.pem", "https://192.0.2.1:9443"]


@pytest.mark.parametrize("tls", [False, True])
def test_caller_from_another_host(two_hosts, tls):
    scene, there, secure = two_hosts
    way = secure if tls else ["http://192.0.2.1:9100"]
    assert_gets("anyone", *way, prefix=there)
    assert_gets("anyone", *way, prefix=there, headers={"Host": "localhost"})
    assert_gets("read", "--user", f"grafana:{scene.token}", *way, prefix=there)
    assert "WWW-Authenticate: Basic" in curl("--head", *way[:-1], way[-1] + "/", prefix=there)[1]


def test_bad_certificate_is_named(tmp_path):
    config = tls_config(tmp_path, "127.0.0.1", ":9443")
    (tmp_path / "key.pem").write_text("not a key")
    scene = Scene(config, listen=False, wrapper=["unshare", "--net"])
    try:
        assert scene.start(wait=False).wait() == 1
        assert "key.pem" in scene.log and "PEM" in scene.log
    finally:
        scene.close()
