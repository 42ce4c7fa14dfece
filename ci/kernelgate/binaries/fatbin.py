"""NVIDIA's fat binaries. Their inside is undocumented, so cuobjdump unpacks them wherever it can."""

import os
import re
import shutil
import struct
import tempfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import metadata
from pathlib import Path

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


def read(span: Span) -> Iterator[Code]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        waiting: deque[Future[list[Code]]] = deque()
        for batch in _batches(span):
            waiting.append(pool.submit(_unpacked, batch))
            if len(waiting) > 2 * _AT_ONCE:
                yield from waiting.popleft().result()
        for future in waiting:
            yield from future.result()


def _batches(span: Span) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    while (span := span.after_padding()).size:
        magic, _, header_size, size = _HEADER.unpack(span.read(0, _HEADER.size))
        if magic != MAGIC or header_size < _HEADER.size:
            raise ValueError(f"no fat binary begins at byte {span.start:,}")
        if batch and sum(map(len, batch)) + size > _BATCH_BYTES:
            yield batch
            batch = []
        batch.append(span.read(0, header_size + size))
        span = span.after(header_size + size)
    if batch:
        yield batch


def _unpacked(batch: list[bytes]) -> list[Code]:
    """cuobjdump 13 refuses the sm_90 cubins of CUDA 12.1. It also names code with line information after its source
    file, so that two pieces can land on one name. Only then are the entries read without it.
    """
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "batch.fatbin").write_bytes(b"".join(batch))
        command = [cuobjdump(), "--extract-elf", "all", "--extract-ptx", "all", "batch.fatbin"]
        finished = processes.run(command, seconds=_SECONDS, cwd=Path(scratch))
        listing = os.fsdecode(finished.stdout)
        archs = {found["file"]: found["arch"] for found in _UNPACKED.finditer(listing)}
        if finished.status == 0 and len(archs) == len(re.findall(r"(?m)^Extracting ", listing)):
            return [_code(Path(scratch, Path(file).name), arch) for file, arch in archs.items()]
    entries = (Span.of(fat_binary).after(_HEADER.unpack_from(fat_binary)[2]) for fat_binary in batch)
    return [code for span in entries for code in _read_entries(span)]


def _code(file: Path, arch: str) -> Code:
    return Code(arch, file.stat().st_size, "PTX") if file.suffix == ".ptx" else cubin.read(Elf(file.read_bytes()), arch)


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


def _read_entries(entries: Span) -> Iterator[Code]:
    """Read one fat binary ourselves, where cuobjdump fails on it."""
    while entries.size:
        kind, header_size, size, packed_size, number, flags, unpacked_size = _ENTRY.unpack(entries.read(0, _ENTRY.size))
        if header_size < _ENTRY.size or unpacked_size > _MOST_BYTES:
            raise ValueError("the header of an entry of a fat binary is damaged")
        payload, arch = entries.part(header_size, size), f"sm_{number}{'a' if flags & _ARCH_SPECIFIC else ''}"
        if kind == _PTX:
            yield Code(arch, unpacked_size or size, "PTX")
        elif kind == _CUBIN:
            is_compressed = flags & (_LZ4 | _ZSTD)
            data = (
                _decompressed(payload.read(0, packed_size), flags, unpacked_size) if is_compressed else payload.read()
            )
            yield cubin.read(Elf(data), arch)
        elif kind == _LINK_TIME_IR:
            yield Code(arch, unpacked_size or size, "bitcode")
        else:
            raise ValueError(f"an entry of a fat binary is of the unknown kind {kind}")
        entries = entries.after(header_size + size)


def _decompressed(data: bytes, flags: int, size: int) -> bytes:
    if flags & _LZ4:
        return bytes(lz4.block.decompress(data, uncompressed_size=size))
    return zstandard.ZstdDecompressor().stream_reader(data).read(size)
