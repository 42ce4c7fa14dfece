"""What compiled and JIT suites share: their cases are pytest files, which we run and watch."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kernelgate.config.schema import JitEntry, PytestEntry
from kernelgate.config.stages import Tests
from kernelgate.config.variant import Variant
from kernelgate.suites.journal import Assignment
from kernelgate.suites.protocol import Job, Outcome, Progress, Timer
from kernelgate.suites.supervisor import Supervised, supervise
from kernelgate.suites.turns import PytestTimer


@dataclass(frozen=True)
class PytestSuite:
    variant: Variant
    entry: PytestEntry

    @property
    def test_inputs(self) -> Sequence[Path]:
        stages = (self.entry.correctness, self.entry.equivalence, self.entry.throughput)
        tests = [name for stage in stages if stage for name in stage.tests]
        return [self.variant.folder / name for name in (".", *tests, *self.entry.inputs)]

    def run(self, job: Job, progress: Progress) -> Outcome:
        return self._supervisor(job, progress)(self.assignment(job)).outcome

    def timer(self, job: Job) -> Timer:
        return PytestTimer(self.assignment(job), self._supervisor(job, lambda _: None))

    def assignment(self, job: Job) -> Assignment:
        variant, is_jit = self.variant, isinstance(self.entry, JitEntry)
        return Assignment(
            job=job, arch=variant.arch.name, variant=variant.name, is_jit=is_jit, routes=self.entry.routes
        )

    def _supervisor(self, job: Job, progress: Progress) -> Callable[[Assignment], Supervised]:
        declared, folder = self.entry.declared(job.stage), self.variant.folder
        assert isinstance(declared, Tests)
        return partial(supervise, declared=declared, folder=folder, progress=progress, started=time.monotonic())
