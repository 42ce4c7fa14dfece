"""NVIDIA's fat binaries. Their inside is undocumented, so cuobjdump unpacks them wherever it can."""

import os
import re
import shutil
import struct
import tempfile
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import lz4.block
import zstandard

from kernelgate import processes
from kernelgate.binaries import cubin
from kernelgate.binaries.code import Code, Span
from kernelgate.binaries.elf import Elf
from kernelgate.errors import MachineFault

MAGIC = b"\x50\xed\x55\xba"
_HEADER = struct.Struct("<4sHHQ")  # magic, version, its own size, and that of the content
# cuobjdump keeps all that it unpacks in memory: 1.8 GB for cuBLASLt. So it is given a few fat binaries at a time.
_BATCH_BYTES = 4 << 20
_AT_ONCE = 3
_SECONDS = 300
_UNPACKED = re.compile(r"(?m)^Extracting .*?\d+: (?P<file>.*?\.(?P<arch>sm_\w+)\.(cubin|ptx))(?: |$)")
_PTX_ENTRY = re.compile(rb"\.entry\s+([\w$]+)")


class _FatBinary(NamedTuple):
    start: int
    data: bytes

    @property
    def entries(self) -> Span:
        return Span.of(self.data).after(_HEADER.unpack_from(self.data)[2])


def read(span: Span) -> Iterator[Code]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        waiting: deque[Future[list[Code]]] = deque()
        for batch in _batches(span):
            waiting.append(pool.submit(_unpacked, batch))
            if len(waiting) > 2 * _AT_ONCE:
                yield from waiting.popleft().result()
        for future in waiting:
            yield from future.result()


def _batches(span: Span) -> Iterator[list[_FatBinary]]:
    batch, used = list[_FatBinary](), 0
    while (span := span.after_padding()).size:
        magic, _, header_size, size = _HEADER.unpack(span.read(0, _HEADER.size))
        if magic != MAGIC or header_size < _HEADER.size:
            raise ValueError(f"no fat binary begins at byte {span.start:,}")
        if batch and used + size > _BATCH_BYTES:
            yield batch
            batch, used = [], 0
        batch.append(_FatBinary(span.start, span.read(0, header_size + size)))
        used += header_size + size
        span = span.after(header_size + size)
    if batch:
        yield batch


def _unpacked(batch: list[_FatBinary]) -> list[Code]:
    """cuobjdump 13 refuses the sm_90 cubins of CUDA 12.1. It also names code with line information after its source
    file, so that two pieces can land on one name. Only then are the entries read without it.
    """
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "batch.fatbin").write_bytes(b"".join(fat_binary.data for fat_binary in batch))
        command = [cuobjdump(), "--extract-elf", "all", "--extract-ptx", "all", "batch.fatbin"]
        finished = processes.run(command, seconds=_SECONDS, cwd=Path(scratch))
        listing = os.fsdecode(finished.stdout)
        archs = {found["file"]: found["arch"] for found in _UNPACKED.finditer(listing)}
        if finished.status == 0 and len(archs) == len(re.findall(r"(?m)^Extracting ", listing)):
            files = [(Path(scratch, Path(file).name), arch) for file, arch in archs.items()]
            if (owners := _owners(batch, [file for file, _ in files])) is None:
                return [code for fat_binary in batch for code in _unpacked([fat_binary])]
            compiled = {owner for owner, (file, _) in zip(owners, files, strict=True) if file.suffix != ".ptx"}
            return [
                replace(_code(file, arch, has_cubin=owner in compiled), container=owner)
                for owner, (file, arch) in zip(owners, files, strict=True)
            ]
    return [replace(code, container=fat_binary.start) for fat_binary in batch for code in _read_entries(fat_binary)]


def _owners(batch: list[_FatBinary], files: list[Path]) -> list[int] | None:
    """The start of the fat binary that each file came from. cuobjdump lists the files of each kind in order."""
    if len(batch) == 1:
        return [batch[0].start] * len(files)
    starts: dict[int, deque[int]] = {_PTX: deque(), _CUBIN: deque()}
    for fat_binary in batch:
        for entry in _entries(fat_binary):
            starts.get(entry.kind, deque()).append(fat_binary.start)
    kinds = [_PTX if file.suffix == ".ptx" else _CUBIN for file in files]
    if Counter(kinds) != Counter({kind: len(own) for kind, own in starts.items()}):
        return None
    return [starts[kind].popleft() for kind in kinds]


