"""What a result file holds, whichever tool wrote it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kernelgate.evidence.cases import Case
from kernelgate.evidence.cell import Problem


@dataclass(frozen=True)
class CaseGroup:
    """A JUnit test suite. A nested one is a group of its own, named by its path."""

    name: str
    cases: Sequence[Case]
    properties: tuple[tuple[str, str], ...] = ()
    output: str = ""


@dataclass(frozen=True)
class Spread:
    """Of a benchmark whose file keeps no samples."""

    relative_deviation: float
    samples: int


@dataclass(frozen=True)
class Benchmark:
    name: str
    seconds: float | None  # the median, else the mean; for a rate, the time of one byte, token or FLOP. None: errored
    samples: tuple[float, ...] = ()
    spread: Spread | None = None
    rate: str = ""  # as the file gives it, such as "404.67 tokens/s"
    error: str = ""
    device: str = ""
    mode: str = ""


@dataclass
class Results:
    groups: list[CaseGroup] = field(default_factory=list)
    benchmarks: list[Benchmark] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)  # those that belong to no case or benchmark
    not_measured: list[str] = field(default_factory=list)

    @property
    def cases(self) -> list[Case]:
        return [case for group in self.groups for case in group.cases]

    def extend(self, other: "Results") -> None:
        self.groups += other.groups
        self.benchmarks += other.benchmarks
        self.problems += other.problems
        self.not_measured += other.not_measured
