#!/usr/bin/python3
"""Real Python, Java and Node.js applications: how much is named, what it costs beside native code, and the
top ten functions beside those of each runtime's own profiler. Run it as root. PERFD_RELEASES=all adds the
releases that Debian lacks."""

import argparse
import importlib
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from cpu import memory_bytes  # noqa: E402
from harness import SOURCE, Container, Daemon, Stack, count  # noqa: E402
from mixed_load import CPLUSPLUS  # noqa: E402
from runtimes_case import Case, Reference  # noqa: E402

RUNTIMES = sorted(
    path.stem.removeprefix("runtimes_") for path in Path(__file__).parent.glob("runtimes_*.py")
)
RUNTIMES.remove("case")

DRAIN_SECONDS = 1.2


class Result(NamedTuple):
    samples: int
    microseconds: float
    memory: list[int]  # more than before the application started: at the default rate, and at this one
    named: float | None  # of the samples in managed code
    functions: Counter[str]
    reference: Reference | None


def native_case(folder: Path) -> Case:
    """A compiler too, as the applications mostly are. Its stacks are about as varied."""
    (folder / "source.cc").write_text(CPLUSPLUS)
    script = 'while /usr/bin/g++ -std=c++17 -O2 -c "$0" -o /dev/null; do :; done'
    return Case("native, g++", ["sh", "-c", script, folder / "source.cc"], warm_up=45)


def judge(case: Case, stacks: list[Stack], managed: set[str]) -> tuple[float | None, Counter[str]]:
    def is_unnamed(frame: str) -> bool:
        return frame.startswith("[") and frame not in ("[vdso]", *case.labels)

    in_managed = [s for s in stacks if any(frame in managed or case.is_managed(frame) for frame in s.user)]
    named = [s for s in in_managed if managed.intersection(s.user) and not any(map(is_unnamed, s.user))]
    functions: Counter[str] = Counter()
    for stack in named:
        functions[next(frame for frame in reversed(stack.user) if frame in managed)] += stack.count
    return count(named) / count(in_managed) if in_managed else None, functions


def take_reference(case: Case, pid: int, seconds: float) -> Reference | None:
    try:
        return case.reference(pid, seconds) if case.reference else None
    except subprocess.CalledProcessError as error:
        print(f"{case.name} has nothing to compare with: {error}", file=sys.stderr)
        return None


def measure(case: Case, seconds: float, frequency: int) -> Result:
    with Container(namespaces=()) as box, Container(namespaces=()) as meter, Container(
        namespaces=()
    ) as usual:

        def memories() -> list[int]:
            return [sum(map(memory_bytes, cgroup.pids())) for cgroup in (usual, meter)]

        config = f"[sampling]\ninclude_cgroups = {box.cgroup}\n"
        daemon = Daemon(config, frequency=frequency, wrapper=meter.command())
        with daemon, Daemon(config, wrapper=usual.command()):
            time.sleep(DRAIN_SECONDS)
            idle_memory = memories()
            process = box.spawn(*case.command, stdout=subprocess.DEVNULL)
            time.sleep(case.warm_up)

            began, cpu_before, stored_before = (
                time.time(),
                meter.cpu_seconds(),
                daemon.status()["samples"]["stored"],
            )
            reference = None if case.reference_runs_copy else take_reference(case, process.pid, seconds)
            time.sleep(max(0, began + seconds - time.time()))
            cpu, samples = (
                meter.cpu_seconds() - cpu_before,
                daemon.status()["samples"]["stored"] - stored_before,
            )
            memory = [now - idle for now, idle in zip(memories(), idle_memory)]
            assert process.poll() is None, f"{case.name} has ended"
            box.stop()

            time.sleep(DRAIN_SECONDS)
            selection = {"from_": f"{began:.0f}", "until": f"{began + seconds:.0f}", "plumbing": "true"}
            rows = daemon.json("/profile", **selection)["rows"]
            managed = {row["label"] for row in rows if row["kind"] == "managed"}
            named, functions = judge(case, daemon.folded(**selection), managed)

    if case.reference_runs_copy:
        reference = take_reference(case, process.pid, seconds)
    return Result(samples, cpu / samples * 1e6, memory, named, functions, reference)


def print_top_ten(name: str, ours: Counter[str], reference: Reference) -> None:
    theirs = reference.functions
    print(f"\n{name + ': share of own time':72}{'perfd':>8}{reference.tool:>12}")
    for function in dict(ours.most_common(10)) | dict(theirs.most_common(10)):
        shares = ours[function] / ours.total(), theirs[function] / theirs.total()
        print(f"{function[-70:]:72}{shares[0]:8.1%}{shares[1]:12.1%}")
    if reference.remark:
        print(f"{reference.tool}: {reference.remark}")


def print_row(name: str, result: Result, native: Result) -> None:
    named = "" if result.named is None else f"{result.named:.2%}"
    other = result.reference
    beside = (
        f"{result.microseconds / other.microseconds:.2f} of {other.tool}'s"
        if other and other.microseconds
        else ""
    )
    print(
        f"{name:28}{result.samples:9}{named:>9}{result.microseconds:13.1f}"
        f"{result.microseconds / native.microseconds:10.2f}"
        f"{result.memory[0] / 1e6:13.1f}{result.memory[1] / 1e6:11.1f}  {beside}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="of each measurement")
    parser.add_argument("--runtime", action="append", choices=RUNTIMES, help="only this one")
    parser.add_argument("--frequency", type=int, default=999, help="perfd's; the others stay at 999 Hz")
    arguments = parser.parse_args()
    subprocess.run([SOURCE / "tools/install-packages", "test", "runtimes"], check=True)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        modules = [
            importlib.import_module(f"runtimes_{runtime}") for runtime in arguments.runtime or RUNTIMES
        ]
        cases = [native_case(folder), *(case for module in modules for case in module.cases(folder))]

        results: dict[str, Result] = {}
        title = f"at {arguments.frequency} Hz"
        print(f"{title:28}  samples    named  µs a sample  × native  MB at 49 Hz  this rate")
        for case in cases:
            results[case.name] = measure(case, arguments.seconds, arguments.frequency)
            print_row(case.name, results[case.name], results[cases[0].name])

    for name, result in results.items():
        if result.reference:
            print_top_ten(name, result.functions, result.reference)


if __name__ == "__main__":
    main()
