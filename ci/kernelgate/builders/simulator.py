"""Builds one source into a host library, with the simulator's runtime linked in."""

import json
import os
import platform
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kernelgate.binaries import listings
from kernelgate.binaries.digests import SIMULATED
from kernelgate.binaries.elf import STB_GLOBAL, STT_TLS, Symbol
from kernelgate.builders import cache, host
from kernelgate.builders.toolchains.amd import Clang, pip_clang
from kernelgate.builders.toolchains.base import INCLUDE, Unit, clang_rule
from kernelgate.config.archs import Arch, Vendor
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.manifest import Kernel
from kernelgate.executors.simulator import instrument
from kernelgate.executors.simulator.abi import DYNAMIC_SHARED, ENTRY_PREFIX, symbols

# A call before every load and store, none of them optimised away, and none of the sanitizer's own bookkeeping.
_ADDRESS_CHECKS = ("instrumentation-with-call-threshold=0", "opt=0", "stack=0", "globals=0", "constructor-kind=none")
_INSTRUMENTED = [
    *("-O1", "-gline-tables-only", "-gdwarf-4", "-fno-optimize-sibling-calls", "-Wno-ignored-attributes"),
    *("-fsanitize=address,alignment,array-bounds,integer-divide-by-zero", "-fno-sanitize-recover=all"),
    "-fstrict-flex-arrays=1",  # else an array that is the last member of its struct has no bounds
    *(word for option in _ADDRESS_CHECKS for word in ("-mllvm", f"-asan-{option}")),
]
# What the library may ask of the process that loads it.
_FROM_LIBC = re.compile(
    r"mem(cpy|move|set|cmp)|bcmp|m(un)?map|madvise|mprotect|__tls_get_addr|(exp2?|log2?|sqrt|fma|fmin|fmax|floor|ceil|rint)f"
    r"|__(extendhfsf|truncsfhf)2"
)
_LAUNCH = re.compile(rb"<<<[^;]*?>>>")  # of a host-side launcher, which is not C++


def build(unit: Unit, kernels: Sequence[Kernel], folder: Path, read: set[Path]) -> Path:
    """Put the library that simulates the unit's kernels into `folder`, and add the files that it is made of to `read`.

    Raise GateError for what the simulator does not support.
    """
    try:
        clang = pip_clang()
    except MachineFault as fault:
        raise MachineFault(f"this build has no simulator, because where it was made {fault}") from None
    try:
        files = unit.files_in_rule(lambda rule: [*_front_end(clang, unit), "-x", "c++", os.devnull, *clang_rule(rule)])
        read.update(files)
        more = "simulator", str(clang.compiler), platform.machine(), [kernel.symbol for kernel in kernels]
        [library] = cache.compiled(unit, files, more, partial(_compile, clang, kernels), folder)
    except GateError as error:
        causes = re.findall(r"(?m)^.*error:.*(?:\n +\d+ \|.*)?", str(error)) or [str(error)]
        advice = "docs/simulator.md lists what it supports. Add another form under `#if defined(KG_SIMULATED)`."
        lines = [f"{unit.source.name} uses something that the simulator does not support:", *causes[:5]]
        raise GateError("unsupported", "\n  ".join(lines) + f"\n{advice}") from None
    return library


def _front_end(clang: Clang, unit: Unit) -> list[str | Path]:
    language = ["-DKG_SIMULATED", *_vendor_macros(unit.arch), *unit.preprocessor_flags, *unit.flags]
    sources = ["-include", unit.device_header, "-include", unit.source.name]
    return [clang.zig, "clang", *host.FLAGS, *_INSTRUMENTED, *language, *clang.standard_headers, *sources]


