"""What every toolchain is given, and what it must do."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from kernelgate import processes
from kernelgate.config.archs import ARCHS, Arch
from kernelgate.errors import GateError, MachineFault, did_you_mean
from kernelgate.evidence.manifest import Compiler, Role

INCLUDE = Path(__file__).resolve().parents[2] / "include"
BARE = INCLUDE / "bare"  # stands in for the vendor's and the C library's headers, where a compiler has none
ROLES = {".hsaco": Role.MACHINE_CODE, ".cubin": Role.MACHINE_CODE, ".ptx": Role.PTX, ".so": Role.SIMULATOR}
# Environment variables that change what a compiler makes of the same command line.
COMPILER_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS", "CUDA_HOME", "CUDA_PATH", "NVCC_CCBIN"),
    *("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "PTXAS_FLAGS", "ROCM_PATH", "HIP_PATH", "HIP_CLANG_PATH"),
    *("HIPCC_COMPILE_FLAGS_APPEND", "HIP_DEVICE_LIB_PATH"),
)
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
    env: processes.Changes = field(default_factory=dict)
    log: list[str] = field(default_factory=list)  # takes all that the compiler prints

    @property
    def device_header(self) -> str:
        return str(self.headers / "kernelgate" / "device.h")

    @property
    def default_standard(self) -> list[str]:
        """Empty where the flags name a standard, since NVIDIA's compilers object to two."""
        return [] if any(re.match("--?std(=|$)", flag) for flag in self.flags) else ["-std=c++20"]

    @property
    def preprocessor_flags(self) -> list[str]:
        ours = {"KG_WAVE_SIZE": self.arch.wave_size, "KG_SHARED_BYTES": self.arch.shared_bytes}
        ours |= {} if self.arch.is_known else {"KG_SHARED_LIMIT_IS_UNKNOWN": 1}
        # Relative, so that the binary does not depend on where the project is checked out.
        include = [os.path.relpath(folder.resolve(), self.source.parent.resolve()) for folder in self.include]
        defines = [f"-D{name}={value}" for name, value in {**ours, **self.defines}.items()]
        return [*(f"-I{folder}" for folder in (*include, self.headers)), *defines]

    def output(self, folder: Path, suffix: str) -> Path:
        return folder / f"{self.source.stem}{suffix}"

    def run(self, command: processes.Command, env: processes.Changes | None = None) -> None:
        self.log.append(self.ask(command, env))

    def ask(self, command: processes.Command, env: processes.Changes | None = None) -> str:
        """Run a compiler in the source's folder, and return what it printed."""
        finished = processes.run(command, seconds=self.seconds, cwd=self.source.parent, env={**self.env, **(env or {})})
        if finished.status != 0:
            self.log.append(finished.output)
            cause = f"the compiler {finished.ending}.\n{processes.first_error(finished.output)}"
            raise GateError("compile-error", f"{self.source.name} does not compile: {cause}")
        return finished.output

    def files_in_rule(
        self, command: Callable[[Path], processes.Command], env: processes.Changes | None = None
    ) -> list[Path]:
        """Run a command that writes a make rule to the given file, and return the rule's prerequisites."""
        with tempfile.TemporaryDirectory() as scratch:
            self.ask(command(rule := Path(scratch, "rule.d")), env)
            text = os.fsdecode(rule.read_bytes()).partition(": ")[2].replace("\\\n", " ").replace("$$", "$")
        return self.existing(re.sub(r"\\([ #])", r"\1", word) for word in re.findall(r"(?:\\ |[^ \n])+", text))

    def existing(self, names: Iterable[str]) -> list[Path]:
        """The files among the names that a compiler printed. Our own headers are covered by the cache's digest."""
        files = dict.fromkeys([self.source, *(self.source.parent / name for name in names)])
        return [file for file in files if os.path.isfile(file) and not file.is_relative_to(self.headers)]  # noqa: PTH113


def clang_rule(rule: Path) -> list[str]:
    """Flags with which clang only preprocesses, and lists what it read. Its driver drops -MD for device code."""
    listing = ("-dependency-file", str(rule), "-MT", "rule", "-sys-header-deps")
    return ["-E", "-o", str(rule.with_suffix(".i")), *(word for flag in listing for word in ("-Xclang", flag))]


class Toolchain(Protocol):
    @property
    def compiler(self) -> Compiler: ...

    def dependencies(self, unit: Unit) -> list[Path]:
        """The source and every header that the compiler reads for it, as the compiler lists them."""

    def compile(self, unit: Unit, folder: Path) -> None:
        """Leave the unit's binaries in `folder`, with the suffixes of ROLES. Other files there are dropped."""


def ask_version(command: processes.Command, pattern: str, env: processes.Changes | None = None) -> str:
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
            advice = "" if arch.is_known else did_you_mean(arch.name, ARCHS)
            cannot = f"{toolchain.compiler.version} cannot build {arch.name} ({cause.strip()})"
            raise MachineFault(f"{cannot}.{advice}") from None
    return toolchain
