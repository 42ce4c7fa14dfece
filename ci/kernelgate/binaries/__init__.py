"""Readers of GPU binaries. Nothing is loaded or run."""

import struct
from collections.abc import Callable
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from kernelgate.binaries import amdgpu, cubin
from kernelgate.errors import GateError
from kernelgate.evidence.manifest import Kernel

_READERS: dict[str, Callable[[ELFFile], list[Kernel]]] = {"EM_AMDGPU": amdgpu.kernels, "EM_CUDA": cubin.kernels}


def read_kernels(path: Path) -> list[Kernel]:
    """The kernels of a cubin or an AMD code object, by name."""
    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            machine = elf.header["e_machine"]
            if machine not in _READERS:
                raise ValueError(f"it holds code for {machine}")
            return sorted(_READERS[machine](elf), key=lambda kernel: kernel.name)
    except (ELFError, OSError, ValueError, LookupError, TypeError, OverflowError, MemoryError, struct.error) as error:
        message = f"{path.name} is not a readable cubin or AMD code object: {error}."
        raise GateError("unreadable-binary", message) from error
