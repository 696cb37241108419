"""The Debian package's whole life, on a machine that has never seen perfd."""

import shutil
from pathlib import Path

from harness import count, wait_for
from harness.machine import SPIN, SPIN_FRAME, Service, sh


def next_version(package, directory):
    tree = directory / "tree"
    sh("dpkg-deb", "--raw-extract", package, tree)
    version = sh("dpkg-deb", "--field", package, "Version")
    control = tree / "DEBIAN/control"
    control.write_text(control.read_text().replace(f"Version: {version}", f"Version: {version}+1"))
    sh("dpkg-deb", "--build", "-Znone", tree, directory / "next.deb")
    return directory / "next.deb"


def test_install_upgrade_purge(spawn, tmp_path):
    [package] = Path("/perfd/packages").glob("perfd_*.deb")
    config = Path("/etc/perfd/perfd.conf")
    service = Service()
    assert not shutil.which("perfd")

    sh("dpkg", "--install", package)
    assert (service.property("ActiveState"), service.property("UnitFileState")) == ("active", "enabled")
    spin = spawn(SPIN)
    service.wait_for_stacks(50, SPIN_FRAME, pid=spin.pid, tcp=True)
    spin.kill()
    assert "dash" in sh("perfctl", "samples", "--by", "comm")
    before = count(service.folded(pid=spin.pid, from_="-1h"), SPIN_FRAME)
    token, pid = sh("perfctl", "token"), service.property("MainPID")
    edited = config.read_text() + "region = north\n"
    config.write_text(edited)

    sh("dpkg", "--install", next_version(package, tmp_path))
    assert service.property("ActiveState") == "active" and service.property("MainPID") != pid
    wait_for(service.healthy)
    assert count(service.folded(pid=spin.pid, from_="-1h"), SPIN_FRAME) >= before >= 50
    assert sh("perfctl", "token") == token and config.read_text() == edited

    files = [Path(name) for name in sh("dpkg", "--listfiles", "perfd").split("\n") if Path(name).is_file()]
    sh("dpkg", "--remove", "perfd")
    assert service.property("ActiveState") == "inactive" and not service.socket.exists()
    assert any(Path("/var/lib/perfd").iterdir())

    sh("dpkg", "--purge", "perfd")
    assert not [path for path in (*files, Path("/var/lib/perfd"), config.parent) if path.exists()]
    assert not list(Path("/etc/systemd").rglob("perfd*"))
