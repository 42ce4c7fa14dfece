"""Builders make a variant's binaries. A new builder is one file, and one line in the table here."""

from collections.abc import Callable, Sequence
from pathlib import Path

from kernelgate.builders.base import Builder, BuildJob, PackagesBuilder, installed
from kernelgate.builders.command import CommandBuilder
from kernelgate.builders.compiler import CompilerBuilder
from kernelgate.config.build import BuildCommand, BuildStage, JitSources, Sources
from kernelgate.config.project import Variant
from kernelgate.errors import MachineFault
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.manifest import Build
from kernelgate.files import file_digest

__all__ = ["BuildJob", "are_installed", "builder_for", "changed_binaries"]

_BUILDERS: dict[type[BuildStage], Callable[[Variant], Builder]] = {
    Sources: CompilerBuilder,
    BuildCommand: CommandBuilder,
    JitSources: PackagesBuilder,
}


def builder_for(variant: Variant) -> Builder:
    return _BUILDERS[type(variant.entry.build)](variant)


def changed_binaries(folder: Path, build: Build) -> list[Problem]:
    """A problem for each binary in `folder` that is not the one that the build made."""
    problems = []
    for binary in build.binaries:
        path = folder / binary.file
        found = f"SHA-256 {file_digest(path)}" if path.is_file() else "no such file"
        if binary.sha256 not in found:
            message = (
                f"{binary.file} changed after its build: expected SHA-256 {binary.sha256}, found {found}. "
                "Run the build stage again, or copy its folder again."
            )
            problems.append(Problem(code="binary-changed", message=message))
    return problems


def are_installed(packages: Sequence[str]) -> bool:
    """Whether this Python has these very versions, each given as NAME==VERSION."""
    try:
        return installed([package.partition("==")[0] for package in packages]) == tuple(packages)
    except MachineFault:
        return False
