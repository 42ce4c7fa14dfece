"""AMD's code objects, and the offload bundles in which HIP programs keep one for each arch."""

import hashlib
import re
import struct
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgpack
import zstandard

from kernelgate.binaries import elf
from kernelgate.binaries.amdgpu_targets import arch_in, arch_of_header
from kernelgate.binaries.code import Code, Span
from kernelgate.binaries.elf import SHF_ALLOC, STT_FUNC, STT_NOTYPE, STT_OBJECT, Elf, Symbol
from kernelgate.binaries.names import kernel_name
from kernelgate.evidence.manifest import Compiler, Kernel
from kernelgate.files import digest

_METADATA_NOTE = b"AMDGPU", 32
_REGISTER_BYTES = 4
_PADDING = (bytes(4), b"\x00\x00\x80\xbf", b"\x00\x00\x9f\xbf")  # zeros, s_nop 0 and s_code_end
# s_getpc_b64 of gfx9, 10 or 11, then s_add_u32 and s_addc_u32 of a literal: the address of a function or of data.
# gfx12 puts a few instructions between them.
_ADDRESS = re.compile(
    rb"\x00[\x1c\x1f\x47].\xbe(?:....){0,3}?(.)\xff\1\x80(?P<low>....)(?:....){0,2}?.\xff.\x82(?P<high>....)", re.DOTALL
)
_GET_PC = re.compile(rb"(?=\x00[\x1c\x1f\x47].\xbe)", re.DOTALL)
_DISTANCE_TO_CODE = slice(16, 24)  # in a kernel's descriptor


def read_code_object(elf: Elf, arch: str | None = None) -> Code:
    """`arch` is what the bundle calls it. Hand-written code objects, and those before version 4, name no target."""
    documents = _metadata(elf)
    arch = arch_in(str(documents[0].get("amdhsa.target", ""))) or arch or arch_of_header(elf)
    entries = [entry for document in documents for entry in document["amdhsa.kernels"]]
    program = _Program(elf, {_symbol_name(entry) for entry in entries})
    version = re.search(rb"clang version ([^\s\0]+)", bytes(elf.content_of(".comment")))
    return Code(
        arch,
        elf.size,
        kernels=[_kernel(entry, arch, program) for entry in entries],
        compiler=Compiler(name="clang", version=version[1].decode(errors="replace")) if version else None,
    )


def digests(elf: Elf) -> dict[str, str]:
    """By the kernels' symbols. Not all data has a symbol, so a kernel that takes any address gets all of the data."""
    entries = {_symbol_name(entry): entry for document in _metadata(elf) for entry in document["amdhsa.kernels"]}
    program, own = _Program(elf, set(entries)), {}
    rest = digest(program.all_but(set(entries)))
    for name, entry in entries.items():
        code, descriptor = program.named[name], bytearray(elf.bytes_of(program.named[f"{name}.kd"]))
        descriptor[_DISTANCE_TO_CODE] = b""
        settings = repr({key: value for key, value in entry.items() if key not in (".name", ".symbol")})
        takes_address = any(found.start() % 4 == 0 for found in _GET_PC.finditer(elf.bytes_of(code)))
        own[entry[".name"]] = digest(program.digest(code), descriptor.hex(), settings, takes_address and rest)
    return own


def _metadata(elf: Elf) -> list[dict[str, Any]]:
    """One document for each object file that was linked."""
    notes = [content for owner, kind, content in elf.notes() if (owner, kind) == _METADATA_NOTE]
    if not notes:
        raise ValueError("it has no AMDGPU metadata note, which code objects have since version 3")
    return [msgpack.unpackb(note) for note in notes]


def _symbol_name(entry: dict[str, Any]) -> str:
    return str(entry[".symbol"]).removesuffix(".kd")


def _kernel(entry: dict[str, Any], arch: str, program: "_Program") -> Kernel:
    explicit = [argument for argument in entry.get(".args", []) if "hidden_" not in argument[".value_kind"]]
    spills = [entry[key] for key in (".vgpr_spill_count", ".sgpr_spill_count") if key in entry]
    symbol = program.named[_symbol_name(entry)]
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

    def __init__(self, elf: Elf, kernels: set[str]) -> None:
        self._elf = elf
        defined = [
            symbol
            for symbol in elf.symbols(STT_FUNC, STT_OBJECT, STT_NOTYPE)
            if 0 < symbol.section < len(elf.sections) and (symbol.type != STT_NOTYPE or symbol.name in kernels)
        ]
        borders = [symbol for symbol in defined if symbol.size or symbol.name in kernels]
        sized = (self._as_kernel(symbol, borders) if symbol.name in kernels else symbol for symbol in defined)
        self._ordered = sorted(sized, key=lambda symbol: symbol.value)
        self._starts = [symbol.value for symbol in self._ordered]
        self.named = {symbol.name: symbol for symbol in self._ordered}

    def _as_kernel(self, kernel: Symbol, borders: list[Symbol]) -> Symbol:
        """Assembly need not state a symbol's type or size. Such a kernel ends where the next border begins."""
        if not (size := kernel.size):
            section = self._elf.sections[kernel.section]
            later = (other.value for other in borders if other.section == kernel.section and other.value > kernel.value)
            size = min(later, default=section.address + section.size) - kernel.value
            code = bytes(self._elf.bytes_of(kernel._replace(size=size)))
            while code.endswith(_PADDING, 0, size):
                size -= 4
        return kernel._replace(type=STT_FUNC, size=size)

    def digest(self, kernel: Symbol) -> str:
        total, reached = hashlib.sha256(), [kernel]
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
            total.update(code)
        return total.hexdigest()

    def all_but(self, kernels: set[str]) -> list[object]:
        """The other functions, the data without the kernels' descriptors, and what the loader fills in."""
        elf = self._elf
        found: list[object] = [self.digest(s) for s in self._ordered if s.type == STT_FUNC and s.name not in kernels]
        for name, section in elf.named.items():
            if name.startswith((".rodata", ".data")):
                own = [s for s in self._ordered if s.name.endswith(".kd") and elf.sections[s.section] == section]
                data = bytearray(elf.content(section))
                for descriptor in reversed(own):
                    del data[descriptor.value - section.address : descriptor.value - section.address + descriptor.size]
                found.append(hashlib.sha256(data).hexdigest())
            if section.flags & SHF_ALLOC and (relocations := list(elf.relocations(section))):
                symbols = elf.symbols(table=elf.sections[section.link])
                for _, kind, number, addend in relocations:
                    target = None if number else self._at(addend)
                    found.append(
                        (kind, symbols[number].name, (target.name, addend - target.value) if target else addend)
                    )
        return found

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
    return (replace(_code(data, arch), container=start) for start, arch, data in members(span))


def members(span: Span) -> Iterator[tuple[int, str, bytes]]:
    """Each piece of code with its bundle's start and its arch. There is a bundle for each object file, then zeros."""
    while (span := span.after_padding()).size:
        head = span.head(len(PLAIN))
        if head.startswith(COMPRESSED):
            data, used = _unpacked(span)
            found, _ = _bundle(Span.of(data))
        elif head == PLAIN:
            found, used = _bundle(span)
        else:
            raise ValueError(f"no offload bundle begins at byte {span.start:,}")
        yield from ((span.start, arch, code) for arch, code in found)
        span = span.after(used)


def _bundle(span: Span) -> tuple[list[tuple[str, bytes]], int]:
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
            found.append((arch[1], span.read(offset, size)))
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
