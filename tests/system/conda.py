"""Releases of Go, Python, Java and Node.js that Debian does not have, from conda-forge."""

import os
import shutil
import subprocess
from pathlib import Path

CACHE = Path(os.environ.get("PERFD_CACHE", Path.home() / ".cache/perfd"))
ALL_RELEASES = os.environ.get("PERFD_RELEASES") == "all"


def releases(*others):
    """Test parameters: Debian's release, and with PERFD_RELEASES=all the others too."""
    return ["debian", *(others if ALL_RELEASES else ())]


def conda_prefix(package, version):
    """Where that release is installed."""
    prefix = CACHE / f"conda/{package}-{version}"
    if not (prefix / "complete").exists():
        micromamba = shutil.which("micromamba", path=f"{os.environ['PATH']}:/usr/local/bin")
        assert micromamba, f"{package} {version} needs micromamba"
        command = [micromamba, "create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge"]
        subprocess.run([*command, f"{package}={version}"], check=True)
        (prefix / "complete").touch()
    return prefix
