"""What a binary holds for one arch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kernelgate.evidence.manifest import Compiler, Kernel


@dataclass(frozen=True)
class Code:
    """One cubin or code object, or one piece of PTX or bitcode, which holds no machine code and so no kernels."""

    arch: str
    size_bytes: int  # unpacked
    form: Literal["machine code", "PTX", "bitcode"] = "machine code"
    kernels: Sequence[Kernel] = ()
    compiler: Compiler | None = None


def serves(found: str, wanted: str) -> bool:
    """sm_90a serves sm_90, and gfx90a:xnack- serves gfx90a. A name with features is served only by itself."""
    return wanted in (found, re.sub(r"^(sm_\d+)[af]$|:.*", r"\1", found))
