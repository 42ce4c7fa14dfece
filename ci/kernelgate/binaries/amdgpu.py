"""AMD's code objects, and the offload bundles in which HIP programs keep one for each arch."""

import hashlib
import re
import struct
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import msgpack
import zstandard

from kernelgate.binaries import elf
from kernelgate.binaries.code import Code, Span
from kernelgate.binaries.elf import STT_FUNC, STT_OBJECT, Elf, Symbol
from kernelgate.binaries.names import kernel_name
from kernelgate.evidence.manifest import Compiler, Kernel

_METADATA_NOTE = b"AMDGPU", 32
_REGISTER_BYTES = 4
# s_getpc_b64 of gfx9, 10 or 11, then s_add_u32 and s_addc_u32 of a literal: the address of a function or of data.
# gfx12 puts a few instructions between them.
_ADDRESS = re.compile(
    rb"\x00[\x1c\x1f\x47].\xbe(?:....){0,3}?(.)\xff\1\x80(?P<low>....)(?:....){0,2}?.\xff.\x82(?P<high>....)", re.DOTALL
)


def read_code_object(elf: Elf, arch: str | None = None) -> Code:
    """`arch` is what the bundle calls it. Code objects before version 4 do not say themselves."""
    notes = [content for owner, kind, content in elf.notes() if (owner, kind) == _METADATA_NOTE]
    if not notes:
        raise ValueError("it has no AMDGPU metadata note, which code objects have since version 3")
    documents = [msgpack.unpackb(note) for note in notes]  # one for each object file that was linked
    arch = str(documents[0].get("amdhsa.target", "")).partition("--")[2] or arch or f"amdgcn-{elf.flags & 0xFF:#x}"
    program = _Program(elf)
    version = re.search(rb"clang version ([^\s\0]+)", bytes(elf.content_of(".comment")))
    return Code(
        arch,
        elf.size,
        kernels=[_kernel(entry, arch, program) for document in documents for entry in document["amdhsa.kernels"]],
        compiler=Compiler(name="clang", version=version[1].decode(errors="replace")) if version else None,
    )


def _kernel(entry: dict[str, Any], arch: str, program: "_Program") -> Kernel:
    explicit = [argument for argument in entry.get(".args", []) if "hidden_" not in argument[".value_kind"]]
    spills = [entry[key] for key in (".vgpr_spill_count", ".sgpr_spill_count") if key in entry]
    symbol = program.named[entry[".symbol"].removesuffix(".kd")]
    return Kernel(
        name=kernel_name(str(entry[".name"])),
        symbol=entry[".name"],
        shared_bytes=entry[".group_segment_fixed_size"],
        max_threads=entry[".max_flat_workgroup_size"],
        parameter_bytes=tuple(argument[".size"] for argument in explicit),
        arch=arch,
        registers=entry.get(".vgpr_count"),
        stack_bytes=None if entry.get(".uses_dynamic_stack") else entry.get(".private_segment_fixed_size"),
        spill_bytes=_REGISTER_BYTES * sum(spills) if spills else None,
        code_bytes=symbol.size,
        code_sha256=program.digest(symbol),
    )


class _Program:
    """Code refers to functions and tables by their distance, which changes whenever a neighbour does.

    So a digest leaves the distances out, and takes in what they lead to.
    """

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        defined = (entry for entry in elf.symbols(STT_FUNC, STT_OBJECT) if 0 < entry.section < len(elf.sections))
        self._ordered = sorted(defined, key=lambda symbol: symbol.value)
        self._starts = [symbol.value for symbol in self._ordered]
        self.named = {symbol.name: symbol for symbol in self._ordered}

    def digest(self, kernel: Symbol) -> str:
        digest, reached = hashlib.sha256(), [kernel]
        for symbol in reached:  # which grows
            code = bytearray(self._elf.bytes_of(symbol))
            for found in _ADDRESS.finditer(bytes(code)) if symbol.type == STT_FUNC else ():
                if found.start() % 4 == 0:
                    address = symbol.value + found.start() + 4 + int.from_bytes(found["low"], "little", signed=True)
                    target = self._at(address)
                    reached += [target] if target and target not in reached else []
                    which, offset = (reached.index(target), address - target.value) if target else (0, 0)
                    code[slice(*found.span("low"))] = (offset % 2**32).to_bytes(4, "little")
                    code[slice(*found.span("high"))] = which.to_bytes(4, "little")
            digest.update(code)
        return digest.hexdigest()

    def _at(self, address: int) -> Symbol | None:
        symbol = self._ordered[bisect_right(self._starts, address) - 1]
        return symbol if symbol.value <= address < symbol.value + symbol.size else None


PLAIN, COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_BITCODE = b"BC\xc0\xde"
# By version: the sizes, and then 8 bytes of a hash. The last size is the unpacked one.
_COMPRESSED_SIZES = {1: struct.Struct("<I8x"), 2: struct.Struct("<II8x"), 3: struct.Struct("<QQ8x")}
_ZLIB, _ZSTD = 0, 1
_STEP = 1 << 16


def read_bundles(span: Span) -> Iterator[Code]:
    """A library has one bundle for each object file, with zeros between them."""
    while (span := span.after_padding()).size:
        head = span.head(len(PLAIN))
        if head.startswith(COMPRESSED):
            data, used = _unpacked(span)
            yield from _bundle(Span.of(data))[0]
        elif head == PLAIN:
            found, used = _bundle(span)
            yield from found
        else:
            raise ValueError(f"no offload bundle begins at byte {span.start:,}")
        span = span.after(used)


def _bundle(span: Span) -> tuple[list[Code], int]:
    """What it holds, and its length."""
    if span.head(len(PLAIN)) != PLAIN:
        raise ValueError("a compressed offload bundle holds something else")
    [count] = struct.unpack("<Q", span.read(len(PLAIN), 8))
    found, at, end = [], len(PLAIN) + 8, 0
    for _ in range(count):
        offset, size, name_size = struct.unpack("<QQQ", span.read(at, 24))
        target = span.read(at + 24, name_size).decode()
        at, end = at + 24 + name_size, max(end, offset + size)
        if size and (arch := re.search(r"-(gfx.*|amdgcnspirv)", target)):
            found.append(_code(span.read(offset, size), arch[1]))
    return found, max(at, end)


def _code(data: bytes, arch: str) -> Code:
    if data.startswith(_BITCODE) or arch == "amdgcnspirv":
        return Code(arch, len(data), "bitcode")
    return read_code_object(elf.Elf(data), arch)


def _unpacked(span: Span) -> tuple[bytes, int]:
    """The bundle inside, and the length of its compressed form, which version 1 does not record."""
    version, method = struct.unpack("<HH", span.read(len(COMPRESSED), 4))
    if version not in _COMPRESSED_SIZES or method not in (_ZLIB, _ZSTD):
        raise ValueError(f"a compressed offload bundle has version {version} and method {method}, which are unknown")
    sizes = _COMPRESSED_SIZES[version]
    *_, expected = sizes.unpack(span.read(8, sizes.size))
    stream: Any = (
        zlib.decompressobj() if method == _ZLIB else zstandard.ZstdDecompressor(max_window_size=1 << 31).decompressobj()
    )
    data, at = bytearray(), 8 + sizes.size
    while not stream.eof and at < span.size and len(data) <= expected:
        data += stream.decompress(piece := span.after(at).head(_STEP))
        at += len(piece)
    if not stream.eof or len(data) != expected:
        raise ValueError(f"a compressed offload bundle should unpack to {expected:,} bytes, and gave {len(data):,}")
    return bytes(data), at - len(stream.unused_data)
