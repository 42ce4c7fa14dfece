"""A suite whose stages are the user's own commands."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelgate.config.commands import ComparedCommands, TestCommand
from kernelgate.config.patterns import expand
from kernelgate.config.schema import WrappedEntry
from kernelgate.config.variant import Variant
from kernelgate.evidence.cell import Level
from kernelgate.evidence.digests import digest
from kernelgate.evidence.manifest import Build, Gpu
from kernelgate.suites import foreign
from kernelgate.suites.protocol import Job, Outcome, Progress, Timer
from kernelgate.suites.wrapped import build, correctness, equivalence
from kernelgate.suites.wrapped.shell import Shell
from kernelgate.suites.wrapped.throughput import WrappedTimer


@dataclass(frozen=True)
class WrappedSuite:
    variant: Variant
    entry: WrappedEntry

    @property
    def test_inputs(self) -> Sequence[Path]:
        return expand(self.variant.folder, [*self.entry.inputs, *self.entry.test_folders])

    def build_inputs(self, without: Sequence[Path]) -> str:
        archs = build.archs_of(self.variant, self.entry)
        sources = foreign.sources_digest(self.variant, without)
        return digest(sources, self.entry.env, [arch.name for arch in archs], build.is_traced(self.entry))

    def check_buildable(self) -> None:
        """Only its command can tell the rest."""
        foreign.installed(self.entry.build.packages)

    def build(self, into: Path, progress: Progress, twin: Path | None = None) -> Build:
        return build.build(self.variant, self.entry, into, progress, twin)

    def level(self, gpu: Gpu | None) -> Level:
        return foreign.level(self.variant.arch, gpu)

    def run(self, job: Job, progress: Progress) -> Outcome:
        declared, shell = self.entry.declared(job.stage), Shell(self.variant, self.entry, job)
        if isinstance(declared, TestCommand):
            progress(declared.command.splitlines()[0])
            return correctness.run_tests(shell, declared)
        assert isinstance(declared, ComparedCommands)
        return equivalence.compare_arms(shell, declared, progress)

    def timer(self, job: Job) -> Timer:
        assert self.entry.throughput
        return WrappedTimer(Shell(self.variant, self.entry, job), self.entry.throughput)
