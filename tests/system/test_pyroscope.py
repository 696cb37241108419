"""The calls of Grafana's Pyroscope data source, in both of Connect's encodings."""

import json

import pytest
from google.protobuf import json_format
from harness import NOBODY, SOURCE
from protobufs import pprof, querier, stacks_of
from scene import ODD_FUNCTION, scene_fixture  # noqa: F401

SERVICE = "/querier.v1.QuerierService/"
CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
PROBE = "my_probe:my_probe:count:my_probe:count"
METHODS = {
    "ProfileTypes": (querier.ProfileTypesRequest, querier.ProfileTypes),
    "LabelNames": (querier.LabelNamesRequest, querier.Names),
    "LabelValues": (querier.LabelValuesRequest, querier.Names),
    "Series": (querier.LabelSetsRequest, querier.LabelSets),
    "GetProfileStats": (querier.Empty, querier.Stats),
    "SelectMergeStacktraces": (querier.FlameRequest, querier.Flame),
    "Diff": (querier.DiffRequest, querier.Flame),
    "SelectMergeProfile": (querier.PprofRequest, pprof.Profile),
    "SelectSeries": (querier.TimelineRequest, querier.Timeline),
}


@pytest.fixture(params=["application/proto", "application/json"])
def call(scene, request):
    def run(method, **fields):
        asks, gives = METHODS[method]
        message, binary = asks(**fields), request.param == "application/proto"
        body = message.SerializeToString() if binary else json_format.MessageToJson(message)
        reply = scene.get(
            SERVICE + method, method="POST", body=body, headers={"Content-Type": request.param}
        )
        assert reply.headers["Content-Type"] == request.param
        return gives.FromString(reply.body) if binary else json_format.Parse(reply.body, gives())

    return run


def minutes(scene, *which):
    start, end = scene.minutes(*which).values()
    return {"start": start * 1000, "end": end * 1000}


def bars(graph, width=4, side=0):
    """Rebuilds the tree from the bars' positions alone, as a client does."""
    found, parents = {}, [("", 0, float("inf"))]
    for level in graph.levels:
        end, placed = 0, []
        for i in range(0, len(level.values), width):
            gap, total, own = level.values[i + 3 * side : i + 3 * side + 3]
            assert gap >= 0
            start, end = end + gap, end + gap + total
            if total:
                (parent,) = [path for path, left, right in parents if left <= start and end <= right]
                placed.append((f"{parent};{graph.names[level.values[i + width - 1]]}", start, end))
                found[placed[-1][0][1:]] = (total, own)
        parents = placed
    return found


def labels_of(message):
    return {label.name: label.value for label in message.labels}


def test_profile_types(call):
    cpu, probe = call("ProfileTypes").profile_types
    assert (cpu.ID, cpu.name, cpu.sample_type, cpu.sample_unit, probe.ID) == (
        CPU,
        "process_cpu",
        "cpu",
        "nanoseconds",
        PROBE,
    )


def test_labels(call):
    assert {"__profile_type__", "service_name", "container", "region"} <= set(
        call("LabelNames", matchers=["{}"]).names
    )
    assert call("LabelValues", name="container", matchers=[""]).names == ["db", "web"]
    assert call("LabelValues", name="container", matchers=[f'{{__profile_type__="{PROBE}"}}']).names == [
        "db"
    ]
    assert call("LabelValues", name="__service_name__", matchers=['{image=~"ng.*"}']).names == ["web"]
    assert call("LabelValues", name="__name__", matchers=['{__unit__!~"co.*"}']).names == ["process_cpu"]


def test_label_sets(call):
    names = ["service_name", "__profile_type__", "service_git_ref"]
    sets = call("Series", label_names=names, matchers=['{container!=""}']).labels_set
    assert [labels_of(one) for one in sets] == [
        {"__profile_type__": kind, "service_name": name}
        for kind, name in [(CPU, "web"), (CPU, "db"), (PROBE, "db")]
    ]
    assert (
        labels_of(call("Series").labels_set[0]).items()
        >= {"__name__": "process_cpu", "image": "nginx:1"}.items()
    )


def test_stats(call, scene):
    stats = call("GetProfileStats")
    assert (
        stats.data_ingested and stats.oldest_profile_time <= scene.begin * 1000 < stats.newest_profile_time
    )


def test_flame_graph(call, scene):
    graph = call(
        "SelectMergeStacktraces", profile_typeID=CPU, label_selector="{}", **minutes(scene, 0)
    ).flamegraph
    assert (graph.names[0], graph.total, graph.max_self) == ("total", 24.6e9, 12e9)
    assert bars(graph) == {
        "total": (24.6e9, 0),
        "total;[truncated]": (0.6e9, 0),
        f"total;[truncated];{ODD_FUNCTION}": (0.6e9, 0.6e9),
        "total;main": (24e9, 0),
        "total;main;dictFind": (6e9, 6e9),
        "total;main;handle": (18e9, 0),
        "total;main;handle;parse": (12e9, 12e9),
        "total;main;handle;sys_write": (6e9, 6e9),
    }


