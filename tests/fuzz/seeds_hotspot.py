"""A small made-up JVM for the fuzzer: its tables, three blobs, two methods and a stack through them."""

import re
import struct
from collections import defaultdict
from pathlib import Path

LAYOUT = (Path(__file__).resolve().parents[2] / "daemon/runtimes/hotspot/layout.h").read_text()
BASE, HEAP, STACK, END = 0x10000, 0x12800, 0x13200, 0x13400
SEGMENT, BLOB_SEGMENTS = 64, 12
RBP, RSP, PC = 6, 7, 16

METHOD_CODE = bytes.fromhex("89842400c0feff554883ec10 418502 7cfb e800000000 4883c4105d c3")
INTERPRETER_CODE = bytes.fromhex(
    "584c8d74ccf8 5055488bec415568000000004c8b6b084d8d6d3053 90 c9415d488be341ffe5"
)
STUB_CODE = bytes.fromhex("55488bec 9090 c9c3 55488bec 9090 5dc3")


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


class Memory:
    def __init__(self, version: int) -> None:
        self.version = version
        self.bytes = bytearray(END - BASE)
        self.top = BASE + 80
        self.texts: dict[str, int] = {}

        self.fields = re.findall(r"X\((\w+), (\S+), (\w+), (\d)\)", LAYOUT)
        self.sizes: dict[str, int] = defaultdict(int, CompiledMethod=48, nmethod=80)
        self.sizes["GrowableArray<int>"] = 4
        self.offsets = {}
        for key, owner, _, width in self.fields:
            self.offsets[key] = self.sizes[owner]
            self.sizes[owner] += int(width) if owner != "CodeHeap" else 16
        self.sizes.update(HeapBlock=16, CodeBlob=48, nmethod=112)

    def put(self, address: int, content: bytes) -> int:
        self.bytes[address - BASE : address - BASE + len(content)] = content
        return address

    def add(self, content: bytes) -> int:
        self.top += len(content)
        assert self.top <= HEAP
        return self.put(self.top - len(content), content)

    def text(self, text: str) -> int:
        if text not in self.texts:
            self.texts[text] = self.add(text.encode() + b"\0")
        return self.texts[text]

    def pack(self, size: int, **values: int) -> bytes:
        content = bytearray(size)
        for key, _, _, width in self.fields:
            if key in values:
                at = self.offsets[key]
                content[at : at + int(width)] = values[key].to_bytes(int(width), "little")
        return bytes(content)

    def numbers(self, *values: int) -> bytes:
        return bytes(value + (self.version >= 21) for value in values)

    def symbol(self, text: str) -> int:
        return self.add(struct.pack("<H", len(text)) + text.encode())

    def method(self, class_name: str) -> int:
        holder = self.add(words(self.symbol(class_name), 0, 0))
        slots = words(0, self.symbol("run"), self.symbol("A.java"))
        pool = self.pack(self.sizes["ConstantPool"], POOL_HOLDER=holder, POOL_LENGTH=3, POOL_SOURCE=2)
        constant = self.pack(
            self.sizes["ConstMethod"],
            CONST_POOL=self.add(pool + slots),
            CONST_WORDS=5,
            CONST_FLAGS=1,
            CONST_CODE_SIZE=4,
            CONST_NAME=1,
        )
        lines = b"\xff" + self.numbers(0, 20) + b"\x09\0"
        return self.add(words(self.add(constant + bytes(4) + lines + bytes(16))))

    def blob(self, number: int, name: str, code: bytes, **values: int) -> int:
        """Returns the address of its code."""
        start = blob_address(number)
        header = self.pack(
            128,
            BLOB_NAME=self.text(name),
            BLOB_SIZE=512,
            BLOB_CODE_BEGIN=start + 128,
            BLOB_CODE_END=start + 128 + len(code),
            **values,
        )
        self.put(start - 16, words(1, 0) + header + code)
        return start + 128

    def describe(self, **values: int) -> None:
        rows = [(owner, name, self.offsets[key], 0) for key, owner, name, _ in self.fields]
        for key, owner, name in re.findall(r"X\((\w+), (\w+), (_\w+)\)", LAYOUT):
            rows.append((owner, name, 0, self.add(words(values[key]))))
        rows.append(("StubRoutines", "_arraycopy", 0, self.add(words(values["ROUTINE"]))))

        members = b"".join(words(self.text(owner), self.text(name), *rest) for owner, name, *rest in rows)
        types = b"".join(words(self.text(name), size) for name, size in self.sizes.items())
        tables = self.add(members + bytes(32)), self.add(types + bytes(16))
        self.put(BASE, words(tables[0], 32, 0, 8, 16, 24, tables[1], 16, 0, 8))


