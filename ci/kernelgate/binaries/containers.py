"""The files that GPU code travels in: libraries, programs, object files, archives and wheels."""

import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from elftools.elf.elffile import ELFFile

from kernelgate.binaries import amdgpu, bundle, cubin, elf, fatbin
from kernelgate.binaries.code import Code
from kernelgate.binaries.span import Span

Reader = Callable[[Span], Iterator[Code]]

_HEAD_BYTES = 24
_ARCHIVE, _THIN_ARCHIVE, _ZIP = b"!<arch>\n", b"!<thin>\n", b"PK\x03\x04"
_MEMBER_HEADER = 60
_CODE_OBJECTS = {elf.EM_CUDA: cubin.read, elf.EM_AMDGPU: amdgpu.read}
_SECTIONS: dict[str, Reader] = {".nv_fatbin": fatbin.read, "__nv_relfatbin": fatbin.read, ".hip_fatbin": bundle.read}


def reader_of(head: bytes) -> Reader | None:
    readers: dict[bytes, Reader] = {
        elf.MAGIC: _elf,
        fatbin.MAGIC: fatbin.read,
        bundle.PLAIN: bundle.read,
        bundle.COMPRESSED: bundle.read,
        _ARCHIVE: _archive,
        _THIN_ARCHIVE: _thin_archive,
        _ZIP: _wheel,
    }
    return next((reader for magic, reader in readers.items() if head.startswith(magic)), None)


def read(span: Span) -> Iterator[Code]:
    """Nothing, for a file of another kind."""
    if reader := reader_of(span.head(_HEAD_BYTES)):
        yield from reader(span)


def _elf(span: Span) -> Iterator[Code]:
    if code_object := _CODE_OBJECTS.get(elf.machine(span.head(_HEAD_BYTES))):
        yield code_object(elf.Elf(span.read()))
        return
    host = ELFFile(span.file) if span.start == 0 else ELFFile(Span.of(span.read()).file)
    span.part(host["e_shoff"], host["e_shnum"] * host["e_shentsize"])
    sections = {each.name: each for each in host.iter_sections() if each["sh_type"] != "SHT_NOBITS"}
    if ".nv_fatbin" in sections:  # then the relocatable code is what it was linked from
        sections.pop("__nv_relfatbin", None)
    for name, section in sections.items():
        if name in _SECTIONS:
            yield from _SECTIONS[name](span.part(section["sh_offset"], section["sh_size"]))
        elif name.startswith(bundle.PLAIN.decode()) and "-gfx" in name:  # an object file of -fgpu-rdc
            yield Code("gfx" + name.partition("-gfx")[2], section["sh_size"], "bitcode")


def _archive(span: Span) -> Iterator[Code]:
    span = span.after(len(_ARCHIVE))
    while span.size:
        header = span.read(0, _MEMBER_HEADER)
        if not header.endswith(b"`\n"):
            raise ValueError(f"no member of the archive begins at byte {span.start:,}")
        member = span.part(_MEMBER_HEADER, size := int(header[48:58]))
        name_size = int(header[3:16]) if header.startswith(b"#1/") else 0  # BSD puts a long name before the content
        with _naming(header[:16].decode(errors="replace").strip(" /")):
            yield from read(member.after(name_size))
        span = span.after(min(span.size, _MEMBER_HEADER + size + size % 2))


def _thin_archive(span: Span) -> Iterator[Code]:
    raise ValueError("it is a thin archive, which only names its object files. Give those")


def _wheel(span: Span) -> Iterator[Code]:
    with zipfile.ZipFile(span.file if span.start == 0 else Span.of(span.read()).file) as wheel:
        for member in wheel.infolist():
            with _naming(member.filename), wheel.open(member) as packed:
                if reader_of(head := packed.read(_HEAD_BYTES)) in (None, _wheel):
                    continue
                with tempfile.TemporaryFile() as file:
                    file.write(head)
                    shutil.copyfileobj(packed, file)
                    yield from read(Span.of(file))


@contextmanager
def _naming(member: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(member)
        raise
