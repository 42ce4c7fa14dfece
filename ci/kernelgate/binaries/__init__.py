"""Readers of GPU binaries. Nothing is loaded or run."""

import struct
import zlib
from pathlib import Path
from zipfile import BadZipFile

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from lz4.block import LZ4BlockError
from zstandard import ZstdError

from kernelgate.binaries import containers
from kernelgate.binaries.code import Code
from kernelgate.binaries.span import Span
from kernelgate.errors import GateError
from kernelgate.evidence.manifest import Kernel

_TOLD = (ValueError, ELFError, BadZipFile, LZ4BlockError, ZstdError, zlib.error, EOFError, RuntimeError)
# What a parser meets when a damaged file leads it astray. Their own words would tell a user nothing.
_ASTRAY = (
    LookupError,
    TypeError,
    AttributeError,
    AssertionError,
    ArithmeticError,
    MemoryError,
    struct.error,
    ConstructError,
)


def read_code(path: Path) -> list[Code]:
    """All the GPU code in a file, which may be none."""
    if path.is_dir():
        raise GateError("unreadable-binary", f"{path} is a folder. Name the binaries in it, as in {path / '*.so'}.")
    try:
        with path.open("rb") as file:
            return list(containers.read(Span.of(file)))
    except (OSError, *_TOLD, *_ASTRAY) as error:
        cause = str(getattr(error, "strerror", None) or error).partition("\n")[0].rstrip(".")
        where = "".join(f"in {member}, " for member in reversed(getattr(error, "__notes__", [])))
        said = "its structure is damaged" if isinstance(error, _ASTRAY) else cause
        raise GateError("unreadable-binary", f"{path.name} cannot be read: {where}{said}.") from error


def read_kernels(path: Path) -> list[Kernel]:
    return sorted((kernel for code in read_code(path) for kernel in code.kernels), key=lambda kernel: kernel.name)
