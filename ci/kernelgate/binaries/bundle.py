"""Clang's offload bundles, in which HIP programs keep a code object for each arch."""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import zstandard

from kernelgate.binaries import amdgpu, elf
from kernelgate.binaries.code import Code, Span

PLAIN, COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_BITCODE = b"BC\xc0\xde"
# By version: the sizes, and then 8 bytes of a hash. The last size is the unpacked one.
_COMPRESSED_SIZES = {1: struct.Struct("<I8x"), 2: struct.Struct("<II8x"), 3: struct.Struct("<QQ8x")}
_ZLIB, _ZSTD = 0, 1
_STEP = 1 << 16


def read(span: Span) -> Iterator[Code]:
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
    return amdgpu.read(elf.Elf(data), arch)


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
