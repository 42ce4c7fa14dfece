"""The compilers for NVIDIA: an installed nvcc, and NVRTC from pip."""

import os
import re
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from kernelgate import processes
from kernelgate.builders.toolchains.base import BARE, Toolchain, Unit, ask_version, proven
from kernelgate.config.archs import Arch
from kernelgate.errors import GateError, MachineFault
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
        """nvcc's own -M lists the headers of the host's pass. With -E, its preprocessor sees the device's macros."""
        command = [*self._front_end(unit), "-E", "-Xcompiler=-MD", "-o"]
        return unit.files_in_rule(lambda rule: [*command, rule.with_suffix(".i")])

    def compile(self, unit: Unit, folder: Path) -> None:
        ptx, target = unit.output(folder, ".ptx"), unit.arch.target
        unit.run([*self._front_end(unit), "-ptx", "-o", ptx])
        ptx.write_bytes(_PATH_HASH.sub(rb"\g<1>00000000_", ptx.read_bytes()))
        # From that very PTX, so that a stand-in GPU runs what the machine code was made of.
        gencode = f"-gencode=arch={target.replace('sm_', 'compute_')},code={target}"
        unit.run([self.program, *unit.flags, gencode, "-cubin", ptx, "-o", unit.output(folder, ".cubin")])

    def _front_end(self, unit: Unit) -> list[str]:
        language = ["-x", "cu", *unit.default_standard, f"--pre-include={unit.device_header}", *unit.preprocessor_flags]
        virtual, seed = unit.arch.target.replace("sm_", "compute_"), [f"{_SEED}=1"] * self.has_seed
        return [self.program, *language, *seed, *unit.flags, f"-arch={virtual}", unit.source.name]


def locate_nvcc(arch: Arch) -> Toolchain:
    program = find_program("nvcc", "CUDA_HOME", "/usr/local/cuda")
    version = ask_version([program, "--version"], r"release [\d.]+, V([\d.]+)")
    has_seed = _SEED in processes.run([program, "--help"], seconds=60).output
    return proven(Nvcc(program, Compiler(name="nvcc", version=version), has_seed), arch)


_PACKAGE = "nvidia-cuda-nvrtc-cu12"
_DRIVER = Path(__file__).with_name("nvrtc_driver.py")


@dataclass(frozen=True)
class Nvrtc:
    """NVRTC 12 from pip, which needs no toolkit, host compiler or driver."""

    library: Path
    compiler: Compiler

    def dependencies(self, unit: Unit) -> list[Path]:
        """NVRTC writes no make rule, but its front end can print each header that it opens."""
        printed = self._run(unit, os.devnull, os.devnull, "--fdevice-syntax-only", "-Xcudafe=--trace_includes")
        return unit.existing(map(str.strip, printed.splitlines()))

    def compile(self, unit: Unit, folder: Path) -> None:
        # Without a seed, anonymous namespaces get a new name in every build.
        unit.log.append(self._run(unit, unit.output(folder, ".cubin"), unit.output(folder, ".ptx"), "--frandom-seed=1"))

    def _run(self, unit: Unit, cubin: Path | str, ptx: Path | str, *more: str) -> str:
        options = [f"-arch={unit.arch.target}", *unit.default_standard, f"--pre-include={unit.device_header}", "-I."]
        options += [*unit.preprocessor_flags, *more, *unit.flags, f"-I{BARE}"]
        try:
            return unit.ask([sys.executable, "-I", "-S", _DRIVER, self.library, unit.source.name, cubin, ptx, *options])
        except GateError as error:
            if "host functions are not allowed" not in unit.log[-1]:
                raise
            advice = 'NVRTC builds device code only. Move the host code to another file, or use "kind: wrapped".'
            raise GateError(error.code, f"{error}\n{advice}") from None


def locate_nvrtc(arch: Arch) -> Toolchain:
    try:
        package = metadata.distribution(_PACKAGE)
    except metadata.PackageNotFoundError:
        raise MachineFault(f'the {_PACKAGE} package is not installed (kernelgate\'s extra "nvrtc").') from None
    library = Path(str(package.locate_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12")))
    nvrtc = Nvrtc(library, Compiler(name="nvrtc", version=package.version))
    return nvrtc if arch.is_known else proven(nvrtc, arch)
