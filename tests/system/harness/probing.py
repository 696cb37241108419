"""Probes, and workloads that hit them a known number of times."""

import shutil
from subprocess import PIPE

from .paths import workload


def private_copy(name, folder):
    """A uprobe patches every process that maps its file, so each test has a file of its own."""
    return shutil.copy(workload(name), folder)


def add_probes(client, *probes, **common):
    """Each probe is NAME=PROBE. common holds the other members of each."""
    body = [dict(zip(("name", "probe"), probe.split("=", 1)), **common) for probe in probes]
    return client.json("/probes", method="POST", body=body)["probes"]


def refusal(client, probe, status=422, **members):
    reply = client.request("/probes", method="POST", body={"name": "refused", "probe": probe, **members})
    assert reply.status == status, reply.text
    return reply.json()["error"]


def probes_of(client):
    return {probe["name"]: probe for probe in client.json("/probes")["probes"]}


def probe_counts(client):
    return {name: probe["count"] for name, probe in probes_of(client).items()}


def remove_probes(client):
    for name in probes_of(client):
        client.get(f"/probes/{name}", method="DELETE")


def exercise(spawn, *command):
    """Runs tests/workloads/events/exercise.c until it has done its work. The process then stays."""
    return finished(spawn(*map(str, command), stdin=PIPE, stdout=PIPE))


def held(spawn, *command):
    """As exercise(), but the program does not start until release()."""
    process = spawn(
        "sh", "-c", 'echo; read line; exec "$@"', "sh", *map(str, command), stdin=PIPE, stdout=PIPE
    )
    return finished(process)


def release(process):
    process.stdin.write(b"\n")
    process.stdin.flush()
    return finished(process)


def finished(process):
    assert process.stdout.readline(), "the workload failed"
    return process
