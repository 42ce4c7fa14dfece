"""Builds the library that traces a program's launches through CUPTI."""

import os
import shutil
from pathlib import Path

from kernelgate import processes
from kernelgate.builders.base import describe_binary
from kernelgate.builders.toolchains.amd import pip_clang
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import TRACER, Binary, Role

_TRACER_SOURCE = Path(__file__).with_name("tracer.c")


def build_tracer(folder: Path) -> Binary:
    """It is built with the suite's binaries, since the machine with the GPU may have no compiler."""
    compiler: list[str | Path]
    try:  # against an old C library, so that it loads wherever the build is taken
        compiler = [pip_clang().zig, "cc", "-target", f"{os.uname().machine}-linux-gnu.2.17"]
    except MachineFault:
        compiler = ["cc"]
    if not shutil.which(compiler[0]):
        raise MachineFault('tracing needs a C compiler. Install one, or kernelgate\'s extra "clang".')
    command = [*compiler, "-O2", "-s", "-shared", "-fPIC", _TRACER_SOURCE, "-ldl", "-lpthread", "-o", folder / TRACER]
    if (finished := processes.run(command, seconds=600)).status != 0:
        raise MachineFault(f"the tracer does not compile: {finished.output}")
    return describe_binary(folder, folder / TRACER, Role.TRACER)
