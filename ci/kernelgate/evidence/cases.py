"""One test case's result, whatever produced it."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from kernelgate.evidence.cell import Problem, Record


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


FULL_SIZE = "full"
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

    @property
    def is_red(self) -> bool:
        return self.result in (Result.FAILED, Result.ERROR)

    @property
    def is_full_size(self) -> bool:
        return FULL_SIZE in self.values(Property.SIZE)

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
