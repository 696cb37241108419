"""Separate debug files, and the inlined calls and lines that DWARF gives."""

import re
import socket
import subprocess

import pytest
from harness import SOURCE, count, wait_for

INLINED = SOURCE / "tests/workloads/inlined.c"
CALLS = ("main", "holder", "between", "innermost")


def run(*command, **options):
    return subprocess.run(
        [str(word) for word in command], check=True, capture_output=True, text=True, **options
    ).stdout


def build(folder, *flags, compiler="gcc", name="program"):
    run(compiler, "-O2", "-g", *flags, INLINED, "-o", folder / name)
    return folder / name


def split(program, debug, link=False):
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug}"] if link else []), program)


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program))[1]


def build_id_path(program):
    return "/usr/lib/debug/.build-id/{0:.2}/{1}.debug".format(build_id(program), build_id(program)[2:])


def marked_line(function):
    lines = INLINED.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"line of {function} " in line)


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", []),
        ("gcc", ["-gdwarf-4", "-no-pie"]),
        ("gcc", ["-m32", "-gz"]),
        ("gcc", ["-Wl,--compress-debug-sections=zlib-gnu"]),
        ("gcc", ["-Wl,--compress-debug-sections=zstd"]),
        ("g++", ["-flto"]),
        ("clang-22", []),
    ],
    ids=lambda value: value if isinstance(value, str) else "".join(value),
)
def test_inlined_calls_are_frames_with_lines(shared_daemon, spawn, tmp_path, compiler, flags):
    pid = spawn(build(tmp_path, *flags, compiler=compiler), 60).pid

    lines = [f"{function}:{marked_line(function)}" for function in CALLS]
    stacks = shared_daemon.wait_for_stacks(30, *lines, pid=pid, lines="true")
    assert count(stacks, *lines[1:]) == sum(
        s.count for s in stacks if any("innermost" in f for f in s.frames)
    )


def test_discarded_code_lends_no_lines(shared_daemon, spawn, tmp_path):
    lines = [
        "volatile long v;",
        "void dead(void) {",
        "v = v * 3 + 1;" * 2000,
        "}",
        "int main(void) { for (;;) v++; }",
    ]
    (tmp_path / "dead.c").write_text("\n".join(lines))
    flags = ["-O1", "-g", "-ffunction-sections", "-Wl,--gc-sections", "-fuse-ld=gold"]
    run("gcc", *flags, tmp_path / "dead.c", "-o", tmp_path / "dead")
    pid = spawn(tmp_path / "dead").pid
    shared_daemon.wait_for_stacks(300, "main", pid=pid)
    frames = {frame for stack in shared_daemon.folded(pid=pid, lines="true") for frame in stack.frames}
    assert {frame for frame in frames if frame.startswith("main")} <= {"main", "main:5"}


def test_inlines_can_be_switched_off_and_on(start_daemon, spawn, tmp_path):
    daemon = start_daemon("[symbols]\ninlines = no\n", frequency=499)
    pid = spawn(build(tmp_path), 60).pid
    assert count(daemon.wait_for_stacks(100, "main", "holder", pid=pid), "between") == 0
    assert len(daemon.helper_pids()) == 1

    daemon.reload("")
    daemon.wait_for_stacks(30, *CALLS, pid=pid)


def test_inlined_calls_agree_with_addr2line(shared_daemon, spawn, tmp_path):
    program = build(tmp_path, "-no-pie")
    stacks = shared_daemon.wait_for_stacks(30, *CALLS, pid=spawn(program, 60).pid)
    start, size = re.search(r"(\w+) (\w+) t holder", run("nm", "-S", program)).groups()
    addresses = [hex(int(start, 16) + i) for i in range(int(size, 16))]

    chains = set()
    for answer in run("eu-addr2line", "-a", "-f", "-i", "-e", program, *addresses).split("0x0")[1:]:
        chains.add(tuple(line.split()[0] for line in reversed(answer.splitlines()[1::2])))
    for stack in stacks:
        if stack.has("between") and "clock_gettime" not in "".join(stack.frames):
            assert stack.user[stack.user.index("holder") :] in chains


@pytest.mark.parametrize("flags", [[], ["-flto"]], ids=["plain", "lto"])
def test_inlined_cplusplus_keeps_its_scopes(shared_daemon, spawn, tmp_path, flags):
    run("g++", "-std=c++23", "-O2", "-g", *flags, INLINED.with_suffix(".cc"), "-o", tmp_path / "program")
    shared_daemon.wait_for_stacks(
        30,
        "main",
        "shop::checkout",
        "shop::checkout::{lambda}::operator()",
        "shop::(anonymous namespace)::Till::add",
        pid=spawn(tmp_path / "program", 60).pid,
    )


def test_code_that_the_linker_discarded_claims_no_address(shared_daemon, spawn, tmp_path):
    # Three such units, so that a binary search of the ranges meets one first.
    for i in range(3):
        (tmp_path / f"{i}.c").write_text(f'void unused{i}(void) {{ __asm__(".skip 65536"); }}')
    program = build(tmp_path, "-Wl,--gc-sections", *tmp_path.glob("*.c"))
    shared_daemon.wait_for_stacks(30, *CALLS, pid=spawn(program, 60).pid)


