"""Usage: seeds.py DIRECTORY NAME...
Makes those fuzzers' first inputs in DIRECTORY/NAME, from the project's own workloads and files."""

import os
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from seeds_hotspot import hotspot_seeds

SOURCE = Path(__file__).resolve().parents[2]
WORKLOADS = SOURCE / "tests/workloads/runtimes"
SMALL = ["-Wl,-z,noseparate-code,-z,norelro"]
X86_32 = ["-m32", "-w", "-idirafter", "/usr/include/x86_64-linux-gnu"]
GO_FUNCTIONS = 24


def output_of(*command: str | Path, **options: Any) -> bytes:
    with tempfile.NamedTemporaryFile() as output:
        subprocess.run([*command[:2], "-o", output.name, *command[2:]], check=True, **options)
        return Path(output.name).read_bytes()


def c_binary(compiler: str, *flags: str) -> bytes:
    return output_of(compiler, WORKLOADS / "jit.c", "-D_GNU_SOURCE", "-O2", *SMALL, *flags)


def dwarf_seeds() -> list[bytes]:
    compressed = c_binary("gcc", "-g", "-gz")
    # Two sections claim to be large, and compressed in no way.
    header = re.compile(rb"\x01\0{7}..\0{6}(?=\x01\0{7}\x78)", re.DOTALL)
    lying, n = header.subn(lambda _: struct.pack("<QQ", 0, 1 << 28), compressed, 2)
    assert n > 0
    return [c_binary("gcc", "-g"), c_binary("clang-22", "-gdwarf-4"), compressed, lying]


def pclntab_head(program: bytes) -> tuple[bytes, int]:
    """The pclntab of Go 1.18 or later, cut to its first functions, and the size of their code."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(program)
        file.flush()
        command = ["objcopy", "-O", "binary", "--only-section=.gopclntab", file.name]
        subprocess.run(command, check=True)
        table = Path(file.name).read_bytes()

    *starts, functions = struct.unpack_from("<5Q", table, 32)
    parts = [table[start : start + size] for start, size in zip(starts, (1024, 128, 512, 2048))]
    pairs = list(struct.iter_unpack("<II", table[functions:][: 8 * (GO_FUNCTIONS + 1)]))
    shift = pairs[0][1] - 8 * len(pairs)
    index = b"".join(struct.pack("<II", code, fields - shift) for code, fields in pairs)
    parts.append(index + table[functions + pairs[0][1] : functions + pairs[-1][1]])

    offsets = [72 + sum(map(len, parts[:i])) for i in range(len(parts))]
    return table[:8] + struct.pack("<8Q", GO_FUNCTIONS, 0, 0, *offsets) + b"".join(parts), pairs[-1][0]


def go_seeds() -> Iterator[bytes]:
    """A Go program is too large to fuzz, so these hold only the tables of its first few functions."""
    environment = {**os.environ, "GOCACHE": f"{Path(sys.argv[1]).resolve().parent}/go-cache"}
    program = output_of("/usr/bin/go", "build", "-ldflags=-s -w", WORKLOADS / "chains.go", env=environment)
    table, code_size = pclntab_head(program)
    second_name = table.index(0, 73) + 1 - 72
    assembly = f"""
        .text
        .globl _start
        _start: .fill {code_size}
        .section .gopclntab, "a"
        .balign 8
        table: .byte {",".join(map(str, table))}
        .data
        .balign 8
        .quad table, table + 72
        .fill 19, 8
        .quad _start + {code_size}, _start
        .fill 15, 8
        .quad calls
        calls: .rept 64
        .long 0, 0, 0, {second_name}, 0
        .endr
    """.encode()
    for kind in ("-no-pie", "-static-pie"):
        yield output_of("gcc", "-xassembler", "-", "-s", "-nostdlib", kind, *SMALL, input=assembly)


def jitdump() -> bytes:
    def record(kind: int, *words: int, rest: bytes = b"") -> bytes:
        return struct.pack(f"<IIQ{len(words)}Q", kind, 16 + 8 * len(words) + len(rest), 0, *words) + rest

    header = b"DTiJ" + struct.pack("<II28x", 1, 40)
    return (
        header + record(0, 0, 0, 4096, 8, 1, rest=b"py::f\0" + bytes(8)) + record(1, 0, 0, 4096, 8192, 8, 1)
    )


def rule() -> tuple[bytes, bytes]:
    """The caller's sp is a register plus 16, and a word below that is its return address."""
    return bytes([1, 16, 0, 1, 2]), struct.pack("<4Bi4Bi", 0, 0, 7, 0, 16, 9, 16, 7, 0, 8)


def worker_reply() -> bytes:
    header, steps = rule()
    span = struct.pack("<3Q", 0, 100, 0) + header + bytes([2, 0, 0])
    return bytes(8) + span + steps + 2 * (struct.pack("<IHH", 7, 4, 3) + b"maina.c")


