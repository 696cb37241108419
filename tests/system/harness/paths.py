"""Where the source tree and the built programs are."""

import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("PERFD_BUILD", SOURCE / "build")).resolve()


def built(relative):
    path = BUILD / relative
    if not path.exists():
        raise FileNotFoundError(f"{path} is not built: configure with -Dtests=true, or set PERFD_BUILD")
    return path


def perfd_path():
    return built("daemon/perfd")


def perfctl_path():
    return built("cli/perfctl")


def workload(name):
    return built(f"tests/workloads/{name}")
