"""Real replies are held against docs/openapi.yaml, and may have no field that it lacks."""

import re

import jsonschema
import pytest
import yaml
from harness import NOBODY, SOURCE
from scene import scene_fixture  # noqa: F401

SPEC = yaml.safe_load((SOURCE / "docs/openapi.yaml").read_text())

CALLS = [
    "/samples?by=pid&lines=true",
    "/samples?limit=1",
    "/samples?event=my-probe",
    "/samples?from=-2d&until=-1d",
    "/profile",
    "/profile?by=container&limit=1",
    "/profile?event=my-probe",
    "/profile?format=folded",
    "/profile?format=pprof",
    "/profile?format=html",
    "/",
    "/series?from=-4m&limit=1",
    "/series?event=my-probe",
    "/diff?base_from=-5m",
    "/diff?base_from=-5m&event=my-probe",
    "/diff?base_from=-5m&pid=1",
    "/counters",
    "/counters?by=cgroup",
    "/labels",
    "/labels/cgroup",
    "/events",
    "/status",
    "/healthz",
    "/token",
    "/metrics",
    "/targets",
    "/debug/pprof/profile?seconds=1",
    "/samples?nope=1",
]


def resolve(node):
    while isinstance(node, dict) and "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = SPEC["components"][kind][name]
    return node


def parts_of(schema):
    schema = resolve(schema)
    members = schema.get("allOf", []) + schema.get("oneOf", [])
    return [schema] + [part for member in members for part in parts_of(member)]


def assert_described(value, schemas, where):
    parts = [part for schema in schemas if isinstance(schema, dict) for part in parts_of(schema)]
    if isinstance(value, list):
        for item in value:
            assert_described(item, [part.get("items") for part in parts], where)
    elif isinstance(value, dict):
        for key, item in value.items():
            found = [part.get("properties", {}).get(key, part.get("additionalProperties")) for part in parts]
            assert any(found), f"{where}.{key} is not in the OpenAPI file"
            assert_described(item, found, f"{where}.{key}")


def template_of(target):
    path = target.partition("?")[0]
    (template,) = [name for name in SPEC["paths"] if re.fullmatch(re.sub(r"\{\w+\}", ".+", name), path)]
    return template


@pytest.mark.parametrize("user", [None, NOBODY], ids=["root", "nobody"])
@pytest.mark.parametrize("target", CALLS)
def test_reply_is_as_described(scene, target, user):
    reply = scene.request(target, user=user)
    assert reply.status == 200 or user or "nope" in target
    assert_as_described(reply, target)


def test_probes_and_the_recorder_are_as_described(start_daemon, container):
    daemon = start_daemon("[probes]\nwaits = uprobe:/absent:main\n")
    box = container(namespaces=[])
    good = {"probe": "page-faults", "cgroup": box.cgroup, "record": True}
    for body, status in [(good, 201), (good, 409), ([{"probe": "no-such-event"}], 422), ([], 400)]:
        reply = daemon.request("/probes", method="POST", body=body)
        assert reply.status == status
        assert_as_described(reply, "/probes", "post")

    box.run("true")
    assert daemon.json("/recorder")["events"]
    for target in ("/probes", "/recorder?lines=true"):
        assert_as_described(daemon.get(target), target)


def assert_as_described(reply, target, method="get"):
    responses = SPEC["paths"][template_of(target)][method]["responses"]
    content = resolve(responses.get(str(reply.status), responses["default"]))["content"]
    kind = reply.headers.get_content_type()
    schema = content[kind]["schema"]
    if kind == "application/json":
        jsonschema.Draft202012Validator({**schema, "components": SPEC["components"]}).validate(reply.json())
        assert_described(reply.json(), [schema], target)


def test_every_route_is_described():
    routes = re.findall(
        r'\{ "([A-Z]+)", "([^"]+)", ACCESS_(\w+)', (SOURCE / "daemon/api/server.c").read_text()
    )
    assert len(routes) > 10
    for method, path, access in routes:
        assert (
            SPEC["paths"][template_of("/" if path == "/*" else path)][method.lower()]["x-access"]
            == access.lower()
        )


def test_every_described_parameter_is_taken(scene):
    examples = {"from": "-1m", "until": "now", "match": "{}", "focus": "main", "step": "10s", "seconds": 1}
    examples |= {"base_from": "-2m", "base_until": "-1m", "base_match": "{}", "max_nodes": 9, "event": "cpu"}
    examples |= {"lines": "true", "plumbing": "true", "by": "cgroup", "limit": 3, "top": 1, "format": "json"}
    for path in {template_of(target) for target in CALLS}:
        names = {
            resolve(parameter)["name"] for parameter in SPEC["paths"][path]["get"].get("parameters", [])
        }
        scene.get(
            path.replace("{name}", "pid"), **{name: examples[name] for name in names - {"labels", "name"}}
        )
