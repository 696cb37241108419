import pytest
from harness.fixtures import *  # noqa: F401, F403
from harness.machine import Engine

pytest.register_assert_rewrite("binaries")


@pytest.fixture(scope="session")
def docker():
    return Engine("docker")


@pytest.fixture(scope="session")
def podman():
    return Engine("podman")


def pytest_runtest_logreport(report):
    """A guest that runs out of time never reaches pytest's summary."""
    if report.failed:
        print(f"\n{report.longreprtext}\n{report.capstdout}", flush=True)
