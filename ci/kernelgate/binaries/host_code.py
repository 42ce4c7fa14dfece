"""A digest of the host code and data in a program or library, which a change to a kernel leaves alone.

The GPU code lies in the middle of the file. When it grows, the host's variables move, and each address of one changes.
So on x86-64 the digest has each address as a section and an offset. Elsewhere the digest changes, which is safe.
"""

import hashlib
import struct
from bisect import bisect_right
from pathlib import Path

from kernelgate.binaries import elf
from kernelgate.binaries.containers import FAT_SECTIONS
from kernelgate.binaries.names import without_module_ids

_X86_64 = 62
# These hold only what follows from the rest: the file's identity, tables for unwinding, and indexes of symbols.
_DERIVED = (".note.gnu.build-id", ".eh_frame", ".eh_frame_hdr", ".sframe", ".hash", ".gnu.hash")
_WITH_NAMES = (".rodata", ".dynstr", "__nv_module_id")
_RELATIVE = 8  # a relocation that only adds the load address
_SYMBOL = struct.Struct("<6sHQQ")
# The entries of .dynamic that hold an address: those of ELF itself, and then GNU's.
_ADDRESS_TAGS = {3, 4, 5, 6, 7, 12, 13, 17, 23, 25, 26, 32, 36, 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE}


def host_digest(file: Path, *, with_gpu_code: bool = False) -> str:
    """Of a linked ELF file's sections that are loaded, so without debug information. Raise ValueError for any other."""
    program = elf.Elf(file.read_bytes())
    if program.type == elf.ET_REL:
        raise ValueError("it is not linked")
    loaded = {name: section for name, section in program.named.items() if section.flags & elf.SHF_ALLOC}
    left_out = _DERIVED if with_gpu_code else (*_DERIVED, *FAT_SECTIONS)
    contents = {name: bytearray(program.content(section)) for name, section in loaded.items() if name not in left_out}
    if not contents:
        raise ValueError("it has no sections")
    if program.machine == _X86_64 and not with_gpu_code and not loaded.keys().isdisjoint(FAT_SECTIONS):
        _Layout(loaded, contents).remove_addresses()
    total = hashlib.sha256()
    for name, content in contents.items():
        total.update(f"{name} {loaded[name].size} {loaded[name].flags}\n".encode())
        total.update(without_module_ids(content.decode("latin-1")).encode() if name in _WITH_NAMES else content)
    return total.hexdigest()


class _Layout:
    """Rewrites the sections' contents, so that they are the same wherever the linker has put each section."""

    def __init__(self, sections: dict[str, elf.Section], contents: dict[str, bytearray]) -> None:
        self._sections, self._contents = sections, contents
        placed = (name for name, section in sections.items() if section.size and name != ".tbss")
        self._ordered = sorted(placed, key=lambda name: sections[name].address)
        self._starts = [sections[name].address for name in self._ordered]

    def remove_addresses(self) -> None:
        slots = set[int]()
        for name, content in self._contents.items():
            section = self._sections[name]
            if section.flags & elf.SHF_EXECINSTR:
                self._in_code(content, section.address)
            elif section.type == elf.SHT_RELA:
                slots |= self._in_relocations(content)
            elif section.type == elf.SHT_DYNSYM:
                content[:] = repr([(*s[:2], self._place(s[2]), s[3]) for s in _SYMBOL.iter_unpack(content)]).encode()
            elif section.type == elf.SHT_DYNAMIC:
                content[:] = repr([e for e in struct.iter_unpack("<QQ", content) if e[0] not in _ADDRESS_TAGS]).encode()
        for name in self._contents.keys() & {".got", ".got.plt"}:  # the loader fills these, but may first read a slot
            table = self._contents[name]
            table[:] = repr([self._place(value) for (value,) in struct.iter_unpack("<Q", table)]).encode()
        if ".gcc_except_table" in self._contents:
            self._in_handlers(self._contents[".gcc_except_table"], self._sections[".gcc_except_table"].address, slots)

    def _place(self, address: int) -> tuple[str, int]:
        """The section and the offset. Where a fat binary begins depends on the sizes of those before it."""
        name = self._ordered[bisect_right(self._starts, address) - 1]
        if not 0 <= (offset := address - self._sections[name].address) <= self._sections[name].size:
            return "", address
        return name, 0 if name in FAT_SECTIONS else offset

    def _in_code(self, code: bytearray, address: int) -> None:
        from iced_x86 import Decoder

        decoder, places = Decoder(64, bytes(code), ip=address), []
        for instruction in decoder:
            if instruction.is_ip_rel_memory_operand:
                at = instruction.ip - address + decoder.get_constant_offsets(instruction).displacement_offset
                code[at : at + 4] = bytes(4)
                places.append(self._place(instruction.ip_rel_memory_address))
        code += repr(places).encode()

    def _in_relocations(self, table: bytearray) -> set[int]:
        """Return the addresses that they fill. A linker may also write each value there."""
        relocations = list(elf.RELOCATION.iter_unpack(table))
        for slot, info, _ in relocations:
            name, offset = self._place(slot)
            if info == _RELATIVE and offset + 8 <= len(self._contents.get(name, b"")):
                self._contents[name][offset : offset + 8] = bytes(8)
        placed = [(self._place(at), info, self._place(to) if info == _RELATIVE else to) for at, info, to in relocations]
        table[:] = repr(placed).encode()
        return {slot for slot, _, _ in relocations}

    def _in_handlers(self, table: bytearray, address: int, slots: set[int]) -> None:
        """A `catch` names its type by the distance to a pointer."""
        places = []
        for at in range(-address % 4, len(table) - 3, 4):
            if (target := address + at + int.from_bytes(table[at : at + 4], "little", signed=True)) in slots:
                table[at : at + 4] = bytes(4)
                places.append((at, self._place(target)))
        table += repr(places).encode()
