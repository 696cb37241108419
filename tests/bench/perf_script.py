"""perf's side of a comparison: `perf record --call-graph dwarf,32768`, then `perf script`."""

import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

FRAME = re.compile(r"\s*([0-9a-f]+) (.*?)(?:\+0x([0-9a-f]+))? \((.*)\)$")


class PerfFrame(NamedTuple):
    address: int
    name: str  # [unknown] where perf has none
    file: str  # "inlined" for an inlined call
    offset: int  # from the start of the function

    @property
    def in_kernel(self) -> bool:
        return self.file.startswith("[kernel")


def record_command(data: Path, cgroup: str, seconds: float, frequency: int = 999) -> list[str]:
    """Records that cgroup and those below it, so that no other process's stack is written to disk."""
    options = f"-a -e cpu-clock -G {cgroup.lstrip('/')} -F {frequency} --call-graph dwarf,32768"
    return [
        "perf",
        "record",
        "--quiet",
        "--no-buildid-cache",
        *options.split(),
        "-o",
        str(data),
        "sleep",
        str(seconds),
    ]


def script_command(data: Path, options: Sequence[str] = ()) -> list[str]:
    return ["perf", "script", "-i", str(data), *options]


def read_stacks(script_output: Path) -> Iterator[list[PerfFrame]]:
    """Each sample's frames, innermost first."""
    frames: list[PerfFrame] = []
    with script_output.open(errors="replace") as lines:
        for line in lines:
            if line == "\n":
                yield frames
                frames = []
            elif line.startswith("\t") and (match := FRAME.match(line)):
                frames.append(PerfFrame(int(match[1], 16), match[2], match[4], int(match[3] or "0", 16)))


def user_frames(frames: list[PerfFrame]) -> list[PerfFrame]:
    """perf ends a stack that it could not finish with an address of all ones."""
    return [frame for frame in frames if not frame.in_kernel and frame.address != 2**64 - 1]


def is_complete(frames: list[PerfFrame]) -> bool:
    """perf does not say, so this goes by glibc's outermost functions."""
    entry = re.compile(r"_start|__libc_start_main.*|.*clone3?|start_thread|_dl_start_user")
    return any(entry.fullmatch(frame.name) for frame in user_frames(frames)[-3:])


def run_script(command: Sequence[str], output: Path) -> None:
    with output.open("wb") as file:
        subprocess.run(command, stdout=file, stderr=subprocess.DEVNULL, check=True)
