"""An installed CUDA toolkit."""

from dataclasses import dataclass
from pathlib import Path

from kernelgate.config.archs import Arch
from kernelgate.evidence.manifest import Compiler
from kernelgate.toolchains.base import Toolchain, Unit, ask_version, find_program, proven


@dataclass(frozen=True)
class Nvcc:
    program: str
    compiler: Compiler

    def compile(self, unit: Unit, folder: Path) -> None:
        ptx, target = unit.output(folder, ".ptx"), unit.arch.target
        virtual = target.replace("sm_", "compute_")
        language = ["-x", "cu", "-std=c++20", f"--pre-include={unit.device_header}", *unit.preprocessor_flags]
        unit.run([self.program, *language, *unit.flags, f"-arch={virtual}", "-ptx", unit.source, "-o", ptx])
        # From that very PTX, so that a stand-in GPU runs what the machine code was made of.
        gencode = f"-gencode=arch={virtual},code={target}"
        unit.run([self.program, *unit.flags, gencode, "-cubin", ptx, "-o", unit.output(folder, ".cubin")])


def locate(arch: Arch) -> Toolchain:
    program = find_program("nvcc", "CUDA_HOME", "/usr/local/cuda")
    version = ask_version([program, "--version"], r"release [\d.]+, V([\d.]+)")
    return proven(Nvcc(program, Compiler(name="nvcc", version=version)), arch)
