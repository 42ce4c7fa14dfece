"""NVRTC 12 from pip, which builds cubins and PTX with no toolkit, host compiler or driver."""

import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from kernelgate.config.archs import Arch
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.manifest import Compiler
from kernelgate.toolchains.base import BARE, Unit

_PACKAGE = "nvidia-cuda-nvrtc-cu12"
_DRIVER = Path(__file__).with_name("nvrtc_driver.py")


@dataclass(frozen=True)
class Nvrtc:
    library: Path
    compiler: Compiler

    def compile(self, unit: Unit, folder: Path) -> None:
        options = [f"-arch={unit.arch.target}", "-std=c++20", f"--pre-include={unit.device_header}"]
        options += [f"-I{unit.source.parent}", *unit.preprocessor_flags, *unit.flags, f"-I{BARE}"]
        outputs = unit.output(folder, ".cubin"), unit.output(folder, ".ptx")
        try:
            unit.run([sys.executable, "-I", _DRIVER, self.library, unit.source, *outputs, *options])
        except GateError as error:
            if "host functions are not allowed" not in str(error):
                raise
            advice = 'NVRTC builds device code only. Move the host code to another file, or use "kind: wrapped".'
            raise GateError(error.code, f"{error}\n{advice}") from None


def locate(arch: Arch) -> Nvrtc:
    try:
        package = metadata.distribution(_PACKAGE)
    except metadata.PackageNotFoundError:
        raise MachineFault(f'the {_PACKAGE} package is not installed (kernelgate\'s extra "nvrtc").') from None
    library = Path(str(package.locate_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12")))
    return Nvrtc(library, Compiler(name="nvrtc", version=package.version))
