"""Debian's redis, python3, g++ and xz, each in a container of its own, keeping the CPUs busy."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Container, wait_for

PYTHON = """
import collections, json, re, zlib
while True:
    rows = [{"id": i, "name": f"row {i * 7919 % 10007}", "tags": list(range(i % 9))} for i in range(5000)]
    text = json.dumps(sorted(json.loads(json.dumps(rows)), key=lambda row: row["name"]))
    collections.Counter(re.findall(r"\\w+", text)).most_common(10)
    zlib.compress(text.encode())
"""

CPLUSPLUS = """
#include <iostream>
#include <map>
#include <regex>
int main(int argc, char **argv) {
        std::map<std::string, std::regex> patterns{ { argv[0], std::regex(argv[1]) } };
        for (auto &[name, pattern] : patterns)
                std::cout << std::regex_replace(name, pattern, "x");
}
"""

REDIS_CLIENT = "redis-benchmark -s redis.sock -q -n 20000 -r 10000 -P 8 -t set,get,incr,lpush,lpop,zadd,hset"


@contextlib.contextmanager
def mixed_load(seconds_at_most: int = 600) -> Iterator[str]:
    """Gives the cgroup that holds them all."""
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        top = cleanup.enter_context(Container(namespaces=()))

        def start(name: str, *command: str) -> None:
            container = cleanup.enter_context(Container(cgroup=f"{top.cgroup}/{name}"))
            container.spawn("timeout", str(seconds_at_most), *command, cwd=folder, stdout=subprocess.DEVNULL)

        def repeat(name: str, command: str) -> None:
            start(name, "sh", "-c", f"while {command}; do :; done")

        (folder / "source.cc").write_text(CPLUSPLUS)
        start("redis", "redis-server", "--port", "0", "--unixsocket", "redis.sock", "--save", "")
        wait_for((folder / "redis.sock").exists, "redis to listen")
        repeat("redis-client", REDIS_CLIENT)
        start("python", "/usr/bin/python3", "-c", PYTHON)
        repeat("g++", "/usr/bin/g++ -std=c++17 -O2 -c source.cc")
        repeat("xz", "xz -6 -c /usr/bin/python3.11")
        yield top.cgroup
