"""An installed CUDA toolkit."""

import re
from dataclasses import dataclass
from pathlib import Path

from kernelgate import processes
from kernelgate.builders.toolchains.base import Toolchain, Unit, ask_version, proven
from kernelgate.config.archs import Arch
from kernelgate.evidence.manifest import Compiler
from kernelgate.processes import find_program

_SEED = "--frandom-seed"  # without it, the name of an anonymous namespace holds the compiler's process id
_PATH_HASH = re.compile(rb"(_GLOBAL__N__|_INTERNAL_)[0-9a-f]{8}_")  # of the source's absolute path


@dataclass(frozen=True)
class Nvcc:
    program: str
    compiler: Compiler
    has_seed: bool

    def dependencies(self, unit: Unit) -> list[Path]:
        return unit.files_in_rule(lambda rule: [*self._front_end(unit), "-M", "-MF", rule])

    def compile(self, unit: Unit, folder: Path) -> None:
        ptx, target = unit.output(folder, ".ptx"), unit.arch.target
        unit.run([*self._front_end(unit), "-ptx", "-o", ptx])
        ptx.write_bytes(_PATH_HASH.sub(rb"\g<1>00000000_", ptx.read_bytes()))
        # From that very PTX, so that a stand-in GPU runs what the machine code was made of.
        gencode = f"-gencode=arch={target.replace('sm_', 'compute_')},code={target}"
        unit.run([self.program, *unit.flags, gencode, "-cubin", ptx, "-o", unit.output(folder, ".cubin")])

    def _front_end(self, unit: Unit) -> list[str]:
        language = ["-x", "cu", "-std=c++20", f"--pre-include={unit.device_header}", *unit.preprocessor_flags]
        virtual, seed = unit.arch.target.replace("sm_", "compute_"), [f"{_SEED}=1"] * self.has_seed
        return [self.program, *language, *seed, *unit.flags, f"-arch={virtual}", unit.source.name]


def locate(arch: Arch) -> Toolchain:
    program = find_program("nvcc", "CUDA_HOME", "/usr/local/cuda")
    version = ask_version([program, "--version"], r"release [\d.]+, V([\d.]+)")
    has_seed = _SEED in processes.run([program, "--help"], seconds=60).output
    return proven(Nvcc(program, Compiler(name="nvcc", version=version), has_seed), arch)
