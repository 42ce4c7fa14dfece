"""Compiles and links the simulator's C++ for this machine, with the clang from pip and no C library."""

import platform
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from kernelgate.builders import cache
from kernelgate.builders.toolchains.amd import pip_clang
from kernelgate.builders.toolchains.base import INCLUDE, Unit
from kernelgate.config.archs import ARCHS, Arch
from kernelgate.files import digest, files_digest

_SIMULATOR = INCLUDE.parent / "executors/simulator"
RUNTIME = sorted(_SIMULATOR.glob("runtime/*.cpp"))
HEADERS = [*_SIMULATOR.rglob("*.h"), *INCLUDE.glob("kernelgate/detail/*.h")]
FLAGS = [
    f"--target={platform.machine()}-linux-gnu",
    *("-std=c++20", "-fPIC", "-nostdinc", "-fvisibility=hidden", "-fno-strict-aliasing", "-ffp-contract=off"),
    *("-fno-exceptions", "-fno-rtti", "-fno-stack-protector", "-fno-threadsafe-statics", "-fno-math-errno"),
]


def key(files: Sequence[Path], more: object) -> str:
    """For the cache, of something that is built from these files of ours."""
    contents = files_digest(INCLUDE.parent, [Path(__file__), *files])
    return digest(contents, more, str(pip_clang().compiler), platform.machine())


def compile_unit(unit: Unit, folder: Path, *flags: str) -> Path:
    output = unit.output(folder, ".o")
    unit.run([pip_clang().zig, "clang", *FLAGS, *flags, *unit.preprocessor_flags, "-c", unit.source.name, "-o", output])
    return output


def link(inputs: Sequence[str | Path], library: Path) -> None:
    Unit(library, ARCHS["cpu"]).run([pip_clang().zig, "ld.lld", "-shared", "-Bsymbolic", *inputs, "-o", library])


def objects(sources: Sequence[Path], arch: Arch) -> AbstractContextManager[list[Path]]:
    """Of our own sources. They are compiled once for each wave size."""

    def make(folder: Path) -> None:
        for source in sources:
            compile_unit(Unit(source, arch), folder, "-O3")

    return cache.cached(key([*sources, *HEADERS], arch.wave_size), make, [".o"])
