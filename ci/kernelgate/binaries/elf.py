"""The little of ELF that a GPU code object and a library of the simulator need.

Other files are read with pyelftools. It is too slow for the GPU code of a large library, which has hundreds of
thousands of sections.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

MAGIC = b"\x7fELF"
EM_CUDA, EM_AMDGPU = 190, 224
STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_TLS = 0, 1, 2, 6
STB_GLOBAL = 1
ET_REL = 1
SHF_ALLOC, SHF_EXECINSTR = 2, 4
RELOCATION = struct.Struct("<QQq")  # its place, its symbol and kind, and what it adds
SHT_SYMTAB, SHT_RELA, SHT_DYNAMIC, SHT_NOTE, SHT_NOBITS, SHT_REL, SHT_DYNSYM = 2, 4, 6, 7, 8, 9, 11
_HEADER = struct.Struct("<4sBBxxB7xHH4xQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQII16x")
_SYMBOL = struct.Struct("<IBBHQQ")
_IN_FIRST_SECTION = 0xFFFF


class Section(NamedTuple):
    name_at: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Symbol(NamedTuple):
    number: int
    name: str
    type: int
    binding: int
    other: int
    section: int  # 0: it is undefined
    value: int
    size: int


def machine(head: bytes) -> int:
    return int.from_bytes(head[18:20], "little")


class Elf:
    """Whatever lies outside the file raises ValueError, IndexError or struct.error."""

    def __init__(self, data: bytes) -> None:
        self._data, self.size = data, len(data)
        magic, bits, order, self.abi, self.type, self.machine, _, segments_at, at, self.flags, *sizes = (
            _HEADER.unpack_from(data)
        )
        _, segment_bytes, segments, _, count, names = sizes
        if (magic, bits, order) != (MAGIC, 2, 1):
            raise ValueError("it is not 64-bit little-endian ELF")
        self._part(segments_at, segments * segment_bytes)  # in a cubin they come last, so this tells a cut-off file
        first = Section._make(_SECTION.unpack_from(data, at))
        table = self._part(at, (count or first.size) * _SECTION.size)
        self.sections = list(map(Section._make, _SECTION.iter_unpack(table)))
        strings = bytes(self.content(self.sections[first.link if names == _IN_FIRST_SECTION else names]))
        self.named = {_string(strings, section.name_at): section for section in self.sections}

    def content(self, section: Section) -> memoryview:
        return self._part(section.offset, 0 if section.type == SHT_NOBITS else section.size)

    def content_of(self, name: str) -> memoryview:
        return self.content(self.named[name]) if name in self.named else memoryview(b"")

    def symbols(self, *types: int, table: Section | None = None) -> list[Symbol]:
        """Those of these types, or else all."""
        found = (section for section in self.sections if section.type in (SHT_SYMTAB, SHT_DYNSYM))
        tables = [table] if table else sorted(found, key=lambda section: section.type)
        if not tables:
            raise ValueError("it has no symbol table")
        strings = bytes(self.content(self.sections[tables[0].link]))
        return [
            Symbol(number, _string(strings, name_at), info & 15, info >> 4, *rest)
            for number, (name_at, info, *rest) in enumerate(_SYMBOL.iter_unpack(self.content(tables[0])))
            if info & 15 in types or not types
        ]

    def bytes_of(self, symbol: Symbol) -> memoryview:
        section = self.sections[symbol.section]
        start = symbol.value - section.address
        if start < 0 or start + symbol.size > section.size:
            raise ValueError(f"{symbol.name} lies outside its section")
        return self.content(section)[start : start + symbol.size]

    def relocations(self, section: Section) -> Iterator[tuple[int, int, int, int]]:
        """Each one's place, kind, symbol number and addend. Nothing, for a section of another type."""
        if section.type in (SHT_RELA, SHT_REL):
            layout = RELOCATION.format if section.type == SHT_RELA else "<QQ"
            for place, info, *addend in struct.iter_unpack(layout, self.content(section)):
                yield place, info & 0xFFFFFFFF, info >> 32, sum(addend)

    def notes(self) -> Iterator[tuple[bytes, int, bytes]]:
        """Each one's owner, type and content."""
        for data in (bytes(self.content(section)) for section in self.sections if section.type == SHT_NOTE):
            at = 0
            while at + 12 <= len(data):
                owner_size, size, kind = struct.unpack_from("<III", data, at)
                start = at + 12 + owner_size + -owner_size % 4
                yield data[at + 12 : at + 12 + owner_size].rstrip(b"\0"), kind, data[start : start + size]
                at = start + size + -size % 4

    def _part(self, start: int, size: int) -> memoryview:
        if size and start + size > self.size:
            raise ValueError(f"it is cut off: it has {self.size:,} bytes, and refers to byte {start + size:,}")
        return memoryview(self._data)[start : start + size]


def _string(strings: bytes, at: int) -> str:
    return strings[at : strings.index(0, at)].decode(errors="replace")
