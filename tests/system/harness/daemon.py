"""A perfd of the test's own, and a client for any perfd."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlencode

from .http import request
from .paths import perfctl_path, perfd_path
from .processes import PATIENCE, Spawner, children_of, wait_for
from .stacks import count, parse_folded

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Client:
    """Keywords that a method does not name are query parameters; write `from_` for `from`."""

    def __init__(self, socket_path="/run/perfd/perfd.sock", port=9100):
        self.socket = Path(socket_path)
        self.port = port

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def request(self, path, *, method="GET", body=None, headers=None, tcp=False, user=None, **query):
        if query:
            pairs = {name.removesuffix("_"): value for name, value in query.items()}
            path += ("&" if "?" in path else "?") + urlencode(pairs, doseq=True)
        address = ("127.0.0.1", self.port) if tcp else self.socket
        return request(address, path, method, body, headers, user)

    def get(self, path, **arguments):
        """As request(), but anything other than success fails the test."""
        response = self.request(path, **arguments)
        assert 200 <= response.status < 300, f"{path}: {response.status} {response.body[:2000]!r}"
        return response

    def json(self, path, **arguments):
        return self.get(path, **arguments).json()

    def samples(self, **arguments):
        return self.json("/samples", **arguments)

    def status(self):
        return self.json("/status")

    def n_crowded_out(self):
        """Stacks that were cut short because the machine was too busy for perfd to keep up."""
        stacks = self.status()["stacks"]
        return stacks["not_copied"] + stacks["truncated_hurried"]

    def folded(self, **arguments):
        return parse_folded(self.get("/profile", format="folded", **arguments).text)

    def wait_for_stacks(self, at_least, *chain, **arguments):
        """The selection's stacks, once those that hold the chain of frames weigh at_least."""

        def enough():
            stacks = self.folded(**arguments)
            busiest = sorted(stacks, key=lambda stack: -stack.count)[:5]
            assert count(stacks, *chain) >= at_least, f"too few of {chain} in {arguments}: {busiest}"
            return stacks

        return wait_for(enough, interval=0.2)

    def healthy(self):
        try:
            return self.request("/healthz").status == 200
        except (FileNotFoundError, ConnectionError):
            return False

    def perfctl(self, *arguments, check=True, **options):
        command = [perfctl_path(), "--socket", self.socket, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120 * PATIENCE, **options)
        assert not SANITIZER_REPORT.search(result.stderr), result.stderr
        assert not check or result.returncode == 0, result.stderr
        return result


class Daemon(Client):
    """Has its own config file, socket, state directory and port, which all outlive stop() and start().

    wrapper is a command that perfd's is appended to. It must exec perfd, or have it as its only child.
    listen=False leaves the addresses to the config. frequency=None leaves the rate to it.
    """

    def __init__(self, config="", frequency=None, wrapper=(), args=(), env=None, listen=True, binary=None):
        # Short enough for a socket's path, and open to the other users that tests act as.
        self.directory = Path(tempfile.mkdtemp(prefix="perfd-"))
        self.directory.chmod(0o755)
        super().__init__(self.directory / "perfd.sock", free_port() if listen else None)
        self.state_dir = self.directory / "state"
        self.log_path = self.directory / "log"
        self.log_path.touch()
        self.config_path = self.directory / "perfd.conf"
        self.config_path.write_text(config)
        self.frequency = frequency
        self.wrapper = list(wrapper)
        self.args = list(args)
        self.env = env or {}
        self.binary = binary
        self.niceness = 0
        self.process = None
        self.spawner = Spawner()

    @property
    def command(self):
        words = [self.binary or perfd_path(), "--config", self.config_path]
        words += ["--socket", self.socket, "--state-dir", self.state_dir]
        if self.port is not None:
            words += ["--listen", f"127.0.0.1:{self.port}"]
        if self.frequency is not None:
            words += ["--frequency", self.frequency]
        return [str(word) for word in self.wrapper + words + self.args]

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def pid(self):
        """perfd's own, also under a wrapper that forks."""
        pid = self.process.pid
        while self.wrapper and Path(f"/proc/{pid}/comm").read_text() != "perfd\n":
            if not (children := children_of(pid)):
                return self.process.pid
            pid = children[0]
        return pid

    def helper_pids(self):
        return children_of(self.pid)

    def start(self, wait=True):
        environment = {"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ, **self.env}
        with self.log_path.open("ab") as log:
            self.process = self.spawner(self.command, stdout=log, stderr=log, env=environment)
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            Path(f"/proc/{self.process.pid}/autogroup").write_text(str(self.niceness))
        if wait:
            wait_for(self.came_up, "perfd to be healthy")
        return self

    def came_up(self):
        if self.process.poll() is not None:
            status, self.process = self.process.returncode, None
            raise RuntimeError(f"perfd exited with status {status}:\n{self.log}")
        return self.healthy()

    def reload(self, config):
        """Rewrites the config and sends SIGHUP. Poll for the effect."""
        self.config_path.write_text(config)
        os.kill(self.pid, signal.SIGHUP)

    def wait(self):
        """The exit status, once perfd has ended."""
        status = self.process.wait(60 * PATIENCE)
        self.process = None
        assert not SANITIZER_REPORT.search(self.log), self.log
        return status

    def stop(self):
        if self.process.poll() is None:
            os.kill(self.pid, signal.SIGTERM)
        status = self.wait()
        assert status == 0, f"perfd exited with status {status}:\n{self.log}"

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        self.wait()

    def close(self):
        try:
            if self.process is not None:
                self.stop()
        finally:
            self.spawner.close()
            shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exception):
        self.close()
