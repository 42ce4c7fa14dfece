"""An installed ROCm."""

from dataclasses import dataclass
from pathlib import Path

from kernelgate import processes
from kernelgate.config.archs import Arch
from kernelgate.evidence.manifest import Compiler
from kernelgate.toolchains.base import Toolchain, Unit, ask_version, find_program, proven


@dataclass(frozen=True)
class Hipcc:
    program: str
    compiler: Compiler

    def compile(self, unit: Unit, folder: Path) -> None:
        language = ["-x", "hip", "-std=c++20", "-O3", "-include", unit.device_header, *unit.preprocessor_flags]
        bare_code_object = [f"--offload-arch={unit.arch.target}", "--cuda-device-only", "--no-gpu-bundle-output", "-c"]
        output = unit.output(folder, ".hsaco")
        unit.run([self.program, *language, *bare_code_object, *unit.flags, unit.source, "-o", output], _for_amd())


def locate(arch: Arch) -> Toolchain:
    program = find_program("hipcc", "ROCM_PATH", "/opt/rocm")
    # With no arch named, hipcc looks for a GPU even to print its version.
    command = [program, f"--offload-arch={arch.target}", "--version"]
    version = ask_version(command, r"HIP version: (\S+).*?(clang version \S+)", _for_amd())
    return proven(Hipcc(program, Compiler(name="hipcc", version=version)), arch)


def _for_amd() -> dict[str, str]:
    """On a machine that also has CUDA, hipcc may otherwise hand over to nvcc."""
    return processes.environment({"HIP_PLATFORM": "amd"})
