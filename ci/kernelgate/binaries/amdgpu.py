"""AMD code objects, which describe their kernels in a msgpack note."""

from typing import Any

import msgpack
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import NoteSection

from kernelgate.binaries.names import kernel_name
from kernelgate.evidence.manifest import Kernel

_METADATA_NOTE = "32"


def kernels(elf: ELFFile) -> list[Kernel]:
    for section in elf.iter_sections():
        for note in section.iter_notes() if isinstance(section, NoteSection) else ():
            if note["n_name"] == "AMDGPU" and str(note["n_type"]) == _METADATA_NOTE:
                return [_kernel(entry) for entry in msgpack.unpackb(note["n_descdata"])["amdhsa.kernels"]]
    raise ValueError("it has no AMDGPU metadata note")


def _kernel(entry: dict[str, Any]) -> Kernel:
    explicit = [argument for argument in entry.get(".args", []) if "hidden_" not in argument[".value_kind"]]
    return Kernel(
        name=kernel_name(str(entry[".name"])),
        symbol=entry[".name"],
        shared_bytes=entry[".group_segment_fixed_size"],
        max_threads=entry[".max_flat_workgroup_size"],
        parameter_bytes=tuple(argument[".size"] for argument in explicit),
    )
