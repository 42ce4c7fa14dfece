"""What every toolchain is given, and what it must do."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from kernelgate import processes
from kernelgate.config.archs import Arch
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.manifest import Compiler, Role

INCLUDE = Path(__file__).resolve().parents[1] / "include"
BARE = INCLUDE / "bare"  # stands in for the vendor's and the C library's headers, where a compiler has none
ROLES = {".hsaco": Role.MACHINE_CODE, ".cubin": Role.MACHINE_CODE, ".ptx": Role.PTX, ".so": Role.SIMULATOR}
_PROBE_SECONDS = 120


@dataclass(frozen=True)
class Unit:
    """One source file for one arch."""

    source: Path
    arch: Arch
    include: Sequence[Path] = ()
    defines: Mapping[str, str] = field(default_factory=dict)
    flags: Sequence[str] = ()
    seconds: float = _PROBE_SECONDS
    headers: Path = INCLUDE

    @property
    def device_header(self) -> str:
        return str(self.headers / "kernelgate" / "device.h")

    @property
    def preprocessor_flags(self) -> list[str]:
        ours = {"KG_WAVE_SIZE": self.arch.wave_size, "KG_SHARED_BYTES": self.arch.shared_bytes}
        return [
            *(f"-I{folder}" for folder in (*self.include, self.headers)),
            *(f"-D{name}={value}" for name, value in {**ours, **self.defines}.items()),
        ]

    def output(self, folder: Path, suffix: str) -> Path:
        return folder / f"{self.source.stem}{suffix}"

    def run(self, command: processes.Command, env: Mapping[str, str] | None = None) -> None:
        finished = processes.run(command, seconds=self.seconds, cwd=self.source.parent, env=env)
        if finished.status != 0:
            message = f"{self.source.name} does not compile: the compiler {finished.ending}.\n{finished.output}"
            raise GateError("compile-error", message)


class Toolchain(Protocol):
    @property
    def compiler(self) -> Compiler: ...

    def compile(self, unit: Unit, folder: Path) -> None:
        """Leave the unit's binaries in `folder`, with the suffixes of ROLES. Other files there are dropped."""


def find_program(name: str, home_variable: str, usual_home: str) -> str:
    home = os.environ.get(home_variable, usual_home)
    found = shutil.which(name) or shutil.which(name, path=f"{home}/bin")
    if found is None:
        raise MachineFault(f"not on PATH or in {home}/bin.")
    return found


def ask_version(command: processes.Command, pattern: str, env: Mapping[str, str] | None = None) -> str:
    """What the groups of `pattern` find in the answer to `command`."""
    finished = processes.run(command, seconds=_PROBE_SECONDS, env=env)
    found = re.search(pattern, finished.output, re.DOTALL)
    if finished.status != 0 or found is None:
        raise MachineFault(f"it gave no version, and {finished.ending}: {finished.output[-200:]}")
    return ", ".join(found.groups())


def proven(toolchain: Toolchain, arch: Arch) -> Toolchain:
    """An installed compiler may be too old, too new or half installed. Only building a kernel tells."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "probe.cu")
        source.write_text("__global__ void probe() {}\n")
        try:
            toolchain.compile(Unit(source, arch), Path(scratch))
        except GateError as error:
            cause = next((line for line in str(error).splitlines()[1:] if re.search("error|fatal", line)), str(error))
            raise MachineFault(f"{toolchain.compiler.version} cannot build {arch.name} ({cause.strip()}).") from None
    return toolchain
