"""Builds the two libraries that watch a program through CUPTI: the tracer counts its launches, the witness sees one."""

import os
import shutil
from pathlib import Path

from kernelgate import processes
from kernelgate.builders import cache
from kernelgate.builders.base import describe_binary
from kernelgate.builders.toolchains.amd import pip_clang
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import TRACER, Binary, Role
from kernelgate.files import digest, file_digest


def build_tracer(folder: Path) -> Binary:
    """It is built with the suite's binaries, since the machine with the GPU may have no compiler."""
    _compile(Path(__file__).with_name("tracer.c"), folder / TRACER)
    return describe_binary(folder, folder / TRACER, Role.TRACER)


def build_witness(folder: Path) -> Path:
    source = Path(__file__).with_name("witness.c")
    key = digest(file_digest(source), os.uname().machine)
    with cache.cached(key, lambda scratch: _compile(source, scratch / "witness.so"), [".so"]) as [library]:
        return Path(shutil.copy(library, folder))


def _compile(source: Path, library: Path) -> None:
    compiler: list[str | Path]
    try:  # against an old C library, so that it loads wherever the build is taken
        compiler = [pip_clang().zig, "cc", "-target", f"{os.uname().machine}-linux-gnu.2.17"]
    except MachineFault:
        compiler = ["cc"]
    if not shutil.which(compiler[0]):
        raise MachineFault('tracing needs a C compiler. Install one, or kernelgate\'s extra "clang".')
    command = [*compiler, "-O2", "-s", "-shared", "-fPIC", source, "-ldl", "-lpthread", "-o", library]
    if (finished := processes.run(command, seconds=600)).status != 0:
        raise MachineFault(f"{source.name} does not compile: {finished.output}")
