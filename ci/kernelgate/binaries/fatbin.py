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

from kernelgate import processes
from kernelgate.binaries import cubin, fatbin_entries
from kernelgate.binaries.code import Code
from kernelgate.binaries.elf import Elf
from kernelgate.binaries.span import Span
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
        for each in waiting:
            yield from each.result()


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
    return [code for each in batch for code in fatbin_entries.read(Span.of(each).after(_HEADER.unpack_from(each)[2]))]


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
    raise MachineFault(
        'cuobjdump is needed to read a fat binary. Install kernelgate\'s extra "inventory", or a CUDA toolkit.'
    )