def test_a_debug_link_with_the_programs_own_name(shared_daemon, spawn, tmp_path):
    program, debug = build(tmp_path), tmp_path / ".debug/program"
    debug.parent.mkdir()
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-debug", f"--add-gnu-debuglink={debug}", program)
    shared_daemon.wait_for_stacks(30, *CALLS, pid=spawn(program, 60).pid)


@pytest.mark.parametrize("place", ["", ".debug"])
@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build id", "checksum"])
def test_a_debug_link(shared_daemon, spawn, tmp_path, place, flags):
    program = build(tmp_path, *flags)
    split(program, tmp_path / place / "program.dbg", link=True)
    shared_daemon.wait_for_stacks(30, *CALLS, pid=spawn(program, 60).pid)


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build id", "checksum"])
def test_another_builds_debug_file_is_refused(shared_daemon, spawn, tmp_path, flags):
    program = build(tmp_path, *flags)
    split(program, tmp_path / "program.dbg", link=True)
    split(build(tmp_path, *flags, "-Dholder=impostor", name="other"), tmp_path / "program.dbg")

    pid = spawn(program, 60).pid
    stacks = shared_daemon.wait_for_stacks(50, "__libc_start_main", pid=pid)
    assert count(stacks, "impostor") == count(stacks, "main") == 0


def test_by_build_id_in_the_container_first_and_then_on_the_host(container, start_daemon, tmp_path):
    program = build(tmp_path)
    split(program, tmp_path / "program.debug")
    run(
        "objcopy",
        "--redefine-sym",
        "holder=from_container",
        tmp_path / "program.debug",
        tmp_path / "renamed",
    )

    # The "host" is perfd's own view, so that nothing is installed on this machine.
    host = container(namespaces=["mnt"])
    install = 'mount -t overlay none -o "lowerdir=$0:/usr/lib" /usr/lib && exec "$@"'
    run("install", "-D", tmp_path / "program.debug", build_id_path(program).replace("/usr", str(tmp_path)))
    wrapper = host.command("sh", "-c", install, tmp_path / "lib")
    daemon = start_daemon(frequency=499, wrapper=wrapper)

    for files, name in (({}, "holder"), ({build_id_path(program): tmp_path / "renamed"}, "from_container")):
        box = container(files={"/app/program": program, **files})
        box.spawn("/app/program", 60)
        daemon.wait_for_stacks(30, "main", name, "between", "innermost", cgroup=box.cgroup)
        box.stop()


def test_names_in_a_file_that_dwz_split_off(shared_daemon, container, tmp_path):
    programs = [build(tmp_path, f"-DUNUSED={n}", name=f"program{n}") for n in range(2)]
    shared = "/usr/lib/debug/.dwz/shared.debug"
    run("dwz", "-m", tmp_path / "shared", "-M", shared, *programs)
    box = container(files={"/app/program": programs[0], shared: tmp_path / "shared"})
    box.spawn("/app/program", 60)
    shared_daemon.wait_for_stacks(30, *CALLS, cgroup=box.cgroup)


def test_debuginfod_gives_later_samples_their_names(start_daemon, container, spawn, tmp_path):
    program = build(tmp_path)
    split(program, tmp_path / "served/program.debug")

    # debuginfod listens on every address, so it gets a network of its own, which perfd joins.
    network = container(namespaces=["net"])
    serve = 'ip link set lo up && exec debuginfod -d :memory: -p 8002 -F "$0"'
    server = network.main_pid(
        network.spawn("sh", "-c", serve, tmp_path / "served", env={"PATH": "/usr/sbin:/usr/bin"}),
        "debuginfod",
    )
    enter = ["nsenter", "--net", "--target", str(server)]
    url = f"http://127.0.0.1:8002/buildid/{build_id(program)}/debuginfo"
    wait_for(lambda: subprocess.run([*enter, "curl", "-sfo", "/dev/null", url]).returncode == 0)

    box = container()
    config = (
        f"[sampling]\ninclude_cgroups = {box.cgroup}\n[symbols]\ndebuginfod_urls = http://127.0.0.1:8002\n"
    )
    daemon = start_daemon(config, frequency=499, wrapper=enter)
    box.spawn(program, 60)
    daemon.wait_for_stacks(30, *CALLS, cgroup=box.cgroup)
    assert (daemon.state_dir / f"debuginfod/{build_id(program)}.debug").exists()


def test_a_silent_debuginfod_server_holds_up_no_sample(start_daemon, container, tmp_path):
    program = build(tmp_path)
    run("strip", program)
    box = container()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        config = f"[sampling]\ninclude_cgroups = {box.cgroup}\n[symbols]\ndebuginfod_urls = {url}\n"
        daemon = start_daemon(config, frequency=499)
        box.spawn(program, 60)
        silent.settimeout(60)
        with silent.accept()[0]:
            stacks = daemon.wait_for_stacks(300, "__libc_start_main", cgroup=box.cgroup)
    assert not any(stack.truncated for stack in stacks) and daemon.status()["samples"]["hurried"] == 0


def test_debuginfod_is_off_unless_configured(start_daemon):
    daemon = start_daemon(env={"DEBUGINFOD_URLS": "http://127.0.0.1:1"})
    assert not daemon.status()["features"]["debuginfod"]["enabled"]