def test_pruned_and_empty_flame_graphs(call, scene):
    pruned = bars(
        call("SelectMergeStacktraces", profile_typeID=CPU, max_nodes=3, **minutes(scene, 0)).flamegraph
    )
    assert len(pruned) <= 3 and sum(own for _, own in pruned.values()) == 24.6e9
    empty = call("SelectMergeStacktraces", profile_typeID=CPU, **minutes(scene, 1)).flamegraph
    assert [level.values for level in empty.levels] == [[0, 0, 0, 0]]


def test_diff(call, scene):
    left = {"profile_typeID": CPU, "label_selector": '{container!=""}', **minutes(scene, 0)}
    right = {"profile_typeID": CPU, "label_selector": '{container="web"}', **minutes(scene, 2)}
    graph = call("Diff", left=left, right=right).flamegraph
    assert (graph.leftTicks, graph.rightTicks) == (24e9, 30e9)
    for side, fields in enumerate([left, right]):
        assert bars(graph, 7, side) == bars(call("SelectMergeStacktraces", **fields).flamegraph)


def test_pprof(call, scene):
    assert stacks_of(call("SelectMergeProfile", profile_typeID=PROBE, **minutes(scene, 0))) == {
        "main;dictFind": 12000
    }


@pytest.mark.parametrize("step", [60, 15, 2.5])
def test_series_has_the_step_asked_for(call, scene, step):
    lines = call(
        "SelectSeries", profile_typeID=CPU, group_by=["container"], step=step, **minutes(scene, 0, 3)
    ).series
    assert [labels_of(line) for line in lines] == [{"container": "web"}, {"container": "db"}, {}]
    points = {point.timestamp / 1000 - scene.begin: point.value / step / 1e9 for point in lines[0].points}
    ends = [step * (i + 1) for i in range(int(60 / step))]
    assert points == pytest.approx({end: 0.3 for end in ends} | {120 + end: 0.5 for end in ends}, rel=0.01)


def test_series_without_groups(call, scene):
    (line,) = call("SelectSeries", profile_typeID=CPU, step=7, **minutes(scene, 0)).series
    assert not line.labels and sum(point.value for point in line.points) == pytest.approx(24.6e9)


def test_dashboard_queries_are_answered(call, scene):
    dashboard = json.loads((SOURCE / "config/grafana/perfd.json").read_text())
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            query = variable["query"]
            assert call(
                "LabelValues", name=query["labelName"], matchers=[query["profileTypeId"] + "{}"]
            ).names
    for panel in dashboard["panels"]:
        (target,) = panel["targets"]
        selector = target["labelSelector"].replace("$service", ".*").replace("$container", ".*")
        fields = {"profile_typeID": target["profileTypeId"], "label_selector": selector}
        if target["queryType"] == "profile":
            assert call("SelectMergeStacktraces", **fields).flamegraph.total > 0
        else:
            assert call("SelectSeries", **fields, step=15, group_by=target["groupBy"]).series[0].points


@pytest.mark.parametrize(
    "method, body, status, code",
    [
        ("SelectHeatmap", {}, 501, "unimplemented"),
        ("SelectMergeStacktraces", {"profileTypeID": "memory:a:b:c:d"}, 400, "invalid_argument"),
        (
            "SelectMergeStacktraces",
            {"profile_typeID": CPU, "labelSelector": '{nope="x"}'},
            400,
            "invalid_argument",
        ),
        (
            "SelectMergeStacktraces",
            {"profileTypeID": CPU, "format": "PROFILE_FORMAT_TREE"},
            501,
            "unimplemented",
        ),
        ("SelectMergeProfile", {"stackTraceSelector": {"callSite": [{"name": "f"}]}}, 501, "unimplemented"),
        ("SelectSeries", {"profileTypeID": CPU}, 400, "invalid_argument"),
        ("Diff", {}, 400, "invalid_argument"),
        ("LabelNames", {"start": "1e30"}, 400, "invalid_argument"),
        ("LabelNames", {"start": 9, "end": 1}, 400, "invalid_argument"),
        ("LabelNames", {"matchers": ["{}", None]}, 400, "invalid_argument"),
        ("LabelNames", {"matchers": "{}"}, 400, "invalid_argument"),
        ("LabelNames", [], 400, "invalid_argument"),
    ],
)
def test_errors_are_connects(scene, method, body, status, code):
    reply = scene.request(SERVICE + method, method="POST", body=body)
    assert (reply.status, reply.json()["code"]) == (status, code) and reply.json()["message"]


def test_bad_encodings_and_callers(scene):
    def post(kind, body, **options):
        reply = scene.request(
            SERVICE + "LabelNames", method="POST", body=body, headers={"Content-Type": kind}, **options
        )
        return reply.status, reply.json()["code"]

    assert post("application/proto", b"\x0a\x7f") == (400, "invalid_argument")
    assert post("application/proto", b"\x0a\x01\xff") == (400, "invalid_argument")
    assert post("application/json", b"{") == (400, "invalid_argument")
    assert post("application/grpc", b"")[0] == 415
    assert post("application/proto", b"", user=NOBODY) == (403, "permission_denied")
