"""A suite of PyTorch or Triton code, whose kernels are compiled as its pytest files run."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelgate.config.schema import JitEntry
from kernelgate.evidence.cell import Level
from kernelgate.evidence.manifest import Build, Gpu
from kernelgate.suites import foreign
from kernelgate.suites.protocol import Job, Progress, Timer
from kernelgate.suites.turns import PytestTimer
from kernelgate.suites.under_pytest import PytestSuite


@dataclass(frozen=True)
class JitSuite(PytestSuite):
    entry: JitEntry

    def build_inputs(self, without: Sequence[Path]) -> str:
        return foreign.sources_digest(self.variant, without)

    def check_buildable(self) -> None:
        foreign.installed(self.entry.build.packages)

    def build(self, into: Path, progress: Progress, twin: Path | None = None) -> Build:
        return Build(compiler=None, binaries=(), packages=foreign.installed(self.entry.build.packages))

    def timer(self, job: Job) -> Timer:
        """Every turn imports PyTorch, which takes many seconds where it was installed without bytecode."""
        assignment = self.assignment(job).model_copy(update={"bytecode": (folder := Path(tempfile.mkdtemp()))})
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        return PytestTimer(assignment, self._supervisor(job, lambda _: None))

    def level(self, gpu: Gpu | None) -> Level:
        return foreign.level(self.variant.arch, gpu)
