"""NVRTC 12 from pip, which builds cubins and PTX with no toolkit, host compiler or driver."""

import os
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from kernelgate.builders.toolchains.base import BARE, Toolchain, Unit, proven
from kernelgate.config.archs import Arch
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.manifest import Compiler

_PACKAGE = "nvidia-cuda-nvrtc-cu12"
_DRIVER = Path(__file__).with_name("nvrtc_driver.py")


@dataclass(frozen=True)
class Nvrtc:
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
        options = [f"-arch={unit.arch.target}", "-std=c++20", f"--pre-include={unit.device_header}", "-I."]
        options += [*unit.preprocessor_flags, *more, *unit.flags, f"-I{BARE}"]
        try:
            return unit.ask([sys.executable, "-I", "-S", _DRIVER, self.library, unit.source.name, cubin, ptx, *options])
        except GateError as error:
            if "host functions are not allowed" not in unit.log[-1]:
                raise
            advice = 'NVRTC builds device code only. Move the host code to another file, or use "kind: wrapped".'
            raise GateError(error.code, f"{error}\n{advice}") from None


def locate(arch: Arch) -> Toolchain:
    try:
        package = metadata.distribution(_PACKAGE)
    except metadata.PackageNotFoundError:
        raise MachineFault(f'the {_PACKAGE} package is not installed (kernelgate\'s extra "nvrtc").') from None
    library = Path(str(package.locate_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12")))
    nvrtc = Nvrtc(library, Compiler(name="nvrtc", version=package.version))
    return nvrtc if arch.is_known else proven(nvrtc, arch)
