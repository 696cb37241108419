"""Stacks and names are right however a native program was built."""

import re
import shutil
import subprocess

import pytest
from binaries import (
    ASSEMBLY_SCENES,
    CHAIN,
    SCENES,
    assert_assembly,
    assert_binding,
    assert_complete,
    assert_reaches,
    assert_scenes,
    assert_stubs,
    assert_threads_start_whole,
    holding,
    play,
    play_all,
    play_variants,
    program,
    warm_up,
)
from harness import count

DYNAMIC = "gcc no-pie ibt gold mold clang clang-lld clang-lld-no-pie musl i386".split()
VARIANTS = DYNAMIC + "static static-pie no-tables debug-frame musl-static i386-static".split()
STRIPPED = "gcc no-pie clang-lld mold no-tables musl-static i386".split()
WITH_STUBS = DYNAMIC + ["static"]
CLONING = "gcc static musl musl-static".split()


@pytest.fixture(scope="module")
def daemon(shared_daemon):
    return warm_up(shared_daemon)


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def stripped_copy(path, folder):
    run("strip", "-o", folder / "stripped", path)
    return folder / "stripped"


def name_by_elfutils(path, frame):
    """The function at the place of an unnamed frame, in the file as it was before stripping."""
    if not (match := re.fullmatch(r"stripped\+(0x\w+)", frame)):
        return frame
    offset = int(match[1], 16)
    for line in re.findall(r"LOAD +(\w+) +(\w+) +\w+ +(\w+)", run("readelf", "-lW", path)):
        start, address, size = (int(word, 16) for word in line)
        if start <= offset < start + size:
            return run("eu-addr2line", "-Se", path, hex(address + offset - start)).splitlines()[0]


@pytest.fixture(scope="module")
def played(daemon):
    return play_variants(daemon, VARIANTS, *SCENES)


@pytest.mark.parametrize("variant", VARIANTS)
def test_call_chains(played, variant):
    assert_scenes(played[variant])


@pytest.fixture(scope="module")
def played_stripped(daemon, tmp_path_factory):
    paths = [stripped_copy(program(f"scenes-{name}"), tmp_path_factory.mktemp(name)) for name in STRIPPED]
    return dict(zip(STRIPPED, play_all(daemon, paths, *SCENES, last=None)))


@pytest.mark.parametrize("variant", STRIPPED)
def test_stripped_frames_are_at_their_functions_starts(played_stripped, variant):
    path, stacks = program(f"scenes-{variant}"), played_stripped[variant]
    names = {frame: name_by_elfutils(path, frame) for frame in {f for stack in stacks for f in stack.frames}}
    assert "leaf" not in names
    assert_scenes([stack._replace(frames=tuple(names[f] for f in stack.frames)) for stack in stacks])


def test_a_stripped_function_does_not_take_its_neighbours_name(daemon, tmp_path):
    path = program("scenes-gcc")
    run("strip", "--keep-symbol=exported_neighbour", "--keep-symbol=main", "-o", tmp_path / "stripped", path)
    order = run("nm", "--numeric-sort", "--just-symbols", path).split()
    assert order.index("exported_neighbour") < order.index("middle")

    stacks = holding(play(daemon, tmp_path / "stripped", "chain", last=None), "main")
    busiest = max(stacks, key=lambda stack: stack.count)
    assert all(frame.startswith("stripped+0x") for frame in busiest.frames[-4:])
    assert tuple(name_by_elfutils(path, frame) for frame in busiest.frames[-3:]) == CHAIN


def test_mini_debug_info(daemon, tmp_path):
    path = program("scenes-gcc")
    run("objcopy", "--only-keep-debug", path, tmp_path / "mini")
    run("xz", tmp_path / "mini")
    run(
        "objcopy",
        "--strip-all",
        f"--add-section=.gnu_debugdata={tmp_path}/mini.xz",
        path,
        tmp_path / "packed",
    )
    assert_reaches(play(daemon, tmp_path / "packed", "chain"), "main", "play_chain", *CHAIN)


def test_a_file_without_section_headers(daemon, tmp_path):
    contents = bytearray(program("scenes-gcc").read_bytes())
    contents[0x28:0x30], contents[0x3C:0x40] = bytes(8), bytes(4)
    path = shutil.copy(program("scenes-gcc"), tmp_path / "stripped")
    path.write_bytes(contents)
    busiest = max(play(daemon, path, "chain", last=None), key=lambda stack: stack.count)
    names = [name_by_elfutils(program("scenes-gcc"), frame) for frame in busiest.frames]
    assert names[0] == "_start" and names[-5:] == ["main", "play_chain", *CHAIN]


