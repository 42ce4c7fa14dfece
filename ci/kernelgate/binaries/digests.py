"""A digest of all that a kernel is: its code, its launch settings, its callees and its constant data.

`--reuse` rests on these, so where the binary does not show that a kernel can do without something, its digest has it.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

from kernelgate.binaries import amdgpu, cubin, elf, fatbin, listings
from kernelgate.binaries.code import Span
from kernelgate.binaries.containers import FAT_SECTIONS
from kernelgate.binaries.names import kernel_name
from kernelgate.files import digest

SIMULATED = "kg_digests"  # the section in which a simulator library has the digests of its kernels, as JSON
NO_KERNEL = ""  # stands for GPU code whose kernels cannot be told apart, such as bitcode
_BY_MACHINE = {elf.EM_CUDA: cubin.digests, elf.EM_AMDGPU: amdgpu.digests}


def is_gpu_code(file: Path) -> bool:
    """Whether the file holds nothing else."""
    with file.open("rb") as opened:
        return file.suffix == ".ptx" or elf.machine(opened.read(20)) in _BY_MACHINE


def kernel_digests(file: Path) -> dict[str, str]:
    """By the kernels' names, for an ELF file or for PTX. Kernels of one name, such as those of two archs, share one."""
    by_name = defaultdict(list)
    for symbol, own in _of_file(file):
        by_name[kernel_name(symbol)].append(own)
    return {name: digest(own) for name, own in by_name.items()}


def _of_file(file: Path) -> Iterator[tuple[str, str]]:
    if is_gpu_code(file):
        yield from _of_code(file.read_bytes(), is_ptx=file.suffix == ".ptx").items()
        return
    with file.open("rb") as opened:
        for section in list(ELFFile(opened).iter_sections()):
            span = Span(opened, section["sh_offset"], section["sh_size"])
            if section.name == SIMULATED:
                yield from json.loads(span.read()).items()
            elif section.name == ".hip_fatbin":
                yield from (pair for _, _, data in amdgpu.members(span) for pair in _of_code(data).items())
            elif section.name in FAT_SECTIONS:
                for entry in fatbin.all_entries(span):
                    yield from _of_code(entry.content(), is_ptx=entry.is_ptx).items()


def _of_code(data: bytes, *, is_ptx: bool = False) -> dict[str, str]:
    if is_ptx:
        return listings.of_ptx(data.rstrip(b"\0").decode(errors="backslashreplace"))
    if data.startswith(elf.MAGIC) and (of_machine := _BY_MACHINE.get(elf.machine(data))):
        return of_machine(elf.Elf(data))
    return {NO_KERNEL: hashlib.sha256(data).hexdigest()}
