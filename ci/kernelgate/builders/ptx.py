"""Compiles what the simulator needs to run PTX: translated kernels, and the stand-in for the CUDA runtime."""

import re
import shutil
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from kernelgate.builders import cache, host
from kernelgate.builders.toolchains.base import Toolchain, Unit
from kernelgate.config.archs import ARCHS
from kernelgate.errors import GateError
from kernelgate.evidence.manifest import Kernel
from kernelgate.executors.simulator import abi, cudart, ptx
from kernelgate.executors.simulator.ptx import description
from kernelgate.executors.simulator.ptx.module import Module

_ANY_NVIDIA = ARCHS["sm_70"]  # PTX is translated in one way for all of them
_KERNEL_SECONDS = 1800
_RUNTIME = [*(file for file in host.RUNTIME if file.stem != "dynamic_shared"), *sorted(ptx.RUNTIME.glob("*.cpp"))]
_LIBRARY = sorted(cudart.LIBRARY.glob("*.cpp"))
_SYSTEM_LIBRARIES = ("libm.so.6", "libdl.so.2", "libpthread.so.0")
# Each is a name by which programs ask for the stand-in, and a version that they expect of its symbols.
STAND_IN_NAMES = (
    *(f"lib{name}.so.{major}" for name in ("cudart", "cublas", "cublasLt") for major in (12, 13)),
    "libcuda.so.1",
)
_SPELLINGS = ("_ptsz", "_ptds", "_v2", "_v2_ptsz")  # of one call: for a thread's own default stream, or in CUDA 12


def build_kernel(source: str, folder: Path) -> Path:
    """Put a library of translated kernels into `folder`. It calls the runtime that is in the stand-in."""

    def make(scratch: Path) -> None:
        host.link([_compile(source, scratch)], scratch / "kernel.so")

    key = host.key([Path(__file__), *host.HEADERS], [source, _cpu_flags()])
    with cache.cached(key, make, [".so"]) as [library]:
        return folder / key if (folder / key).exists() else Path(shutil.copy(library, folder / key))


def build_for_suite(toolchain: Toolchain, unit: Unit, kernels: Sequence[Kernel], folder: Path) -> Path:
    """Put the library that simulates the unit's PTX into `folder`. That PTX is made again, with line information."""

    def make(own: Unit, scratch: Path) -> None:
        (compiled := scratch / "compiled").mkdir()
        toolchain.compile(replace(own, flags=[*own.flags, "-lineinfo"], log=[]), compiled)
        text = own.output(compiled, ".ptx").read_text(encoding="utf-8", errors="replace")
        build_library(text, [kernel.symbol for kernel in kernels], made := own.output(compiled, abi.PTX_SUFFIX))
        shutil.move(made, scratch)

    more = host.key([], ["ptx", str(toolchain.compiler), _cpu_flags()])
    [library] = cache.compiled(unit, toolchain.dependencies(unit), more, make, folder)
    return library


def build_library(text: str, symbols: Sequence[str], library: Path) -> None:
    """A library of these kernels that holds its own runtime. Its folder also gets the steps on the way."""
    source, described = ptx.translate(Module([text]), symbols)
    pathless = re.sub(r"(?m)^\s*\.file\s.*", "", text)  # so that the same sources give the same bytes anywhere
    for symbol, content in {description.SYMBOL: described.model_dump_json(), description.PTX: pathless}.items():
        (library.parent / symbol).write_text(content, encoding="utf-8")
        source += f'KG_EXPORT const char {symbol}[] = {{\n#embed "{symbol}"\n, 0}};\n'
    with host.objects(_RUNTIME, _ANY_NVIDIA) as runtime:
        needed = _system_libraries(library.parent)
        host.link(
            [_compile(source, library.parent, "-fsigned-char", "-Wno-c++11-narrowing"), *runtime, *needed], library
        )


def build_stand_in(calls: Collection[str], folder: Path) -> Path:
    """Put the stand-in into `folder`. Each of `calls` that it does not implement says so when it is called."""

    def make(scratch: Path) -> None:
        with (
            host.objects(_RUNTIME, _ANY_NVIDIA) as runtime,
            host.objects(_LIBRARY, _ANY_NVIDIA) as library,
        ):
            symbols = (symbol for file in library for symbol in abi.symbols(file))
            implemented = {symbol.name for symbol in symbols if symbol.section}
            spellings = {name + end: name for name in implemented if re.match("_*cuda", name) for end in _SPELLINGS}
            aliases = [
                f"--defsym={other}={name}" for other, name in sorted(spellings.items()) if other not in implemented
            ]
            lacking = sorted(set(calls) - implemented - spellings.keys())
            stubs = [f'KG_EXPORT void {name}() {{ refuse("{name}"); }}\n' for name in lacking]
            (versions := scratch / "versions").write_text("".join(f"{name} {{}};\n" for name in STAND_IN_NAMES))
            refusals = _compile("".join(['#include "cudart.h"\n', *stubs]), scratch, f"-I{cudart.LIBRARY}", "-O0")
            inputs = [*library, *runtime, refusals, *_system_libraries(scratch)]
            host.link([*inputs, *aliases, f"--version-script={versions}"], scratch / "libkernelgate-cuda.so")

    with cache.cached(
        host.key([Path(__file__), *host.HEADERS, *_RUNTIME, *_LIBRARY], sorted(calls)), make, [".so"]
    ) as [stand_in]:
        return Path(shutil.copy(stand_in, folder))


def _compile(source: str, folder: Path, *flags: str) -> Path:
    unit = Unit(folder / "translated.cpp", _ANY_NVIDIA, seconds=_KERNEL_SECONDS)
    unit.source.write_text(source, encoding="utf-8")
    try:
        return host.compile_unit(unit, folder, "-O1", "-w", "-fno-plt", *_cpu_flags(), f"-I{ptx.INCLUDE}", *flags)
    except GateError as error:
        raise GateError("unsupported", f"the simulator cannot translate this PTX. {error}") from None


def _cpu_flags() -> list[str]:
    """Without its own instruction, each fused multiply-add is a call."""
    return ["-mfma"] if re.search(r"\bfma\b", Path("/proc/cpuinfo").read_text()) else []


def _system_libraries(folder: Path) -> list[Path]:
    """Empty libraries with the names of the system's, to link against. The program itself may not load those."""
    (source := folder / "empty.cpp").write_text("")
    empty = host.compile_unit(Unit(source, _ANY_NVIDIA), folder)
    for name in _SYSTEM_LIBRARIES:
        host.link([empty, f"-soname={name}"], folder / name)
    return [folder / name for name in _SYSTEM_LIBRARIES]
