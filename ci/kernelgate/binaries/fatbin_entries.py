"""The entries of one fat binary, for where cuobjdump fails. NVIDIA does not document their layout."""

import struct
from collections.abc import Iterator

import lz4.block
import zstandard

from kernelgate.binaries import cubin
from kernelgate.binaries.code import Code
from kernelgate.binaries.elf import Elf
from kernelgate.binaries.span import Span

# Kind, the sizes of the header and the payload, the packed size, the arch's number, flags, and the unpacked size.
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_PTX, _CUBIN, _LINK_TIME_IR = 1, 2, 8
_LZ4, _ZSTD, _ARCH_SPECIFIC = 0x2000, 0x8000, 0x100000
_MOST_BYTES = 1 << 30  # of one entry: more is a damaged size


def read(entries: Span) -> Iterator[Code]:
    while entries.size:
        kind, header_size, size, packed_size, number, flags, unpacked_size = _ENTRY.unpack(entries.read(0, _ENTRY.size))
        if header_size < _ENTRY.size or unpacked_size > _MOST_BYTES:
            raise ValueError("the header of an entry of a fat binary is damaged")
        payload, arch = entries.part(header_size, size), f"sm_{number}{'a' if flags & _ARCH_SPECIFIC else ''}"
        if kind == _PTX:
            yield Code(arch, unpacked_size or size, "PTX")
        elif kind == _CUBIN:
            data = (
                _unpacked(payload.read(0, packed_size), flags, unpacked_size)
                if flags & (_LZ4 | _ZSTD)
                else payload.read()
            )
            yield cubin.read(Elf(data), arch)
        elif kind == _LINK_TIME_IR:
            yield Code(arch, unpacked_size or size, "bitcode")
        else:
            raise ValueError(f"an entry of a fat binary is of the unknown kind {kind}")
        entries = entries.after(header_size + size)


def _unpacked(data: bytes, flags: int, size: int) -> bytes:
    if flags & _LZ4:
        return bytes(lz4.block.decompress(data, uncompressed_size=size))
    return zstandard.ZstdDecompressor().stream_reader(data).read(size)
