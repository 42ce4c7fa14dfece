"""An installed ROCm."""

from dataclasses import dataclass
from pathlib import Path

from kernelgate.builders.toolchains.base import Toolchain, Unit, ask_version, clang_rule, proven
from kernelgate.config.archs import Arch
from kernelgate.evidence.manifest import Compiler
from kernelgate.processes import find_program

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
        language = ["-x", "hip", "-std=c++20", "-O3", "-include", unit.device_header, *unit.preprocessor_flags]
        bare_code_object = [f"--offload-arch={unit.arch.target}", "--cuda-device-only", "--no-gpu-bundle-output"]
        return [self.program, *language, *bare_code_object, "-fuse-cuid=none", *unit.flags, unit.source.name]


def locate(arch: Arch) -> Toolchain:
    program = find_program("hipcc", "ROCM_PATH", "/opt/rocm")
    # With no arch named, hipcc looks for a GPU even to print its version.
    command = [program, f"--offload-arch={arch.target}", "--version"]
    version = ask_version(command, r"HIP version: (\S+).*?(clang version \S+)", _FOR_AMD)
    return proven(Hipcc(program, Compiler(name="hipcc", version=version)), arch)
