"""CPython under the shipped unit, and an older verifier."""

from cpython import assert_names_python
from harness.machine import running_service


def test_python(spawn):
    with running_service() as service:
        assert_names_python(service, spawn)