def blob_address(number: int) -> int:
    return HEAP + number * BLOB_SEGMENTS * SEGMENT + 16


def add_compiled(memory: Memory, methods: list[int]) -> int:
    start = blob_address(0)
    memory.put(start + 256, words(*methods) + b"\xff" + memory.numbers(0, 1, 2, 1, 2, 1))
    memory.put(start + 288, struct.pack("<8i", -1, 0, 12, 4, 22, 4, 99, 0))
    return memory.blob(
        0,
        "nmethod",
        METHOD_CODE,
        BLOB_HEADER_SIZE=memory.sizes["nmethod"],
        BLOB_FRAME_WORDS=4,
        NMETHOD_METHOD=methods[0],
        NMETHOD_STUBS_AT=256,
        NMETHOD_METADATA_AT=256,
        NMETHOD_SCOPES=start + 272,
        NMETHOD_PCS_AT=288,
        NMETHOD_PCS_END_AT=320,
    )


def seed(version: int, top_blob: str) -> bytes:
    memory = Memory(version)
    methods = [memory.method("a/A"), memory.method("a/A$$Lambda$1+0x0000000800c03000")]
    compiled = add_compiled(memory, methods)
    codelet = memory.pack(12, CODELET_SIZE=12 + len(INTERPRETER_CODE), CODELET_NAME=memory.text("entry"))
    interpreter = memory.blob(1, "Interpreter", codelet + INTERPRETER_CODE)
    stubs = memory.blob(2, top_blob, STUB_CODE)

    segments = memory.add(3 * bytes(range(BLOB_SEGMENTS)))
    heap = memory.add(words(HEAP, STACK, segments, 0, 6))
    counter = memory.pack(12, COUNTER_SIZE=48, COUNTER_NAME_AT=20, COUNTER_VALUE_AT=12) + bytes(8)
    memory.describe(
        VERSION=version,
        HEAPS=memory.add(memory.pack(12, ARRAY_LENGTH=1, ARRAY_DATA=memory.add(words(heap)))),
        INTERPRETER=memory.add(memory.pack(12, QUEUE_BUFFER=interpreter, QUEUE_END=99)),
        CALL_RETURN=stubs + 13,
        COUNTERS=memory.add(struct.pack("<II", 8, 1) + counter + b"java.cls.unloadedClasses\0"),
        ROUTINE=stubs,
    )

    stub_frame = words(STACK + 120, compiled + 22)
    compiled_frame = words(0, 0, STACK + 120, interpreter + 39)
    interpreted_frame = words(*[0] * 6, methods[0], 0, STACK + 136, STACK + 136, stubs + 13)
    memory.put(STACK, stub_frame + compiled_frame + interpreted_frame + words(0, 0x1000))

    registers = [0] * 17
    registers[RBP] = registers[RSP] = STACK - BASE
    registers[PC] = stubs + 5 - BASE
    return struct.pack("<18H", *registers, blob_address(0) - 16 - BASE) + memory.bytes


def hotspot_seeds() -> list[bytes]:
    return [seed(version, name) for version in (17, 21) for name in ("StubRoutines", "I2C/C2I adapters")]
