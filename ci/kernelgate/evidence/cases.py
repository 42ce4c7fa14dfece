"""Cases and launches, whichever tool produced them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from pydantic import Field, NonNegativeInt

from kernelgate.evidence.cell import Problem, Record
from kernelgate.evidence.rows import Benchmark


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    SKIPPED = "skipped"


class Property(StrEnum):
    """The JUnit properties that kernelgate writes and reads back."""

    CAUSE = "cause"
    SIZE = "size"
    ROUTE = "route"
    LAUNCHES = "launches"
    ROUTE_LAUNCHES = "route_launches"  # a count that the case asserted
    CLAIM = "claim"
    RELATIVE_L2 = "relative_l2"
    CALC_DIFF = "calc_diff"
    ABSOLUTE_ERROR = "absolute_error"
    IDENTICAL_BYTES = "identical_bytes"
    EXACT_TOKENS = "exact_tokens"
    LOGIT_MARGIN = "logit_margin"
    PINNED = "pinned"
    FLAKY = "flaky"
    FIELD = "field"
    KNOWN_FAILURE = "known_failure"  # its reason
    NOT_MEASURED = "not_measured"  # why a simulator could not run the case
    REUSED = "reused"  # the commit that ran it
    SEED = "seed"  # of a reused case


FULL_SIZE = "full"
_GATE = "kernelgate"  # the class of a case that stands for a gate
_MESSAGE_CHARACTERS, _MESSAGE_LINES = 2000, 6  # of a problem; the case keeps its whole log


class Case(NamedTuple):
    """A tuple, because a report can have a million of them."""

    name: str
    classname: str
    result: Result
    seconds: float = 0.0
    message: str = ""
    details: str = ""
    output: str = ""
    properties: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of_gate(cls, problem: Problem) -> "Case":
        """A case that stands for a problem which belongs to no case."""
        cause = ((Property.CAUSE.value, problem.code),)
        return cls(problem.code, _GATE, Result.ERROR, message=problem.message, properties=cause)

    @property
    def is_gate(self) -> bool:
        return self.classname == _GATE and self.name in self.values(Property.CAUSE)

    @property
    def full_name(self) -> str:
        return f"{self.classname}::{self.name}" if self.classname else self.name

    @property
    def is_red(self) -> bool:
        return self.result in (Result.FAILED, Result.ERROR)

    @property
    def is_full_size(self) -> bool:
        return FULL_SIZE in self.values(Property.SIZE)

    def failed(self, problem: Problem) -> "Case":
        """The same case, red for this cause."""
        properties = ((Property.CAUSE.value, problem.code), *self.properties)
        return self._replace(result=Result.FAILED, message=problem.message, properties=properties)

    @property
    def is_unmeasured(self) -> bool:
        return self.result is Result.SKIPPED and bool(self.values(Property.NOT_MEASURED))

    def unmeasured(self, reason: str) -> "Case":
        """The same case, as one that a simulator could not run to its end. What it launched proves nothing."""
        properties = (
            *(pair for pair in self.properties if pair[0] == Property.SIZE),
            (Property.NOT_MEASURED.value, reason),
        )
        return self._replace(
            result=Result.SKIPPED, message=f"not measured: {reason}", details="", properties=properties
        )

    def after_failing(self) -> "Case":
        """The same case, as a further try of one that has failed."""
        return self.with_properties([(Property.FLAKY.value, "true")]) if self.result is Result.PASSED else self

    def with_properties(self, more: Iterable[tuple[str, str]]) -> "Case":
        return self._replace(properties=tuple(dict.fromkeys([*self.properties, *more])))

    def values(self, wanted: Property) -> list[str]:
        return [value for name, value in self.properties if name == wanted]

    def as_problem(self, prefix: str = "") -> Problem:
        [code, *_] = [*self.values(Property.CAUSE), "case-failed"]
        said = next((text.strip() for text in (self.message, self.details, self.output) if text.strip()), self.result)
        lines = said[:_MESSAGE_CHARACTERS].splitlines()[: _MESSAGE_LINES if self.message.strip() else 1]
        return Problem(code=code, message=f"{prefix}{self.name or 'unnamed'}: " + "\n".join(lines))


class Totals(Record):
    total: int
    passed: int
    failed: int
    errors: int
    skipped: int


def count(cases: Iterable[Case]) -> Totals:
    results = Counter(case.result for case in cases)
    return Totals(
        total=results.total(),
        passed=results[Result.PASSED],
        failed=results[Result.FAILED],
        errors=results[Result.ERROR],
        skipped=results[Result.SKIPPED],
    )


def count_routes(cases: Iterable[Case]) -> Counter[str]:
    """How many cases proved each route. A case that compares two routes counts for both."""
    return Counter(route for case in cases if case.properties for route in set(case.values(Property.ROUTE)))


class Launches(Record):
    kernel: str = Field(min_length=1)
    count: NonNegativeInt = 1
    case: str | None = None
    rank: NonNegativeInt = 0
    labels: dict[str, str] = Field(default_factory=dict)
    arm: str = ""


def by_kernel(launches: Iterable[Launches]) -> Counter[str]:
    counts = Counter[str]()
    for seen in launches:
        counts[seen.kernel] += seen.count
    return +counts


def summed(launches: Iterable[Launches]) -> list[Launches]:
    """The launches of all cases together."""
    counts = Counter[tuple[str, str, int, tuple[tuple[str, str], ...]]]()
    for seen in launches:
        counts[seen.arm, seen.kernel, seen.rank, tuple(sorted(seen.labels.items()))] += seen.count
    return [
        Launches(arm=arm, kernel=kernel, rank=rank, labels=dict(labels), count=count)
        for (arm, kernel, rank, labels), count in sorted((+counts).items())
    ]


@dataclass(frozen=True)
class CaseGroup:
    """A JUnit test suite. A nested one is a group of its own, named by its path."""

    name: str
    cases: Sequence[Case]
    properties: tuple[tuple[str, str], ...] = ()
    output: str = ""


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
