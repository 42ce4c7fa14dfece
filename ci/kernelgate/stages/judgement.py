"""From what a stage's cases did to whether the stage passed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernelgate.config.stages import CaseStage, TimedStage
from kernelgate.errors import MACHINE_FAULT
from kernelgate.evidence.cases import Case, Property, Result, count_routes
from kernelgate.evidence.cell import Cell, Level, Problem, Status
from kernelgate.evidence.counts import Counts
from kernelgate.evidence.launches import Launches, summed
from kernelgate.evidence.manifest import Against, Build, Gpu, SizeBase
from kernelgate.evidence.rows import Row, Verdict
from kernelgate.stages.cases import declared_skip, judge_cases
from kernelgate.stages.rows import applies, judge_rows
from kernelgate.suites.protocol import Job, Outcome


@dataclass(frozen=True)
class Judgement:
    status: Status
    level: Level = Level.BUILT
    problems: Sequence[Problem] = ()  # those that belong to no case
    not_measured: Sequence[str] = ()
    build: Build | None = None
    gpu: Gpu | None = None
    cases: Sequence[Case] = ()
    rows: Sequence[Row] = ()
    log: str = ""
    against: Against | None = None
    size_base: SizeBase | None = None
    launches: Sequence[Launches] = ()
    proofs: Sequence[str] = ()
    counts: Counts | None = None

    @property
    def all_problems(self) -> list[Problem]:
        return [*(case.as_problem() for case in self.cases if case.is_red), *self.problems]

    @property
    def all_cases(self) -> list[Case]:
        """With one more for each problem, so that the JUnit file alone is red whenever the stage is."""
        gates = [
            Case(each.code, "kernelgate", Result.ERROR, message=each.message, properties=((Property.CAUSE, each.code),))
            for each in self.problems
        ]
        return [*self.cases, *gates]


def judge(outcome: Outcome, job: Job, declared: CaseStage, counts: Counts, cell: Cell) -> Judgement:
    problems, is_red = list(outcome.problems), any(case.is_red for case in outcome.cases)
    device = job.gpu.name if job.gpu else cell.arch
    # Where the cases were cut short, their counts say nothing new.
    if not problems and not outcome.machine_fault:
        problems += judge_cases(outcome.cases, declared, cell, job.selection)
        if job.selection is None and cell.shard is None:  # the collector counts the cases of shards
            problems += counts.unmet_by(outcome.cases, cell.level)
        if isinstance(declared, TimedStage) and (outcome.rows or not is_red):
            problems += judge_rows(outcome.rows, declared, device)
    if outcome.machine_fault:
        problems.append(Problem(code=MACHINE_FAULT, message=outcome.machine_fault))
    is_red |= any(problem.code != MACHINE_FAULT for problem in problems)
    status = Status.FAILED if is_red else Status.MACHINE_FAULT if problems else Status.PASSED
    not_measured = [*outcome.not_measured, *_gaps(outcome, job, declared, cell, device)]
    return Judgement(
        status,
        cell.level,
        problems,
        not_measured,
        job.build,
        job.gpu,
        outcome.cases,
        outcome.rows,
        outcome.log,
        launches=summed(outcome.launches),
        proofs=outcome.proofs,
        counts=counts if cell.shard else None,
    )


def _gaps(outcome: Outcome, job: Job, declared: CaseStage, cell: Cell, device: str) -> Iterator[str]:
    if cell.level is Level.SIMULATED:
        yield "the machine code: the simulator ran its source on the CPU"
    if cell.level is Level.STAND_IN:
        yield f"the machine code: its PTX ran on {device}"
    if job.selection:
        yield f'the cases that "-k {job.selection}" leaves out'
    if not (count_routes(outcome.cases) or outcome.proofs) and any(
        case.result is Result.PASSED for case in outcome.cases
    ):
        yield "which kernels ran: route not proven"
    for case in outcome.cases:
        if case.result is Result.SKIPPED and (skip := declared_skip(case, declared, cell.arch)):
            yield f"{case.name}, a declared skip: {skip.reason}"
    if (
        job.gpu
        and outcome.rows
        and not any(each.processes is not None for row in outcome.rows for each in row.conditions)
    ):
        yield "whether other processes used the GPU, which its driver does not tell here"
    for row in outcome.rows:
        if row.verdict is Verdict.INCONCLUSIVE and not row.is_outside:
            yield f"whether {row.title} is within its threshold"
    floors = declared.floors if isinstance(declared, TimedStage) else ()
    for other in dict.fromkeys(floor.device for floor in floors if not applies(floor, device)):
        yield f"the floors on {other}"
