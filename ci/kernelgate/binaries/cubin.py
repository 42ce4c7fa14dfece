"""NVIDIA cubins, which describe each kernel in sections named after it."""

import hashlib
import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterator

from kernelgate.binaries.code import Code
from kernelgate.binaries.elf import SHF_ALLOC, STT_FUNC, Elf, Symbol
from kernelgate.binaries.names import kernel_name, without_module_ids
from kernelgate.evidence.manifest import Compiler, Kernel
from kernelgate.files import digest

_ENTRY_FLAG = 0x10  # in a symbol's st_other: a kernel, not a device function
_LINKED = 2  # e_type
_SIZED_FORMAT = 4  # an attribute whose 16-bit value is the length of what follows
_LAUNCH_BOUNDS, _PARAMETER, _LARGE_PARAMETER, _STACK, _REGISTERS = 0x05, 0x17, 0x45, 0x12, 0x2F
_LAUNCH_SETTINGS = _LAUNCH_BOUNDS, _PARAMETER, _LARGE_PARAMETER, 0x10, 0x3D, 0x3F  # a required size, and clusters
_UNKNOWN = 0xFFFFFFFF  # the stack of a kernel that recurses
_ARCH_SPECIFIC_FLAG, _ARCH_SPECIFIC_ATTRIBUTE = 0x800, b"\x02\x09\x01\x00"  # before ELF ABI 8, and since
# From sm_90 a linked kernel's shared section includes what the system reserves, which does not count against the limit.
_RESERVED_SHARED_BYTES = 1024
_ATTRIBUTE = struct.Struct("<BBH")


def read(elf: Elf, arch: str | None = None) -> Code:
    """`arch` is what the fat binary calls it."""
    number = (elf.flags >> 8 if elf.abi >= 8 else elf.flags) & 0xFF
    tools = bytes(elf.content_of(".note.nv.tkinfo"))
    arch = arch or f"sm_{number}{_suffix(elf, tools)}"
    figures = {
        (attribute, symbol): value
        for attribute, data in _attributes(elf.content_of(".nv.info"), (_STACK, _REGISTERS))
        for symbol, value in [struct.unpack("<II", data)]
    }
    reserved = _RESERVED_SHARED_BYTES if number >= 90 and elf.type == _LINKED else 0
    entries = [symbol for symbol in elf.symbols(STT_FUNC) if symbol.other & _ENTRY_FLAG and symbol.section]
    version = re.search(rb"release [\d.]+, V([\d.]+)", tools)
    return Code(
        arch,
        elf.size,
        kernels=[_kernel(elf, symbol, arch, figures, reserved) for symbol in entries],
        compiler=Compiler(name="ptxas", version=version[1].decode()) if version else None,
    )


def digests(elf: Elf) -> dict[str, str]:
    """By the kernels' symbols. An instruction finds constant data by a bare offset, so all data counts for each kernel.

    So does each function that has a section of its own, and each kernel that another may launch.
    """
    symbols = elf.symbols()
    kernels = {symbol.name for symbol in symbols if symbol.other & _ENTRY_FLAG and symbol.section}
    names = {section: name for name, section in elf.named.items()}
    parts, shared = defaultdict[str, list[object]](list), {""}

    def add(name: str, content: object) -> str:
        kind, _, last = name.rpartition(".")
        parts[last if last in kernels else ""].append((kind if last in kernels else name, content))
        return last

    for name, section in elf.named.items():
        if section.flags & SHF_ALLOC:
            add(name, (section.size, hashlib.sha256(elf.content(section)).hexdigest()))
        for place, kind, number, addend in elf.relocations(section):
            if (changed := elf.sections[section.info]).flags & SHF_ALLOC:
                target = symbols[number]
                owner = add(names[changed], (place, kind, without_module_ids(target.name), target.value, addend))
                shared |= {target.name} & kernels - {owner}
    for kernel in read(elf).kernels:
        parts[kernel.symbol].append(kernel.model_dump(exclude={"symbol"}))
        info = elf.content_of(f".nv.info.{kernel.symbol}")
        parts[kernel.symbol].append([(which, data.hex()) for which, data in _attributes(info, _LAUNCH_SETTINGS)])
    rest = digest([parts[name] for name in sorted(shared)])
    return {kernel: digest(parts[kernel], rest) for kernel in kernels}


def _suffix(elf: Elf, tools: bytes) -> str:
    if told := re.search(rb"-arch sm_\d+([af]?)\b", tools):
        return told[1].decode()
    is_specific = elf.abi < 8 and elf.flags & _ARCH_SPECIFIC_FLAG
    return "a" if is_specific or elf.content_of(".nv.compat")[:4] == _ARCH_SPECIFIC_ATTRIBUTE else ""


def _kernel(elf: Elf, symbol: Symbol, arch: str, figures: dict[tuple[int, int], int], reserved: int) -> Kernel:
    sizes, max_threads = {}, 1024
    info = elf.content(elf.named[f".nv.info.{symbol.name}"])
    for attribute, data in _attributes(info, (_PARAMETER, _LARGE_PARAMETER, _LAUNCH_BOUNDS)):
        if attribute == _LAUNCH_BOUNDS:
            max_threads = math.prod(struct.unpack("<III", data))
        else:
            _, position, _, packed = struct.unpack("<IHHI", data)
            sizes[position] = packed >> 18 if attribute == _PARAMETER else packed & 0xFFFF
    text, shared = elf.named[f".text.{symbol.name}"], elf.named.get(f".nv.shared.{symbol.name}")
    code = hashlib.sha256(elf.content(text))
    code.update(elf.content_of(f".nv.constant2.{symbol.name}"))  # the literals that fit in no instruction
    stack = figures.get((_STACK, symbol.number), _UNKNOWN)
    return Kernel(
        name=kernel_name(symbol.name),
        symbol=symbol.name,
        shared_bytes=max(0, shared.size - reserved) if shared else 0,
        max_threads=max_threads,
        parameter_bytes=tuple(sizes[position] for position in sorted(sizes)),
        arch=arch,
        registers=figures.get((_REGISTERS, symbol.number), text.info >> 24 or None),
        stack_bytes=None if stack == _UNKNOWN else stack,
        code_bytes=text.size,
        code_sha256=code.hexdigest(),
    )


def _attributes(info: memoryview, wanted: tuple[int, ...]) -> Iterator[tuple[int, memoryview]]:
    at, end = 0, len(info)
    while at < end:
        form, attribute, length = _ATTRIBUTE.unpack_from(info, at)
        at += _ATTRIBUTE.size
        if form == _SIZED_FORMAT:
            if attribute in wanted:
                yield attribute, info[at : at + length]
            at += length
