"""What every builder is given and must do, and the simplest builder, which only notes the versions of packages."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import ClassVar, cast

from kernelgate.config.build import JitSources
from kernelgate.config.project import Variant
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Binary, Build, Kernel, Role
from kernelgate.evidence.outcome import Outcome
from kernelgate.files import digest, file_digest
from kernelgate.processes import Changes, Progress


@dataclass(frozen=True)
class BuildJob:
    folder: Path  # for the binaries. It may hold the last build
    outcome: Outcome  # takes the log and the files that were read, also if the build fails
    progress: Progress
    shared_folder: Path | None = None  # a fat build to copy
    isolate: Callable[[Changes], Changes] = lambda env: env  # keeps a command within its own checkout
    is_shared: bool = False  # this is the fat build, so its kernels are not looked at


class Builder(ABC):
    variables_read: ClassVar[Sequence[str]] = ()  # environment variables that change what it builds
    programs_used: ClassVar[Sequence[str]] = ()

    def __init__(self, variant: Variant) -> None:
        self.variant = variant

    def own_digest(self) -> str:
        """A digest of what kernelgate itself adds to the binaries."""
        return ""

    def settings(self) -> str:
        """A digest of this machine's variables and compilers, as far as they change what is built."""
        programs = [Path(found).resolve() for name in self.programs_used if (found := shutil.which(name))]
        values = [os.environ.get(name) for name in self.variables_read]
        return digest(values, [(str(program), program.stat().st_size) for program in programs])

    def variables(self, folder: Path) -> dict[str, str | None]:
        """The variables that the suite's commands and tests get, with the build in `folder`."""
        variant = self.variant
        ours = {"KERNELGATE_ARCH": variant.arch.name, "KERNELGATE_VARIANT": variant.name}
        return {**variant.entry.env, **ours, "KERNELGATE_BUILD": str(folder)}

    def adopt(self, folder: Path, build: Build) -> None:  # noqa: B027
        """Make the build in `folder` ready to run here. Another checkout may have made it."""

    @abstractmethod
    def check_machine(self) -> None:
        """Raise MachineFault if this machine cannot build the variant."""

    @abstractmethod
    def build(self, job: BuildJob) -> Build:
        """Raise GateError if the sources are at fault."""


def empty_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)


def describe_binary(folder: Path, file: Path, role: Role, kernels: Iterable[Kernel] = ()) -> Binary:
    name, size = file.relative_to(folder).as_posix(), file.stat().st_size
    return Binary(file=name, role=role, sha256=file_digest(file), size_bytes=size, kernels=tuple(kernels))


class PackagesBuilder(Builder):
    """For kernels that are compiled as they run. The versions of the packages stand for their binaries."""

    def check_machine(self) -> None:
        self._packages()

    def build(self, job: BuildJob) -> Build:
        empty_folder(job.folder)
        return Build(compiler=None, binaries=(), packages=self._packages())

    def _packages(self) -> tuple[str, ...]:
        return installed(cast(JitSources, self.variant.entry.build).packages)


def installed(packages: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(f"{name}=={metadata.version(name)}" for name in packages)
    except metadata.PackageNotFoundError as error:
        advice = "Install it, or add it to the requirements in noxfile.py."
        raise MachineFault(f"the package {error.name} is not installed. {advice}") from None
