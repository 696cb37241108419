import pytest
from harness.fixtures import *  # noqa: F401, F403
from harness.machine import Engine


@pytest.fixture(scope="session")
def docker():
    return Engine("docker")


@pytest.fixture(scope="session")
def podman():
    return Engine("podman")
