"""NVIDIA cubins, which describe each kernel in sections named after it."""

import math
import struct
from collections.abc import Iterator

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section, SymbolTableSection

from kernelgate.binaries.names import kernel_name
from kernelgate.evidence.manifest import Kernel

_ENTRY_FLAG = 0x10  # in a symbol's st_other: a kernel, not a device function
_ST_OTHER = 5  # that byte's offset in an ELF64 symbol
_SIZED_FORMAT = 4  # an attribute whose 16-bit value is the length of what follows
_LAUNCH_BOUNDS, _PARAMETER, _LARGE_PARAMETER = 0x05, 0x17, 0x45
# From sm_90 a kernel's shared section includes what the system reserves, which does not count against the limit.
_RESERVED_SHARED_BYTES = 1024


def kernels(elf: ELFFile) -> list[Kernel]:
    sections = {section.name: section for section in elf.iter_sections()}
    table = sections.get(".symtab")
    if not isinstance(table, SymbolTableSection):
        raise ValueError("it has no symbol table")
    reserved = _RESERVED_SHARED_BYTES if _sm(elf) >= 90 else 0
    return [
        _kernel(symbol.name, sections, reserved)
        for symbol, other in zip(table.iter_symbols(), table.data()[_ST_OTHER :: table["sh_entsize"]], strict=True)
        if symbol["st_info"]["type"] == "STT_FUNC" and other & _ENTRY_FLAG
    ]


def _sm(elf: ELFFile) -> int:
    flags: int = elf.header["e_flags"]
    return (flags >> 8 if elf.header["e_ident"]["EI_ABIVERSION"] >= 8 else flags) & 0xFF


def _kernel(symbol: str, sections: dict[str, Section], reserved: int) -> Kernel:
    sizes, max_threads = {}, 1024
    for attribute, data in _attributes(sections[f".nv.info.{symbol}"].data()):
        if attribute in (_PARAMETER, _LARGE_PARAMETER):
            _, position, _, packed = struct.unpack("<IHHI", data)
            sizes[position] = packed >> 18 if attribute == _PARAMETER else packed & 0xFFFF
        elif attribute == _LAUNCH_BOUNDS:
            max_threads = math.prod(struct.unpack("<III", data))
    shared = sections.get(f".nv.shared.{symbol}")
    return Kernel(
        name=kernel_name(symbol),
        symbol=symbol,
        shared_bytes=max(0, shared["sh_size"] - reserved) if shared else 0,
        max_threads=max_threads,
        parameter_bytes=tuple(sizes[position] for position in sorted(sizes)),
    )


def _attributes(info: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(info):
        form, attribute, value = struct.unpack_from("<BBH", info, at)
        length = value if form == _SIZED_FORMAT else 0
        yield attribute, info[at + 4 : at + 4 + length]
        at += 4 + length
