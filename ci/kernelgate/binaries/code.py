"""What every reader of binaries is given, a span of a file, and what it returns, the code for one arch."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Literal

from kernelgate.evidence.manifest import Compiler, Kernel


@dataclass(frozen=True)
class Code:
    """One cubin or code object, or one piece of PTX or bitcode, which holds no machine code and so no kernels."""

    arch: str
    size_bytes: int  # unpacked
    form: Literal["machine code", "PTX", "bitcode"] = "machine code"
    kernels: Sequence[Kernel] = ()
    compiler: Compiler | None = None
    member: str = ""  # of the archive or wheel that holds it
    # Where its fat binary or offload bundle begins. One holds the code of one source file, for all its archs.
    container: int | None = None
    ptx_entries: Sequence[str] = ()  # the kernels' symbols, read only where the fat binary has no machine code


def serves(found: str, wanted: str) -> bool:
    """sm_90a serves sm_90, and gfx90a:xnack- serves gfx90a. A name with features is served only by itself."""
    return wanted in (found, re.sub(r"^(sm_\d+)[af]$|:.*", r"\1", found))


_STEP = 1 << 16


@dataclass(frozen=True)
class Span:
    file: IO[bytes]
    start: int
    size: int

    @classmethod
    def of(cls, source: bytes | IO[bytes]) -> "Span":
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        return cls(file, 0, file.seek(0, io.SEEK_END))

    def part(self, at: int, size: int) -> "Span":
        if size < 0 or at + size > self.size:
            raise ValueError(f"it is cut off: {size:,} bytes should follow byte {self.start + at:,}")
        return Span(self.file, self.start + at, size)

    def after(self, at: int) -> "Span":
        return self.part(at, self.size - at)

    def read(self, at: int = 0, size: int | None = None) -> bytes:
        part = self.after(at) if size is None else self.part(at, size)
        self.file.seek(part.start)
        return self.file.read(part.size)

    def head(self, size: int) -> bytes:
        return self.read(0, min(size, self.size))

    def after_padding(self) -> "Span":
        span = self
        while span.size and span.head(1) == b"\0":
            piece = span.head(_STEP)
            span = span.after(len(piece) - len(piece.lstrip(b"\0")))
        return span
