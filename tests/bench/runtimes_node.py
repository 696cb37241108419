"""Debian's tsc checks perfd's web page, and a second copy does so under `node --cpu-prof`."""

import itertools
import json
import subprocess
from collections import Counter
from functools import partial
from pathlib import Path

from conda import conda_prefix, releases
from harness import SOURCE
from runtimes_case import Case, Reference

WARM_UP = 45
# V8's profiler puts these on their own. perfd shows that work as native frames, below its cause.
NOT_FUNCTIONS = ("(garbage collector)", "(program)", "(idle)", "(root)")

APPLICATION = """
const ts = require("/usr/share/nodejs/typescript");
const [seconds, ...files] = process.argv.slice(2);
const options = { allowJs: true, checkJs: true, noEmit: true, strict: true, target: 7, types: [] };
while (process.uptime() < Number(seconds)) ts.getPreEmitDiagnostics(ts.createProgram(files, options));
"""


def arguments(folder: Path, seconds: float) -> list[str | Path]:
    return [folder / "check.js", str(seconds), *sorted(SOURCE.glob("daemon/web/*.js"))]


def cpu_prof(node: str | Path, folder: Path, pid: int, seconds: float) -> Reference:
    flags = ["--cpu-prof", f"--cpu-prof-dir={folder}", "--cpu-prof-name=profile.json"]
    subprocess.run([node, *flags, *arguments(folder, WARM_UP + seconds)], check=True)
    profile = json.loads((folder / "profile.json").read_text())

    names = {}
    for entry in profile["nodes"]:
        frame = entry["callFrame"]
        anonymous = f"(anonymous {Path(frame['url']).name}:{frame['lineNumber'] + 1})"
        names[entry["id"]] = (
            "[regexp]" if "RegExp:" in frame["functionName"] else frame["functionName"] or anonymous
        )

    samples = zip(profile["samples"], itertools.accumulate(profile["timeDeltas"]))
    warm = (names[number] for number, microseconds in samples if microseconds > WARM_UP * 1e6)
    return Reference("--cpu-prof", Counter(name for name in warm if name not in NOT_FUNCTIONS))


def cases(folder: Path) -> list[Case]:
    (folder / "check.js").write_text(APPLICATION)
    programs: dict[str, str | Path] = {
        release: "/usr/bin/node" if release == "debian" else conda_prefix("nodejs", release) / "bin/node"
        for release in releases("20", "22", "26")
    }
    return [
        Case(
            f"node {release}, tsc",
            [node, *arguments(folder, 1e9)],
            warm_up=WARM_UP,
            is_managed=lambda frame: frame == "[anon]" or frame.startswith("Builtins_"),
            labels=("[regexp]", "[wasm]"),
            reference=partial(cpu_prof, node, folder),
            reference_runs_copy=True,
        )
        for release, node in programs.items()
    ]
