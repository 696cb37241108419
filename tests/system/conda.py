"""Releases of Go and Python that Debian does not have, from conda-forge."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("PERFD_CACHE", Path.home() / ".cache/perfd"))


def conda_prefix(package, version):
    """Where that release is installed. Without micromamba, the test is skipped."""
    prefix = CACHE / f"conda/{package}-{version}"
    if not (prefix / "complete").exists():
        micromamba = shutil.which("micromamba", path=f"{os.environ['PATH']}:/usr/local/bin")
        if not micromamba:
            pytest.skip(f"{package} {version} needs micromamba")
        command = [micromamba, "create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge"]
        subprocess.run([*command, f"{package}={version}"], check=True)
        (prefix / "complete").touch()
    return prefix
