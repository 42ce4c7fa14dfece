"""What came of running a suite's cases on its mutants, whichever way they were built."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from kernelgate.errors import MACHINE_FAULT, GateError
from kernelgate.evidence.cases import Result
from kernelgate.evidence.cell import Level, Problem
from kernelgate.evidence.doubts import Kind
from kernelgate.evidence.outcome import Outcome
from kernelgate.mutate.mutant import Mutant
from kernelgate.plan import Task
from kernelgate.processes import Progress


@dataclass
class Trial:
    """A mutant that is in none of its collections passed every case that reaches it."""

    mutants: Sequence[Mutant]
    progress: Progress
    accepted: Collection[Mutant] = ()  # those that need no thorough trial
    level: Level = Level.BUILT
    killers: dict[Mutant, str] = field(default_factory=dict)
    equivalent: set[Mutant] = field(default_factory=set)
    unreached: set[Mutant] = field(default_factory=set)
    refused: set[Mutant] = field(default_factory=set)  # by a compiler
    not_measured: list[str] = field(default_factory=list)

    @property
    def alive(self) -> list[Mutant]:
        gone = {*self.killers, *self.equivalent, *self.unreached, *self.refused}
        return [mutant for mutant in self.mutants if mutant not in gone]

    def note_gaps(self, task: Task, unchanged: Outcome) -> None:
        """Cases that did not run could have killed a survivor."""
        gaps = list(unchanged.not_measured)
        if unmeasured := sum(case.is_unmeasured for case in unchanged.cases):
            gaps.append(f"{unmeasured:,} of the cases, which are beyond the simulator")
        self.not_measured += [f"in {task.stage}, {gap}" for gap in gaps]


def failures(outcome: Outcome) -> list[Problem]:
    """A doubt is none, even under `strict`. Raise if the machine is at fault, which says nothing about a mutant."""
    found = [*(case.as_problem() for case in outcome.cases if case.is_red), *outcome.problems]
    for problem in (problem for problem in found if problem.code == MACHINE_FAULT):
        raise problem.as_error()
    return [problem for problem in found if problem.code not in list(Kind)]


def require_green(task: Task, outcome: Outcome, advice: str = "") -> None:
    """Tests that fail anyway would kill every mutant."""
    for problem in failures(outcome):
        lead = f"{task.stage} must pass before anything is mutated{advice}"
        raise GateError("red-before-mutation", f"{lead}: {problem.message}")
    if task.needs and not any(case.result is Result.PASSED for case in outcome.cases):
        raise GateError("no-cases", f"no case of {task.stage} ran, so none could notice a mutant.")