def v8_heap() -> bytes:
    """A function and its optimised code, with one inlined call, laid out as v8.c says."""
    heap = bytearray(128)

    def place(*words: int, rest: bytes = b"") -> int:
        address = (1 << 20) + len(heap)
        heap.extend(struct.pack(f"<{len(words)}Q", *words) + rest + bytes(-len(rest) % 8))
        return address + 1

    def new(kind: int, *words: int, rest: bytes = b"") -> int:
        return place(place(0, kind << 32), *words, rest=rest)

    def smi(number: int) -> int:
        return number << 32

    shared = (1 << 20) + 1
    flat, wide = new(8, smi(9), rest=b"a\nb\nc.js\xe9"), new(0, smi(2), rest="𝒳".encode("utf-16-le"))
    cons, sliced, thin = new(1, smi(11), flat, wide), new(3, smi(4), flat, smi(4)), new(5, smi(0), flat)
    scope = new(202, smi(0x5002), 0, 0, thin, 0, cons, smi(4), smi(8))
    script = new(201, flat, sliced, 0, 0, 0, smi(2), 0, smi(1))
    literals, inlinings = new(205, smi(1), shared), new(205, smi(16), 0, 0)
    items = [0, smi(1), literals, 0, 0, smi(1), shared, inlinings, smi(64), 0, smi(1), 0, 0, smi(9)]
    data = new(205, smi(len(items)), *items)
    positions = new(205, smi(6), rest=bytes([8, 0x80, 0x80, 0x80, 0x80, 0x10]))
    maps = place(0, 200 << 32), place(0, 204 << 32)
    heap[:128] = struct.pack(
        "<16Q", maps[0], 0, scope, 0, script, 0, 0, 0, maps[1], 0, data, positions, 0, 80, 13, 0
    )
    return bytes(heap)


def python_memory(release: int) -> bytes:
    """One thread in one function of Python 3.11 + release, with the fields of all releases at once."""
    interpreter, thread, c_frame, frame, entry, code, kind, name, lines = range(0x100, 0xA00, 0x100)
    words = {0: release, 40: interpreter, interpreter + 16: thread, interpreter + 72: thread}
    words |= {thread + 136: 0x7000, thread + 152: 0x7000, thread + 56: c_frame, thread + 72: frame}
    words |= {
        c_frame + (8 if release == 0 else 0): frame,
        c_frame + (16 if release == 0 else 8): c_frame + 32,
        entry + 64: 3 << 48,
    }
    words |= {frame: code, frame + 8: entry, frame + 32: code, frame + 56: code + 210, frame + 64: 1 << 32}
    words |= {code + 8: kind, code + 64: 1 << 32, code + 72: 1, kind + 32: 184 + 8 * release, kind + 40: 2}
    words |= {code + 112: name, code + 128: name, code + 136: lines}
    words |= {name + 16: 3, name + 32: 0x64, name + 40: 0x636261, name + 48: 0x636261}
    words |= {lines + 16: 8, lines + 32: 0x0087_0141_EF00_00DF}
    if release == 2:
        words |= {40: 80, 64: 0, 72: 72, 80: interpreter}
    return b"".join(struct.pack("<Q", words.get(address, 0)) for address in range(0, 0xA00, 8))


def config_files() -> list[bytes]:
    text = (SOURCE / "config/perfd.conf").read_text()
    settings = [line.lstrip("#") for line in text.splitlines() if line[:1] == "[" or line[1:2].isalpha()]
    return [text.encode(), "\n".join(settings).encode()]


SEEDS: dict[str, Callable[[], Iterable[bytes]]] = {
    "blocks": lambda: [bytes([kind]) + bytes(size) for kind in range(6) for size in range(12)],
    "config": config_files,
    "dwarf": dwarf_seeds,
    "elf": lambda: [c_binary("gcc"), c_binary("gcc", "-s", "-no-pie"), c_binary("/usr/bin/gcc", *X86_32)],
    "go": go_seeds,
    "hotspot": hotspot_seeds,
    "jit": lambda: [b"1000 b py::f:/a.py\n0x1004 0x20 void A.b()\n2000 8 py::g\n", jitdump()],
    "kallsyms": lambda: [
        b"ffffffff81000000 T _stext\nffffffff81000100 t read\nffffffff81000200 T _etext\n"
        b"ffffffffc0000000 t probe\t[module]\nffffffffc0001000 t bpf_prog_00_name\t[bpf]\n"
    ],
    "python": lambda: map(python_memory, range(3)),
    "query": lambda: [
        b'from=now-1h30m\nuntil=2023-11-14T22:13:20.5+01:00\nmatch={comm=~"a.*",pid!="1"}\nby=comm,pid',
        b"base_from=-90s\nbase_until=1700000000\nfocus=main\ncgroup=/a\nlimit=5\nlines=true\ntop=1.5K",
    ],
    "record": lambda: [struct.pack("<II", 0xFFFFFFFF, kind) + bytes(300) for kind in range(1, 22)],
    "spans": lambda: [worker_reply()],
    "unwind": lambda: [3 * b"".join(rule()) + bytes([0, 4, 200]) + bytes(range(64))],
    "v8": lambda: [v8_heap()],
}


if __name__ == "__main__":
    for name in sys.argv[2:]:
        folder = Path(sys.argv[1]) / name
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(SEEDS[name]()):
            (folder / f"seed-{number}").write_bytes(seed)
