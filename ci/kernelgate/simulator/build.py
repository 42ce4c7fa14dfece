"""Builds one source into a host library, with the simulator's runtime linked in."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Symbol, SymbolTableSection

from kernelgate.config.archs import Arch, Vendor
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.digests import digest
from kernelgate.evidence.manifest import Kernel
from kernelgate.simulator.abi import DYNAMIC_SHARED, ENTRY_PREFIX
from kernelgate.toolchains import cache, clang
from kernelgate.toolchains.base import BARE, Unit

_RUNTIME = Path(__file__).with_name("runtime")
_HOST = [
    f"--target={platform.machine()}-linux-gnu",
    *("-std=c++20", "-fPIC", "-nostdinc", "-fvisibility=hidden", "-fno-strict-aliasing", "-ffp-contract=off"),
    *("-fno-exceptions", "-fno-rtti", "-fno-stack-protector", "-fno-threadsafe-statics", "-fno-math-errno"),
]
# A call before every load and store, none of them optimised away, and none of the sanitizer's own bookkeeping.
_ADDRESS_CHECKS = ("instrumentation-with-call-threshold=0", "opt=0", "stack=0", "globals=0", "constructor-kind=none")
_INSTRUMENTED = [
    *("-O1", "-gline-tables-only", "-gdwarf-4", "-fno-optimize-sibling-calls", "-Wno-ignored-attributes"),
    *("-fsanitize=address,alignment,array-bounds,integer-divide-by-zero", "-fno-sanitize-recover=all"),
    *(word for option in _ADDRESS_CHECKS for word in ("-mllvm", f"-asan-{option}")),
]
# What the library may ask of the process that loads it.
_FROM_LIBC = re.compile(
    r"mem(cpy|move|set|cmp)|bcmp|m(un)?map|mprotect|__tls_get_addr|(exp2?|log2?|sqrt|fma|fmin|fmax|floor|ceil|rint)f"
    r"|__(extendhfsf|truncsfhf)2"
)
_LAUNCH = re.compile(rb"<<<[^;]*?>>>")  # of a host-side launcher, which is not C++


def build(unit: Unit, kernels: Sequence[Kernel]) -> Path:
    """The cached library that simulates `kernels` of the unit. What it cannot simulate is a GateError."""
    try:
        host = clang.installed()
    except MachineFault as fault:
        raise MachineFault(f"this build has no simulator, because where it was made {fault}") from None
    key = cache.unit_key(unit, host.compiler, "simulator", platform.machine(), [kernel.symbol for kernel in kernels])
    try:
        [library] = cache.cached(key, lambda folder: _make(host, unit, kernels, folder), [".so"])
    except GateError as error:
        causes = re.findall(r"(?m)^.*error:.*(?:\n +\d+ \|.*)?", str(error)) or [str(error)]
        message = (
            f"{unit.source.name} uses something that the simulator does not support:\n  "
            + "\n  ".join(causes[:5])
            + "\n"
            "docs/simulator.md lists what it does support. Give the construct an `#if defined(KG_SIMULATED)` twin."
        )
        raise GateError("unsupported", message) from None
    return library


def symbols(path: Path) -> list[Symbol]:
    with path.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".symtab")
        return list(table.iter_symbols()) if isinstance(table, SymbolTableSection) else []


def _make(host: clang.Clang, unit: Unit, kernels: Sequence[Kernel], folder: Path) -> None:
    entries, unlinked, library = folder / "entries.cpp", folder / "kernels.o", unit.output(folder, ".sim.so")
    entries.write_text("".join(_entry(kernel) for kernel in kernels))
    language = ["-DKG_SIMULATED", *_vendor_macros(unit.arch), *unit.preprocessor_flags, *unit.flags, f"-I{BARE}"]
    if (text := _LAUNCH.sub(_blank, original := unit.source.read_bytes())) != original:
        (folder / "plain.cpp").write_bytes(text)
        language += ["-Xclang", "-remap-file", "-Xclang", f"{unit.source};{folder / 'plain.cpp'}"]
    sources = ["-include", unit.device_header, "-include", str(unit.source), str(entries)]
    unit.run([host.zig, "clang", *_HOST, *_INSTRUMENTED, *language, *sources, "-c", "-o", unlinked])

    dynamic = [symbol.name for symbol in _undefined(unlinked) if symbol["st_info"]["type"] == "STT_TLS"]
    aliases = [f"--defsym={name}={DYNAMIC_SHARED}" for name in dynamic]
    unit.run([host.zig, "ld.lld", "-shared", "-Bsymbolic", *aliases, unlinked, *_runtime(host, unit), "-o", library])
    for symbol in _undefined(library):
        if not _FROM_LIBC.fullmatch(symbol.name):
            raise GateError("unsupported", f'it calls "{symbol.name}", which the simulator does not have.')


def _blank(found: re.Match[bytes]) -> bytes:
    """Lines keep their numbers."""
    return re.sub(rb".", b" ", found[0])


def _entry(kernel: Kernel) -> str:
    return (
        f'extern "C" __attribute__((visibility("default"))) void {ENTRY_PREFIX}{kernel.symbol}(void** arguments) '
        f"{{ kg::detail::call(&{kernel.name}, arguments); }}\n"
    )


def _undefined(path: Path) -> list[Symbol]:
    return [
        each for each in symbols(path) if each["st_shndx"] == "SHN_UNDEF" and each["st_info"]["bind"] == "STB_GLOBAL"
    ]


def _vendor_macros(arch: Arch) -> list[str]:
    if arch.vendor is Vendor.AMD:
        family = arch.name[:-2].upper()
        names = ["HIP", "HIPCC", "HIP_DEVICE_COMPILE", "HIP_PLATFORM_AMD", "AMDGCN", "AMDGPU", arch.name, family]
        return [f"-D__{name}__" for name in names]
    number = arch.name.removeprefix("sm_")
    features = [f"-D__CUDA_ARCH_FEAT_SM{number}_ALL"] if arch.suffix else []
    return ["-D__CUDACC__", f"-D__CUDA_ARCH__={number}0", *features]


def _runtime(host: clang.Clang, unit: Unit) -> list[Path]:
    def make(folder: Path) -> None:
        for source in sorted(_RUNTIME.glob("*.cpp")):
            part = Unit(source, unit.arch)
            part.run(
                [
                    host.zig,
                    "clang",
                    *_HOST,
                    "-O3",
                    *part.preprocessor_flags,
                    "-c",
                    source,
                    "-o",
                    part.output(folder, ".o"),
                ]
            )

    key = digest("runtime", cache.recipes_digest(), str(host.compiler), platform.machine(), unit.arch.wave_size)
    return cache.cached(key, make, [".o"])
