"""The clang and LLD in the ziglang wheel, which build AMD code objects with no ROCm."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from kernelgate.config.archs import Arch
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Compiler
from kernelgate.toolchains.base import BARE, Unit, ask_version

_DEVICE_ONLY = ["--offload-device-only", "-nogpuinc", "-nogpulib", "-fuse-cuid=none", "-mcode-object-version=5"]


@dataclass(frozen=True)
class Clang:
    zig: Path
    compiler: Compiler

    def compile(self, unit: Unit, folder: Path) -> None:
        # Three steps, because one would look for a program named lld.
        assembly, unlinked, target = unit.output(folder, ".s"), unit.output(folder, ".o"), unit.arch.target
        language = ["-x", "hip", "-std=c++20", "-O3", "-DKG_NO_VENDOR_HEADERS", "-D__HIP_PLATFORM_AMD__"]
        language += ["-include", unit.device_header, *unit.preprocessor_flags, *unit.flags, f"-I{BARE}"]
        unit.run(
            [self.zig, "clang", *language, f"--offload-arch={target}", *_DEVICE_ONLY, "-S", unit.source, "-o", assembly]
        )
        unit.run([self.zig, "clang", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", "-c", assembly, "-o", unlinked])
        unit.run([self.zig, "ld.lld", "-shared", "--no-undefined", unlinked, "-o", unit.output(folder, ".hsaco")])


@cache
def installed() -> Clang:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise MachineFault('the ziglang package is not installed (kernelgate\'s extra "clang").')
    zig = Path(spec.origin).with_name("zig")
    return Clang(zig, Compiler(name="clang", version=ask_version([zig, "clang", "--version"], r"version (\S+)")))


def locate(arch: Arch) -> Clang:
    return installed()  # it builds every AMD arch in the table
