"""`meson install` installs everything, and what it installs runs without the build tree."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, SOURCE, wait_for


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    destination = tmp_path_factory.mktemp("install")
    subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", destination], check=True)
    return destination / "usr/local"


def in_place_of_usr_local(prefix):
    """A wrapper that shows the installed tree where it belongs, to one command alone."""
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr/local && exec "$@"', prefix]


def test_installed_tree_runs(prefix, start_daemon, spawn):
    wrapper = in_place_of_usr_local(prefix)
    daemon = start_daemon(frequency=499, wrapper=wrapper, binary="/usr/local/bin/perfd")
    with open("/dev/urandom") as noise:
        xz = spawn("xz", "-0", stdin=noise, stdout=subprocess.DEVNULL)
    daemon.wait_for_stacks(20, "lzma_code", pid=xz.pid)

    def helper_programs():
        return {Path(f"/proc/{pid}/exe").readlink() for pid in daemon.helper_pids()}

    assert Path("/usr/local/libexec/perfd/perfd-worker") in wait_for(helper_programs)
    perfctl = [
        prefix / "bin/perfctl",
        "--socket",
        daemon.socket,
        "samples",
        "--by",
        "pid",
        "--pid",
        str(xz.pid),
    ]
    assert "xz" in subprocess.run(perfctl, check=True, capture_output=True, text=True).stdout


def test_package_asks_for_what_the_build_needs():
    needed = set(re.findall(r"^[^#\n]+", (SOURCE / "tools/packages/build").read_text(), re.MULTILINE))
    declared = set(re.findall(r"^ (\S+),$", (SOURCE / "debian/control").read_text(), re.MULTILINE))
    # Every Debian package may take the last two for granted.
    assert declared | {"gcc", "libc6-dev"} == needed


def test_package_has_the_version_of_the_source():
    version = re.search(r"\bversion : '(.*?)'", (SOURCE / "meson.build").read_text())[1]
    assert (SOURCE / "debian/changelog").read_text().startswith(f"perfd ({version}) ")