def _code(file: Path, arch: str, *, has_cubin: bool) -> Code:
    if file.suffix != ".ptx":
        return cubin.read(Elf(file.read_bytes()), arch)
    return Code(arch, file.stat().st_size, "PTX", ptx_entries=() if has_cubin else _ptx_entries(file.read_bytes()))


def _ptx_entries(ptx: bytes) -> list[str]:
    return [symbol.decode() for symbol in _PTX_ENTRY.findall(ptx)]


@cache
def cuobjdump() -> str:
    """The one from pip comes first: a toolkit's cannot read what a newer toolkit built."""
    try:
        packaged = [
            str(file.locate()) for file in metadata.files("nvidia-cuda-cuobjdump") or () if file.name == "cuobjdump"
        ]
    except metadata.PackageNotFoundError:
        packaged = []
    toolkit = f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin/cuobjdump"
    for found in filter(None, map(shutil.which, [*packaged, "cuobjdump", toolkit])):
        return found
    raise MachineFault('reading a fat binary needs cuobjdump. Install kernelgate\'s extra "inventory", or CUDA.')


# Kind, the sizes of the header and the payload, the packed size, the arch's number, flags, and the unpacked size.
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_PTX, _CUBIN, _LINK_TIME_IR = 1, 2, 8
_LZ4, _ZSTD, _ARCH_SPECIFIC = 0x2000, 0x8000, 0x100000
_MOST_BYTES = 1 << 30  # of one entry: more is a damaged size


class _Entry(NamedTuple):
    kind: int
    arch: str
    flags: int
    payload: Span
    packed_size: int
    unpacked_size: int

    @property
    def is_ptx(self) -> bool:
        return self.kind == _PTX

    def content(self) -> bytes:
        if not self.flags & (_LZ4 | _ZSTD):
            return self.payload.read()
        packed = self.payload.read(0, self.packed_size)
        if self.flags & _LZ4:
            return bytes(lz4.block.decompress(packed, uncompressed_size=self.unpacked_size))
        return zstandard.ZstdDecompressor().stream_reader(packed).read(self.unpacked_size)


def list_entries(fat_binary: bytes) -> list[_Entry]:
    """Its PTX and its machine code."""
    return [entry for entry in _entries(_FatBinary(0, fat_binary)) if entry.kind in (_PTX, _CUBIN)]


def all_entries(span: Span) -> Iterator[_Entry]:
    """Those of all the fat binaries in a section."""
    return (entry for batch in _batches(span) for fat_binary in batch for entry in _entries(fat_binary))


def _entries(fat_binary: _FatBinary) -> Iterator[_Entry]:
    rest = fat_binary.entries
    while rest.size:
        kind, header_size, size, packed_size, number, flags, unpacked_size = _ENTRY.unpack(rest.read(0, _ENTRY.size))
        if header_size < _ENTRY.size or unpacked_size > _MOST_BYTES:
            raise ValueError("the header of an entry of a fat binary is damaged")
        arch = f"sm_{number}{'a' if flags & _ARCH_SPECIFIC else ''}"
        yield _Entry(kind, arch, flags, rest.part(header_size, size), packed_size, unpacked_size)
        rest = rest.after(header_size + size)


def _read_entries(fat_binary: _FatBinary) -> Iterator[Code]:
    """Read one fat binary ourselves, where cuobjdump fails on it."""
    entries = list(_entries(fat_binary))
    has_cubin = any(entry.kind == _CUBIN for entry in entries)
    for entry in entries:
        size = entry.unpacked_size or entry.payload.size
        if entry.kind == _PTX:
            yield Code(entry.arch, size, "PTX", ptx_entries=() if has_cubin else _ptx_entries(entry.content()))
        elif entry.kind == _CUBIN:
            yield cubin.read(Elf(entry.content()), entry.arch)
        elif entry.kind == _LINK_TIME_IR:
            yield Code(entry.arch, size, "bitcode")
        else:
            raise ValueError(f"an entry of a fat binary is of the unknown kind {entry.kind}")
