"""The stored result of `kernelgate mutate`: mutants.json."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Literal

from pydantic import AwareDatetime, Field

from kernelgate.evidence.cell import Cell, Problem, Record
from kernelgate.evidence.manifest import Plan, Reads, Snapshot


class Fate(StrEnum):
    KILLED = "killed"
    SURVIVED = "survived"
    EQUIVALENT = "equivalent"
    ACCEPTED = "accepted"


class Tried(Record):
    """A mutant, and what came of it."""

    file: str  # from kernelgate.yml
    line: int
    change: str
    result: Fate
    fault: str
    name: str  # for `mutate.accepted`
    before: str  # the line
    after: str
    why: str = ""  # the case that killed it, or the reason that it is accepted
    reproduce: str


class Mutation(Record):
    """One suite's mutants on one arch."""

    format: Literal[1] = 1
    cell: Cell  # of the first stage that ran them
    since: str | None = None
    only: str | None = None  # the file or line of --only
    mutants: tuple[Tried, ...] = ()  # survivors first, and of those the likeliest holes
    unexecuted: dict[str, list[int]] = Field(default_factory=dict)  # the lines of each file that no case executes
    errors: tuple[Problem, ...] = ()  # all that is red beside the survivors
    not_measured: tuple[str, ...] = ()
    inputs: str  # the digest that current evidence of `cell` has
    reads: Reads = Reads()
    finished: AwareDatetime

    @property
    def title(self) -> str:
        return f"{self.cell.arch} / {self.cell.subject}"

    def is_current(self, plan: Plan) -> bool:
        planned = {entry.inputs for entry in plan.cells if entry.cell.place == self.cell.place}
        return not planned or (self.inputs in planned and not self.reads.first_change(Snapshot(plan.files)))

    @property
    def survivors(self) -> list[Tried]:
        return [mutant for mutant in self.mutants if mutant.result is Fate.SURVIVED]

    @property
    def counts(self) -> Counter[Fate]:
        return Counter(mutant.result for mutant in self.mutants)

    @property
    def problems(self) -> list[Problem]:
        survived = [
            Problem(code=Fate.SURVIVED, message=f"no case notices {m.change} at {m.file}:{m.line}.")
            for m in self.survivors
        ]
        return [problem.led_by(f"{self.title}: ") for problem in (*self.errors, *survived)]


def newest(mutations: Iterable[Mutation]) -> list[Mutation]:
    """One for each suite, where a job ran again."""
    by_title = {mutation.title: mutation for mutation in sorted(mutations, key=lambda mutation: mutation.finished)}
    return [by_title[title] for title in sorted(by_title)]


def score(mutations: Sequence[Mutation]) -> float | None:
    """The share that was killed, of the mutants that are neither equivalent nor accepted."""
    counts = sum((mutation.counts for mutation in mutations), Counter[Fate]())
    judged = counts[Fate.KILLED] + counts[Fate.SURVIVED]
    return counts[Fate.KILLED] / judged if judged else None


def line_ranges(lines: Iterable[int]) -> str:
    """Such as `3, 7-9`."""
    runs: list[list[int]] = []
    for line in sorted(lines):
        if runs and runs[-1][-1] == line - 1:
            runs[-1].append(line)
        else:
            runs.append([line])
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