def _compile(clang: Clang, kernels: Sequence[Kernel], unit: Unit, folder: Path) -> None:
    entries, unlinked, library = folder / "entries.cpp", folder / "kernels.o", unit.output(folder, ".sim.so")
    entries.write_text("".join(_entry(kernel) for kernel in kernels))
    # The line tables hold no path of this machine, so that the same sources give the same bytes.
    places = {folder: "entries", unit.headers: "include", INCLUDE: "include"}
    flags = ["-ffile-compilation-dir=.", *(f"-ffile-prefix-map={path}={name}" for path, name in places.items())]
    flags.append("-fsanitize-undefined-strip-path-components=-1")
    if (text := _LAUNCH.sub(_blank, original := unit.source.read_bytes())) != original:
        (folder / "plain.cpp").write_bytes(text)
        flags += ["-Xclang", "-remap-file", "-Xclang", f"./{unit.source.name};{folder / 'plain.cpp'}"]
    _compile_instrumented(clang, unit, kernels, [*_front_end(clang, unit), *flags, entries], unlinked)

    dynamic = [symbol.name for symbol in _undefined(unlinked) if symbol.type == STT_TLS]
    aliases = [f"--defsym={name}={DYNAMIC_SHARED}" for name in dynamic]
    with host.objects(host.RUNTIME, unit.arch) as runtime:
        host.link([*aliases, unlinked, *runtime], library)
    for symbol in _undefined(library):
        if not _FROM_LIBC.fullmatch(symbol.name):
            raise GateError("unsupported", f'it calls "{symbol.name}", which the simulator does not have.')


def _compile_instrumented(
    clang: Clang, unit: Unit, kernels: Sequence[Kernel], front_end: Sequence[str | Path], output: Path
) -> None:
    ir = output.with_suffix(".ll")
    printed = unit.ask([*front_end, *instrument.FLAGS, "-o", ir])
    unit.log.append(instrument.without_layouts(printed))
    text = instrument.instrument(ir.read_text(encoding="utf-8"), printed)
    ir.write_text(text + _digests(text, kernels), encoding="utf-8")
    try:
        unit.run([clang.zig, "clang", *host.FLAGS, *_INSTRUMENTED, "-Qunused-arguments", ir, "-c", "-o", output])
    except GateError:
        unit.run([*front_end, "-c", "-o", output])  # an error in inline assembly has its line only in this way
        raise


def _digests(ir: str, kernels: Sequence[Kernel]) -> str:
    """A line of IR for `--reuse`. The simulator runs more than the machine code shows, such as an unused load."""
    found = listings.of_ir(ir, [ENTRY_PREFIX + kernel.symbol for kernel in kernels])
    text = json.dumps({entry.removeprefix(ENTRY_PREFIX): own for entry, own in found.items()})
    escaped = text.replace('"', r"\22")
    return f'@{SIMULATED}_json = constant [{len(text)} x i8] c"{escaped}", section "{SIMULATED}"\n'


def _blank(found: re.Match[bytes]) -> bytes:
    """Replace a match with spaces, so that lines keep their numbers."""
    return re.sub(rb".", b" ", found[0])


def _entry(kernel: Kernel) -> str:
    return (
        f'extern "C" __attribute__((visibility("default"))) void {ENTRY_PREFIX}{kernel.symbol}(void** arguments) '
        f"{{ kg::detail::call(&{kernel.name}, arguments); }}\n"
    )


def _undefined(path: Path) -> list[Symbol]:
    return [symbol for symbol in symbols(path) if not symbol.section and symbol.binding == STB_GLOBAL]


def _vendor_macros(arch: Arch) -> list[str]:
    if arch.vendor is Vendor.AMD:
        family = arch.name[:-2].upper()
        names = ["HIP", "HIPCC", "HIP_DEVICE_COMPILE", "HIP_PLATFORM_AMD", "AMDGCN", "AMDGPU", arch.name, family]
        return [f"-D__{name}__" for name in names]
    number = arch.name.removeprefix("sm_")
    features = [f"-D__CUDA_ARCH_FEAT_SM{number}_ALL"] if arch.suffix else []
    return ["-D__CUDACC__", f"-D__CUDA_ARCH__={number}0", *features]