@pytest.fixture(scope="module")
def played_stubs(daemon):
    return play_variants(daemon, WITH_STUBS, "plt", milliseconds=250)


@pytest.mark.parametrize("variant", WITH_STUBS)
def test_plt_stubs(played_stubs, variant):
    # A static program has stubs only for the functions that it picks to suit the CPU.
    assert_stubs(played_stubs[variant], "strlen", *["labs"] * (variant != "static"))


def test_hand_written_assembly(daemon):
    assert_assembly(play(daemon, program("scenes-extras"), *ASSEMBLY_SCENES))


@pytest.fixture(scope="module")
def played_cloning(daemon):
    return play_variants(daemon, CLONING, "clone", "vfork", milliseconds=300)


@pytest.mark.parametrize("variant", CLONING)
def test_clone_and_vfork(played_cloning, variant):
    assert_threads_start_whole(played_cloning[variant])


def test_libraries_that_take_turns_at_one_address(daemon):
    stacks = play(daemon, program("scenes-extras"), "plugins", milliseconds=400)
    assert_reaches(stacks, "main", "play_plugins", "visit_first", "visit_library", "first_work")
    assert_reaches(stacks, "main", "play_plugins", "visit_second", "visit_library", "second_work")
    assert_complete(stacks)


@pytest.mark.parametrize("variant", ["gcc", "i386"])
def test_lazy_binding(daemon, variant):
    assert_binding(daemon, variant)


def test_one_library_at_two_addresses(daemon):
    stacks = play(daemon, program("scenes-extras"), "twice", milliseconds=200)
    assert_reaches(stacks, "main", "play_twice", "first_work")
    assert count(stacks, "first_work") >= 0.8 * count(stacks, "play_twice")
    assert_complete(stacks)


@pytest.mark.parametrize("variant", ["gcc", "musl", "i386"])
def test_the_dynamic_linker_at_start_up(daemon, container, variant):
    box = container(namespaces=())
    box.spawn("sh", "-c", 'while "$0"; do :; done', program(f"scenes-{variant}"))
    stacks = daemon.wait_for_stacks(150, cgroup=box.cgroup, comm=f"scenes-{variant}")
    assert sum(stack.count for stack in stacks if stack.user and not stack.truncated) >= 10
    # The 32-bit vDSO is read out of the process, and these are gone by then.
    assert_complete([stack for stack in stacks if variant != "i386" or "[vdso]+" not in str(stack)])


@pytest.mark.parametrize(
    "algorithm", ["rsa2048", "ecdhp256", "-evp sha256", "-evp sha512", "-evp aes-128-gcm"]
)
def test_libcrypto(daemon, container, algorithm):
    crowded_out = daemon.n_crowded_out()
    box = container(namespaces=())
    box.spawn(
        "openssl", "speed", "-seconds", "30", "-bytes", "8192", *algorithm.split(), stderr=subprocess.DEVNULL
    )
    stacks = daemon.wait_for_stacks(150, cgroup=box.cgroup)
    assert count(stacks, "__libc_start_main") >= 0.9 * count(stacks)
    cut = [stack for stack in stacks if stack.comm == "openssl" and stack.truncated]
    assert count(cut) <= daemon.n_crowded_out() - crowded_out, cut


def test_patterns_that_pcre2_has_compiled(daemon, container):
    box = container(namespaces=())
    box.spawn("sh", "-c", r"yes aaaaaaaaaaaaaaaa1bbbbbbbbbbbbbbbb2=x | grep -cP '(\w+\d)+x'")
    stacks = daemon.wait_for_stacks(100, "[anon]", cgroup=box.cgroup, comm="grep")
    for stack in holding(stacks, "[anon]"):
        assert stack.frames[1] == "__libc_start_main" and "pcre2_jit_match_8" in stack.user[-3:]


def test_cplusplus(daemon):
    stacks = play(daemon, program("shapes"), milliseconds=150)
    assert_reaches(
        stacks,
        "main",
        "geometry::Shape::Shape",
        "geometry::Polygon<double, 3>::operator()",
        "geometry::(anonymous namespace)::spin",
    )
    assert_reaches(stacks, "geometry::fail", "__cxa_throw")


@pytest.mark.parametrize("mangling", ["legacy", "v0"])
def test_rust(daemon, mangling):
    path = program(f"ledger-{mangling}")
    assert ("_RNv" in run("nm", path)) == (mangling == "v0")
    assert_reaches(
        play(daemon, path, last=None),
        "ledger::main",
        "<ledger::books::Account as ledger::books::Audit>::audit",
        "ledger::books::add_up",
    )
