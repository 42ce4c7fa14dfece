"""Times one commit against another, in batches of rounds, until the caller's question is answered."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, cast

from kernelgate import pipeline
from kernelgate.base_commit import base_commit
from kernelgate.config.project import Project, Variant
from kernelgate.config.stages import TimedStage
from kernelgate.errors import MACHINE_FAULT, GateError
from kernelgate.evidence import digits
from kernelgate.evidence.cell import Level, Stage
from kernelgate.evidence.rows import Interval, Row, Samples
from kernelgate.gates.against import BASE_FAILED
from kernelgate.plan import Request, Step, Task, plan
from kernelgate.timing.sampling import CONTROL_ROUNDS
from kernelgate.timing.statistics import ERROR_RATE, paired, timer_step

LOOKS = (6, 12, 24, 48, 96, 192, 384, 768)  # the rounds after which a comparison may end


class RowName(NamedTuple):
    subject: str  # the suite, with its variant
    name: str

    def __str__(self) -> str:
        return f"{self.subject} / {self.name}"


@dataclass(frozen=True)
class Ratio:
    value: float
    interval: Interval
    rounds: int

    def __str__(self) -> str:
        decimals = digits.ratio_decimals(self.value, digits.relative_reach(self.interval))
        return f"{digits.ratio_text(self.value, decimals)} ({digits.interval_text(self.interval, decimals)})"


class Untimeable(GateError):
    """The later of the two commits gives no time. A bisection steps past it."""

    def __init__(self, commit: str, cause: str) -> None:
        super().__init__("untimeable", f"{commit[:12]} cannot be timed: {cause}")
        self.cause = cause


Ratios = Mapping[RowName, Ratio]
# From the base, the commit, the suite (None: all) and a number of rounds, to the rows that both commits gave.
Batch = Callable[[str, str, str | None, int], Mapping[RowName, Row]]


def sample_until(
    is_answered: Callable[[Ratios], bool],
    take: Callable[[int], Mapping[RowName, Row]],
    seconds: float,
    clock: Callable[[], float] = time.monotonic,
) -> Ratios:
    """The first batch also builds, so the budget starts after it. No batch starts that would end past the budget."""
    batches: dict[RowName, list[Row]] = defaultdict(list)
    spent = last = 0.0
    for done, rounds in pairwise((0, *LOOKS)):
        started = clock()
        for name, row in take(rounds - done).items():
            batches[name].append(row)
        last = clock() - started if done else 0
        spent += last
        ratios = {name: _pooled(rows, ERROR_RATE / len(LOOKS) / len(batches)) for name, rows in batches.items()}
        if is_answered(ratios) or spent + 2 * last >= seconds:
            break
    return ratios


def _pooled(rows: Sequence[Row], alpha: float) -> Ratio:
    arms = [cast(list[Samples], arm) for arm in zip(*((r.baseline, r.candidate, r.control) for r in rows), strict=True)]
    baseline, candidate, control = ([time for samples in arm for time in samples.by_round] for arm in arms)
    tick = timer_step([[time for samples in arm for turn in samples.rounds for time in turn] for arm in arms])
    estimate = paired(baseline, candidate, control[:CONTROL_ROUNDS], alpha, tick)
    return Ratio(estimate.ratio, cast(Interval, estimate.interval), len(baseline))


@dataclass(frozen=True)
class Bench:
    """Runs a batch as tasks of the plan. Both commits are copies in the build cache."""

    project: Project
    variants: Collection[Variant]
    selection: str | None
    progress: Callable[[str, str], None]

    @property
    def budget_seconds(self) -> float:
        return max(cast(TimedStage, task.section).budget_seconds for task in self._timed_today)

    @property
    def _timed_today(self) -> list[Task]:
        return [task for task in plan(self.project, self._request) if task.must_run]

    @property
    def _request(self) -> Request:
        return Request(list(self.variants), [Stage.THROUGHPUT], Level.HARDWARE, selection=self.selection)

    def batch(self, base: str, commit: str, subject: str | None, rounds: int) -> dict[RowName, Row]:
        variants = [task.variant for task in self._timed_today if subject in (None, task.cell().subject)]
        request, arch = replace(self._request, variants=variants, against=base[:12]), variants[0].arch
        is_checked_out = False
        try:
            with base_commit(self.project, commit[:12], lambda step: self.progress(arch.name, step)) as copy:
                assert copy, "a ref was given"
                is_checked_out = True
                stages = pipeline.run(self.project, arch, replace(request, step=Step(copy, rounds)), self.progress)
        except GateError as error:
            raise error if is_checked_out else Untimeable(commit, str(error)) from None
        problems = [(stage.manifest.cell, problem) for stage in stages for problem in stage.manifest.problems]
        for _, problem in problems:
            if problem.code in (MACHINE_FAULT, BASE_FAILED):
                raise problem.as_error()
        for cell, problem in problems[:1]:
            raise Untimeable(commit, f"{cell.stage} did not pass: {problem.message}")
        return {
            RowName(stage.manifest.cell.subject, row.name): row
            for stage in stages
            for row in stage.rows
            if row.against and row.interval
        }
