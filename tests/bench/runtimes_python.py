"""Debian's black formats part of the standard library, and py-spy watches the same process."""

import json
import re
import subprocess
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

# py-spy gives only a function's last name, with its file and first line. The same Python tells the rest.
QUALIFIED_NAMES = """
import json, os, sys
names = {}
for path in filter(os.path.isfile, json.load(sys.stdin)):
    codes = [compile(open(path, "rb").read(), path, "exec")]
    for code in codes:
        names[f"{code.co_name} {path} {code.co_firstlineno}"] = code.co_qualname
        codes += [constant for constant in code.co_consts if isinstance(constant, type(code))]
json.dump(names, sys.stdout)
"""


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
    with tempfile.NamedTemporaryFile("r", errors="replace") as output, Container(namespaces=()) as meter:
        said = meter.run(*command, f"--output={output.name}", capture_output=True, text=True).stdout
        cpu_seconds, text = meter.cpu_seconds(), output.read()

    leaves = re.findall(r"([^;\n]+) \(([^;\n]+):(\d+)\) (\d+)$", text, re.MULTILINE)
    paths = json.dumps([*{leaf[1] for leaf in leaves if leaf[1].endswith(".py")}]).encode()
    program = Path(f"/proc/{pid}/exe").resolve()
    names = json.loads(subprocess.check_output([program, "-c", QUALIFIED_NAMES], input=paths))
    functions: Counter[str] = Counter()
    for name, path, line, samples in leaves:
        of_dataclass = "__create_fn__.<locals>." if path == "<string>" and name.startswith("__") else ""
        functions[names.get(f"{name} {path} {line}", of_dataclass + name)] += int(samples)
    counts = re.findall(r"Samples: \d+ Errors: \d+", said)
    return Reference("py-spy", functions, cpu_seconds / functions.total() * 1e6, *counts[:1])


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
