"""The builder for kernels that are compiled as they run. The versions of the packages stand for their binaries."""

from collections.abc import Sequence
from importlib import metadata
from typing import cast

from kernelgate.builders.base import Builder, BuildJob, empty_folder
from kernelgate.config.stages import JitSources
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Build


class PackagesBuilder(Builder):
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
