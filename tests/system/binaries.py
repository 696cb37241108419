"""Plays the scenes of tests/workloads/matrix, and says what their stacks must be on any CPU."""

import subprocess

from harness import Spawner, count, cpu_seconds, wait_for, workload
from harness.processes import PATIENCE

MILLISECONDS = int(70 * PATIENCE)
ENOUGH = 5
SCENES = ("chain", "thread", "signal", "noreturn", "vdso", "library")
ASSEMBLY_SCENES = ("bare", "aligned", "careless", "unknowable", "looping")
CHAIN = ("outer", "middle", "leaf")


def program(name):
    return workload(f"matrix/{name}")


def warm_up(daemon):
    """A scene is too short to outlast perfd's start on a slow machine, where samples are hurried."""
    wait_for(lambda: "kernel_names" in daemon.status()["features"])
    with Spawner() as spawn:
        process = spawn(program("scenes-gcc"), 600_000, "library")
        daemon.wait_for_stacks(ENOUGH, "_start", "__libc_start_main", pid=process.pid)
    return daemon


def play_all(daemon, paths, *scenes, milliseconds=MILLISECONDS, last="finale", env=None):
    """For each program, the stacks of its whole run, with only their user frames. They run at once."""
    with Spawner() as spawn:
        processes = [spawn(path, milliseconds, *scenes, stdout=subprocess.PIPE, env=env) for path in paths]
        for process in processes:
            process.stdout.read()
            assert process.poll() is None
        for process in processes if last else ():
            daemon.wait_for_stacks(1, last, pid=process.pid, from_="-10m")
        rate = daemon.frequency * (0.3 if last else 0.8)
        return [settled(daemon, cpu_seconds(process.pid) * rate, pid=process.pid) for process in processes]


def play(daemon, path, *scenes, **options):
    return play_all(daemon, [path], *scenes, **options)[0]


def play_variants(daemon, variants, *scenes, **options):
    paths = [program(f"scenes-{variant}") for variant in variants]
    return dict(zip(variants, play_all(daemon, paths, *scenes, **options)))


def settled(daemon, at_least, **selection):
    counts = []

    def has_stopped_growing():
        stacks = daemon.folded(from_="-10m", **selection)
        counts.append(count(stacks))
        return len(counts) >= 3 and counts[-1] == counts[-3] >= at_least and stacks

    stacks = wait_for(has_stopped_growing, interval=0.1)
    return [stack._replace(frames=stack.user) for stack in stacks if stack.user]


def holding(stacks, frame):
    """Of a program that has finished starting."""
    found = [stack for stack in stacks if frame in stack.frames and "on_time_up" not in stack.frames]
    assert count(found) >= ENOUGH, f"too few samples under {frame}: {stacks}"
    return found


def assert_complete(stacks):
    """Now and then the kernel's own chain breaks, and does not show that a sample is in exec or exit."""
    lost = [stack for stack in stacks if stack.user == ("[truncated]", "[unknown]")]
    assert count(lost) <= 4, lost
    assert not [stack for stack in stacks if stack.truncated and stack not in lost]


def assert_reaches(stacks, *chain):
    """Every stack that holds the chain's last frame holds all of it, and is whole."""
    found = holding(stacks, chain[-1])
    assert [stack for stack in found if not stack.has(*chain)] == []
    assert_complete(found)


def assert_scenes(stacks):
    leaves = holding(stacks, "leaf")
    assert_reaches(stacks, *CHAIN)
    assert_reaches(stacks, "main", "play_chain")
    assert_reaches(stacks, "main", "play_noreturn", "ends_in_call", "never_returns")
    assert_reaches(stacks, "main", "play_vdso")
    assert_reaches(stacks, "main", "play_library")
    callers = {stack.frames[stack.frames.index("outer") - 1] for stack in leaves}
    assert callers == {"play_chain", "thread_main", "handler", "never_returns"}

    for stack in leaves:
        if "thread_main" in stack.frames:
            assert stack.frames.index("thread_main") == 2, "clone and the C library's start"
        else:
            assert stack.frames[0] == "_start" or "libc_start_main" in stack.frames[0]
        if "handler" in stack.frames:
            at = stack.frames.index("handler")
            assert stack.frames[at - 4 : at - 1] == ("main", "play_signal", "interrupted")

    # These spend their time in the C library and the vDSO, and never leave their scene.
    inside = [
        stack for stack in stacks if any("vdso" in frame or frame == "compare" for frame in stack.frames)
    ]
    assert_complete(inside)
    assert count([stack for stack in stacks if stack.truncated]) <= 1, [s for s in stacks if s.truncated]


def assert_stubs(stacks, *names):
    assert_reaches(stacks, "main", "play_plt")
    stacks = holding(stacks, "play_plt")
    callees = {frame for stack in stacks for frame in stack.frames if stack.has("play_plt", frame)}
    assert {f"{name}@plt" for name in names} <= callees
    assert not any(callee.startswith("scenes-") for callee in callees)


def assert_binding(daemon, variant):
    """Every call into a library goes through ld.so's resolver, whose frame is like no other."""
    path = program(f"scenes-{variant}")
    stacks = play(daemon, path, "library", milliseconds=2 * MILLISECONDS, env={"LD_BIND_NOT": "1"})
    resolving = [stack for stack in stacks if "compare" in stack.frames[:-2]]
    assert_reaches(resolving, "main", "play_library")
    assert_complete(resolving)


def assert_assembly(stacks):
    assert_reaches(stacks, "main", "play_bare", "asm_bare")
    assert_reaches(stacks, "main", "play_aligned", "asm_aligned")
    assert_reaches(stacks, "main", "play_careless", "asm_careless")
    # Following the frame pointer would give main, and pass over the scene's own function.
    for name in ("asm_unknowable", "asm_looping"):
        calling = [stack for stack in holding(stacks, name) if stack.frames[-1] != name]
        assert {stack.frames for stack in calling} == {("[truncated]", name, "leaf")}


def assert_threads_start_whole(stacks):
    assert_reaches(stacks, "main", "play_clone")
    assert_reaches(stacks, "main", "play_vfork")
    assert_complete(stacks)
    # A new thread has none of its parent's frames, and no word of its stack is taken for a caller.
    for stack in stacks:
        assert "return_at_once" not in stack.frames[:2]
