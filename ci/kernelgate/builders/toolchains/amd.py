"""The compilers for AMD: clang from pip, and an installed hipcc."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from kernelgate.builders.toolchains.base import BARE, Toolchain, Unit, ask_version, clang_rule, proven
from kernelgate.config.archs import Arch
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Compiler
from kernelgate.processes import find_program

_DEVICE_ONLY = ["--offload-device-only", "-nogpuinc", "-nogpulib", "-fuse-cuid=none", "-mcode-object-version=5"]


@dataclass(frozen=True)
class Clang:
    """The clang and LLD in the ziglang wheel, which need no ROCm."""

    zig: Path
    compiler: Compiler

    @property
    def standard_headers(self) -> list[str]:
        """Ours, and then clang's own, such as <stdarg.h>, which it does not find in the wheel by itself."""
        return [f"-I{BARE}", f"-idirafter{self.zig.parent / 'lib/include'}"]

    def dependencies(self, unit: Unit) -> list[Path]:
        return unit.files_in_rule(lambda rule: [*self._front_end(unit), *clang_rule(rule)])

    def compile(self, unit: Unit, folder: Path) -> None:
        # Three steps, because one would look for a program named lld.
        assembly, unlinked, target = unit.output(folder, ".s"), unit.output(folder, ".o"), unit.arch.target
        unit.run([*self._front_end(unit), "-S", "-o", assembly])
        unit.run([self.zig, "clang", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", "-c", assembly, "-o", unlinked])
        unit.run([self.zig, "ld.lld", "-shared", "--no-undefined", unlinked, "-o", unit.output(folder, ".hsaco")])

    def _front_end(self, unit: Unit) -> list[str | Path]:
        language = ["-x", "hip", *unit.default_standard, "-O3", "-DKG_NO_VENDOR_HEADERS", "-D__HIP_PLATFORM_AMD__"]
        language += ["-include", unit.device_header, *unit.preprocessor_flags, *unit.flags, *self.standard_headers]
        return [self.zig, "clang", *language, f"--offload-arch={unit.arch.target}", *_DEVICE_ONLY, unit.source.name]


@cache
def pip_clang() -> Clang:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise MachineFault('the ziglang package is not installed (kernelgate\'s extra "clang").')
    zig = Path(spec.origin).with_name("zig")
    return Clang(zig, Compiler(name="clang", version=ask_version([zig, "clang", "--version"], r"version (\S+)")))


def locate_clang(arch: Arch) -> Toolchain:
    return pip_clang() if arch.is_known else proven(pip_clang(), arch)  # it builds every AMD arch in the table


_FOR_AMD = {"HIP_PLATFORM": "amd"}  # on a machine that also has CUDA, hipcc may otherwise hand over to nvcc


@dataclass(frozen=True)
class Hipcc:
    program: str
    compiler: Compiler

    def dependencies(self, unit: Unit) -> list[Path]:
        return unit.files_in_rule(lambda rule: [*self._command(unit), *clang_rule(rule)], _FOR_AMD)

    def compile(self, unit: Unit, folder: Path) -> None:
        unit.run([*self._command(unit), "-c", "-o", unit.output(folder, ".hsaco")], _FOR_AMD)

    def _command(self, unit: Unit) -> list[str]:
        language = ["-x", "hip", *unit.default_standard, "-O3", "-include", unit.device_header]
        language += unit.preprocessor_flags
        bare_code_object = [f"--offload-arch={unit.arch.target}", "--cuda-device-only", "--no-gpu-bundle-output"]
        return [self.program, *language, *bare_code_object, "-fuse-cuid=none", *unit.flags, unit.source.name]


def locate_hipcc(arch: Arch) -> Toolchain:
    program = find_program("hipcc", "ROCM_PATH", "/opt/rocm")
    # With no arch named, hipcc looks for a GPU even to print its version.
    command = [program, f"--offload-arch={arch.target}", "--version"]
    version = ask_version(command, r"HIP version: (\S+).*?(clang version \S+)", _FOR_AMD)
    return proven(Hipcc(program, Compiler(name="hipcc", version=version)), arch)
