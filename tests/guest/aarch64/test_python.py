"""CPython on arm64, where the thread pointer is not pthread_self()."""

from cpython import assert_names_python


def test_python(start_daemon, spawn):
    assert_names_python(start_daemon(binary="/usr/local/bin/perfd"), spawn)
