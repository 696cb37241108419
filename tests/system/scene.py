"""perfd's server on the known scene of tests/unit/api/scene.c.

Each second of the scene's first minute, in samples of 10 ms:

    container web, pid 100   20  main;handle;parse
                             10  main;handle;sys_write_[k]
    container db, pid 200    10  main;dictFind, and 2 samples of 100 hits each of the event my-probe
    ODD_CGROUP, pid 300       1  a truncated stack, with hostile names

Nothing is sampled in the second minute. From the third on, and live, parse has 40.
"""

import subprocess
import time
from pathlib import Path

import pytest
from harness import Daemon, children_of
from harness.paths import built

ODD_CGROUP = '/odd "\\\n</script>'
ODD_COMM = '</script>;"\n'
ODD_FUNCTION = 'f<[u8; 4]>\n"é\x1b</script>'


class Scene(Daemon):
    def __init__(self, config="", args=(), minutes=4, **options):
        self.begin = (int(time.time()) // 60 - minutes) * 60
        binary = built("tests/unit/api/perfd-synthetic")
        super().__init__(config, args=["--scene", self.begin, *args], binary=binary, **options)
        # Sanitizers cannot see through GLib's own allocator.
        self.env["G_SLICE"] = "always-malloc"

    def minutes(self, first, end=None, prefix=""):
        """Parameters that select those minutes of the scene."""
        end = first + 1 if end is None else end
        return {f"{prefix}from": self.begin + 60 * first, f"{prefix}until": self.begin + 60 * end}

    @property
    def pid(self):
        return (children_of(self.process.pid) or [self.process.pid])[0]

    @property
    def token(self):
        return Path(self.state_dir, "token").read_text().strip()

    @property
    def bearer(self):
        return {"Authorization": f"Bearer {self.token}"}


def curl(*arguments, headers=None, prefix=()):
    """The status and the body. prefix is a command that curl's is appended to."""
    command = [*prefix, "curl", "-q", "-sS", "--noproxy", "*", "-m", "60", "-w", "%{http_code}", *arguments]
    command += [f"-H{name}: {value}" for name, value in (headers or {}).items()]
    output = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE).stdout.decode()
    return int(output[-3:]), output[:-3]


def make_certificate(directory, address):
    """Self-signed. Gives the paths of the certificate and the key."""
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += [
        "-subj",
        "/CN=perfd",
        "-addext",
        f"subjectAltName=IP:{address}",
        "-out",
        certificate,
        "-keyout",
        key,
    ]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


def tls_config(directory, address, listen):
    certificate, key = make_certificate(directory, address)
    return f"[server]\nlisten_tls = {listen}\ntls_certificate = {certificate}\ntls_key = {key}\n"


@pytest.fixture(scope="module", name="scene")
def scene_fixture():
    with Scene("[labels]\nregion = eu\n") as running:
        yield running
