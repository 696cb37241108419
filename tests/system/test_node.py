"""JavaScript functions are named in a Node.js that was started with no thought of profiling."""

import math
import re
import shutil
import subprocess

import pytest
from conda import ALL_RELEASES, conda_prefix, releases
from harness import SOURCE, count, wait_for

SCENES = SOURCE / "tests/workloads/runtimes/scenes.js"
CHAIN = ("processImmediate", "turn", "next", "ratio", "outer", "middle")
WITH_MAGLEV = "22.8"  # Later releases of 22 are built without it.
TIERS = {
    "ignition": ["--no-sparkplug", "--no-opt"],
    "sparkplug": ["--sparkplug", "--always-sparkplug", "--no-opt"],
    "maglev": ["--maglev", "--no-opt", "--no-maglev-inlining"],  # It records no positions for inlined calls.
    "default": [],
}
COLLECT = ["--expose-gc", "--compact-on-every-full-gc", "--stress-flush-code", "--max-semi-space-size=1"]
NATIVES = "--allow-natives-syntax"


def node_of(release):
    """A command. The Maglev of 24 records no positions either, and is on by default."""
    if release == "debian":
        return [shutil.which("node")]
    return [conda_prefix("nodejs", release) / "bin/node", *(["--no-maglev-inlining"] * (release == "24"))]


@pytest.fixture(params=releases("20", "22", "24", "26"))
def node(request):
    return node_of(request.param)


@pytest.fixture
def play(container, shared_daemon):
    """Starts a scene in a container, and gives a function that waits for stacks of it."""

    def start(node, scene, *flags):
        box = container()
        box.spawn(*node, *flags, SCENES, scene)
        return Scene(shared_daemon, box)

    return start


class Scene:
    def __init__(self, daemon, box):
        self.daemon, self.selection = daemon, {"cgroup": box.cgroup}

    def stacks(self, at_least, *chain, **arguments):
        return self.daemon.wait_for_stacks(at_least, *chain, **self.selection, **arguments)

    def frames(self, name):
        reply = self.daemon.samples(top=100, lines="true", **self.selection)
        return [frame for group in reply["groups"] for frame in group["functions"] if frame["name"] == name]


def assert_three_to_one(stacks):
    heavy, light = count(stacks, "middle", "heavy"), count(stacks, "middle", "light")
    sigma = math.sqrt(0.75 * 0.25 / (heavy + light))
    assert abs(heavy / (heavy + light) - 0.75) < 4 * sigma + 0.01, (heavy, light)


def assert_chain(stacks, *chain, share=0.99):
    """Nearly all the stacks that have the last frame are complete, and have the whole chain."""
    whole = [stack for stack in stacks if stack.frames[0] == "_start"]
    assert count(whole, *chain) >= share * count(stacks, chain[-1]) - 1, [
        stack for stack in stacks if stack.has(chain[-1]) and not (stack in whole and stack.has(*chain))
    ]


def check_tier(play, node, tier):
    scene = play(node, "ratio", *TIERS[tier])
    stacks = scene.stacks(450, *CHAIN, "heavy")
    assert_chain(stacks, *CHAIN, "heavy")
    assert_chain(stacks, *CHAIN, "light")
    assert_three_to_one(stacks)
    return scene


@pytest.mark.parametrize("tier", ["ignition", "sparkplug", "default"])
def test_tier(play, node, tier):
    check_tier(play, node, tier)


if ALL_RELEASES:

    def test_maglev(play):
        check_tier(play, node_of(WITH_MAGLEV), "maglev")


def test_collection_and_recompilation(play, node):
    stacks = play(node, "churn", NATIVES, *COLLECT).stacks(300, "middle", "heavy")
    assert_chain(stacks, "churn", "young", "outer", "middle", "heavy", share=0.97)
    assert_three_to_one(stacks)


def test_no_name_is_stale(play, node):
    scene = play(node, "generations", "--expose-gc", "--no-compilation-cache")  # which would keep them all

    def numbers(stack, pattern):
        return {int(found[1]) for frame in stack.frames if (found := re.fullmatch(pattern, frame))}

    def many_generations():
        stacks = scene.stacks(1, "generations")
        assert len(set().union(*(numbers(stack, r"(?:root|leaf)_(\d+)") for stack in stacks))) >= 80
        return stacks

    for stack in wait_for(many_generations, interval=0.2):
        named = numbers(stack, r"(?:root|trunk|leaf)_(\d+)")
        assert len(named) <= 1, stack
        assert not named or numbers(stack, r"gate_(\d)") <= {named.pop() % 7}, stack


