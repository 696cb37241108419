"""What the system tests, the guest tests and the benchmarks share. docs/testing.md is the tour."""

from .container import Container, cgroup2_mount, identity, namespace_identity
from .daemon import Client, Daemon, free_port
from .http import Response, request
from .paths import BUILD, SOURCE, perfctl_path, perfd_path, workload
from .processes import NOBODY, Spawner, User, children_of, cpu_seconds, wait_for
from .stacks import Stack, count, parse_folded

__all__ = [
    "BUILD",
    "NOBODY",
    "SOURCE",
    "Client",
    "Container",
    "Daemon",
    "Response",
    "Spawner",
    "Stack",
    "User",
    "cgroup2_mount",
    "children_of",
    "count",
    "cpu_seconds",
    "free_port",
    "identity",
    "namespace_identity",
    "parse_folded",
    "perfctl_path",
    "perfd_path",
    "request",
    "wait_for",
    "workload",
]
