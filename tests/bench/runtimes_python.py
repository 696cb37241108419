"""Debian's black formats part of the standard library, and py-spy watches the same process."""

import re
import tempfile
from collections import Counter
from pathlib import Path

from conda import conda_prefix, releases
from harness import Container
from runtimes_case import Case, Reference

APPLICATION = """
import pathlib, sys
sys.path.append("/usr/lib/python3/dist-packages")
import black
texts = [pathlib.Path(f"/usr/lib/python3.11/{name}.py").read_text() for name in ("shlex", "glob", "heapq")]
while True:
    for text in texts:
        black.format_str(text, mode=black.Mode())
"""


def qualified_names(path: str) -> dict[tuple[str, int], str]:
    """py-spy gives only a function's last name, with its first line."""
    names = {}
    codes = [compile(Path(path).read_bytes(), path, "exec")] if Path(path).is_file() else []
    for code in codes:
        names[code.co_name, code.co_firstlineno] = code.co_qualname
        codes += [constant for constant in code.co_consts if isinstance(constant, type(code))]
    return names


def py_spy(pid: int, seconds: float) -> Reference:
    """With --nonblocking, its cheaper way, in which it stops nothing either."""
    command = [conda_prefix("py-spy", "0.4") / "bin/py-spy", "record", "--nonblocking", "--function"]
    command += [
        "--full-filenames",
        "--format=raw",
        "--rate=999",
        f"--duration={seconds:.0f}",
        f"--pid={pid}",
    ]
    with tempfile.NamedTemporaryFile("r") as output, Container(namespaces=()) as meter:
        meter.run(*command, f"--output={output.name}", capture_output=True)
        cpu_seconds, text = meter.cpu_seconds(), output.read()

    leaves = re.findall(r"([^;\n]+) \(([^;\n]+):(\d+)\) (\d+)$", text, re.MULTILINE)
    names = {path: qualified_names(path) for path in {leaf[1] for leaf in leaves}}
    functions: Counter[str] = Counter()
    for name, path, line, samples in leaves:
        functions[names[path].get((name, int(line)), name)] += int(samples)
    return Reference("py-spy", functions, cpu_seconds / functions.total() * 1e6)


def cases(folder: Path) -> list[Case]:
    conda_prefix("py-spy", "0.4")
    programs = {
        release: "/usr/bin/python3"
        if release == "debian"
        else conda_prefix("python", release) / "bin/python"
        for release in releases("3.12", "3.13")
    }
    return [
        Case(
            f"python {release}, black",
            [program, "-B", "-c", APPLICATION],
            is_managed=lambda frame: frame.startswith("_PyEval_EvalFrameDefault"),
            reference=py_spy,
        )
        for release, program in programs.items()
    ]