def test_frame_whose_code_was_given_up(play, node):
    stacks = play(node, "deoptimized", NATIVES).stacks(50, "awaited", "outer")
    assert_chain(stacks, "deoptimized", "abandoned", "before", "awaited", "outer")


def test_functions_without_their_frames(play, node):
    stacks = play(node, "tiny", "--no-turbo-inlining").stacks(100, "third")
    assert_chain(stacks, "tiny", "first", "second", "third")
    assert_chain(stacks, "tiny", "first", "second")


def test_among_other_frames(play, node):
    scene = play(node, "mixed")
    ways = {
        "viaKernel": ["viaKernel;readSync;", "node::fs::Read|libnode", r"read_zero_\[k\]|vfs_read_\[k\]"],
        "viaLibrary": ["viaLibrary;pbkdf2Sync;", "PKCS5_PBKDF2_HMAC|ossl_pkcs5_pbkdf2|kdf_pbkdf2_derive"],
        "viaBuiltin": ["viaBuiltin;(map;)?called;heavy"],
        "viaCxx": [
            "viaCxx;runInThisContext;",
            "v8::Script::Run",
            r"\(anonymous inner.js:1\);inScript;called",
        ],
        "viaRegexp": ["viaRegexp"],
        "viaWasm": [r"viaWasm;\[wasm\];called;heavy"],
        "viaConstructor": ["viaConstructor;Größe𝒳;called;heavy"],
        "viaAwait": ["viaAwait;called;heavy"],
    }

    def all_seen():
        stacks = scene.stacks(1, "mixed")
        for way, parts in ways.items():
            pattern = re.compile(".*".join(f"(?:{part})" for part in ["^_start;", *parts]))
            taken = [stack for stack in stacks if stack.has(way)]
            matching = [stack for stack in taken if pattern.search(";".join(stack.frames))]
            assert count(matching) >= max(10, count(taken) / 2), taken
        return stacks

    stacks = wait_for(all_seen, interval=0.2)
    assert count(stacks, "[truncated]") <= 0.02 * count(stacks)


def test_worker_threads(play, node):
    scene = play(node, "workers")
    scene.stacks(50, "northOuter", "northInner")
    for stack in scene.stacks(50, "southOuter", "southInner"):
        sides = {frame[:5] for frame in stack.frames if re.fullmatch("(north|south)(Out|Inn)er", frame)}
        assert len(sides) <= 1 and not (sides and stack.truncated), stack


def test_container_with_its_own_root(shared_daemon, container):
    box = container(files={"/app/scenes.js": SCENES})
    box.spawn("node", "/app/scenes.js", "ratio")
    scene = Scene(shared_daemon, box)
    stacks = scene.stacks(100, *CHAIN, "heavy")

    line = SCENES.read_text().splitlines().index("function heavy(n, x) {") + 1
    assert {(frame["source"], frame["line"]) for frame in scene.frames("heavy")} == {
        ("/app/scenes.js", line)
    }

    shown = scene.stacks(100, "heavy", plumbing="true")
    depth = [max(len(stack.user) for stack in some if stack.has("heavy")) for some in (stacks, shown)]
    assert depth[0] < depth[1]
    assert not any(
        frame.startswith("Builtins_") for stack in stacks if stack.has("heavy") for frame in stack.frames
    )


def test_unknown_version(shared_daemon, spawn, tmp_path):
    source = """
        int major __asm__("_ZN2v88internal7Version6major_E") = 99;
        int minor __asm__("_ZN2v88internal7Version6minor_E") = 1;
        int main(void) { for (;;); }
    """
    subprocess.run(
        ["gcc", "-rdynamic", "-xc", "-", "-o", tmp_path / "node"], input=source, text=True, check=True
    )
    process = spawn(tmp_path / "node")
    shared_daemon.wait_for_stacks(20, "main", pid=process.pid)
    assert "V8 99.1 is not known" in str(shared_daemon.status()["features"]["v8_version"])


def test_without_bpf(start_daemon, container):
    daemon = start_daemon("[sampling]\nbpf = no\n", frequency=499)
    box = container()
    box.spawn("node", SCENES, "ratio")
    stacks = daemon.wait_for_stacks(50, "[anon]", cgroup=box.cgroup)
    assert count(stacks, "heavy") == 0 and count(stacks, "[javascript]") == 0
    assert "BPF" in str(daemon.status()["features"]["v8"])
