"""The pytest fixtures. Each ends what it started."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest

from . import paths
from .container import Container
from .daemon import Daemon
from .processes import Spawner


@contextlib.contextmanager
def daemon_factory():
    with contextlib.ExitStack() as cleanup:

        def start(*arguments, wait=True, **options):
            daemon = Daemon(*arguments, **options)
            # For a sanitizer at ten times the default rate, a fair share of a busy machine is too little.
            daemon.niceness = -10
            cleanup.callback(daemon.close)
            cleanup.callback(lambda: print(f"perfd's log:\n{daemon.log}"))
            return daemon.start(wait)

        yield start


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Losses and features that are off explain most failures."""
    report = (yield).get_result()
    for daemon in item.funcargs.values() if report.failed else ():
        if isinstance(daemon, Daemon) and daemon.process and daemon.healthy():
            report.sections.append(("perfd's status", daemon.request("/status").text))


@pytest.fixture
def start_daemon():
    """start_daemon(config, frequency=…, wrapper=…, wait=…) gives a running Daemon."""
    with daemon_factory() as start:
        yield start


@pytest.fixture
def daemon(start_daemon):
    """A perfd for this test alone, at a rate that gathers samples quickly."""
    return start_daemon(frequency=499)


@pytest.fixture(scope="module")
def shared_daemon():
    """As daemon, for all the tests of a file."""
    with daemon_factory() as start:
        yield start(frequency=499)


@pytest.fixture
def spawn():
    """spawn("program", "argument", **popen_options) gives a Popen."""
    with Spawner() as spawner:
        yield spawner


@pytest.fixture
def container():
    """container(name, namespaces=…, files=…) gives a Container."""
    with contextlib.ExitStack() as cleanup:
        yield lambda *arguments, **options: cleanup.enter_context(Container(*arguments, **options))


@pytest.fixture(scope="session")
def workload():
    return paths.workload


@pytest.fixture
def public_tmp():
    """As tmp_path, but other users can read it."""
    directory = Path(tempfile.mkdtemp(prefix="perfd-"))
    directory.chmod(0o755)
    yield directory
    shutil.rmtree(directory)
