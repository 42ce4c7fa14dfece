"""A mutant is one small edit to a kernel's source."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path


class Fault(StrEnum):
    """Survivors are shown in this order. Those of the last kinds often only add work."""

    BARRIER = "dropped barrier or wait"
    STATEMENT = "dropped statement"
    SWAP = "swapped index or stride"
    OPERATOR = "wrong operator"
    CONSTANT = "wrong constant"
    OFF_BY_ONE = "off by one"
    STEP = "doubled step"
    BOUND = "bound off by one"
    MIN_MAX = "min for max"
    GUARD = "dropped bound or mask"
    LOOP = "wrong end of a loop"


@dataclass(frozen=True)
class Mutant:
    file: Path
    source: bytes = field(repr=False, compare=False)  # of the whole file
    start: int  # of the expression that it replaces, in bytes
    end: int
    replacement: bytes
    line: int  # of its operator, where it spans several
    fault: Fault
    function: str
    change: str  # the old and the new code. No other mutant of the function has the same
    cast: str = ""  # a C++ type that both expressions convert to, where their own types may differ
    may_be_constant: bool = False  # the compiler may evaluate it, and then no case ever does

    @property
    def mutated(self) -> bytes:
        """The whole file."""
        return spliced(self.source, self.start, self.end, self.replacement)

    @property
    def diff(self) -> tuple[str, str]:
        """Its lines before and after, each joined into one."""
        head = self.source[self.source.rfind(b"\n", 0, self.start) + 1 : self.start]
        tail = self.source[self.end :].partition(b"\n")[0]
        return one_line(head + self.source[self.start : self.end] + tail), one_line(head + self.replacement + tail)

    def holds(self, other: "Mutant") -> bool:
        return self.file == other.file and self.start <= other.start and other.end <= self.end

    def name(self, folder: Path) -> str:
        """It holds no line number, so that it outlasts changes elsewhere in the file."""
        return f"{os.path.relpath(self.file, folder)}: {self.function}: {self.change}"


@dataclass(frozen=True)
class Parsed:
    mutants: list[Mutant]
    unread_lines: list[int]  # that the parser did not understand


def spliced(source: bytes, start: int, end: int, replacement: bytes) -> bytes:
    """Every later line keeps its number."""
    lost = source.count(b"\n", start, end) - replacement.count(b"\n")
    rest_of_line, newline, rest = source[end:].partition(b"\n")
    return source[:start] + replacement + rest_of_line + newline + b"\n" * lost + rest


def one_line(code: bytes) -> str:
    return " ".join(code.decode(errors="replace").split())


def numbered(mutants: Iterable[Mutant]) -> Iterator[Mutant]:
    """Each edit once, in the order of the file. Where a function has the same change again, it gets a number."""
    edits: dict[tuple[int, int, bytes], Mutant] = {}
    for mutant in mutants:
        edits.setdefault((mutant.start, mutant.end, mutant.replacement), mutant)
    seen = Counter[tuple[str, str]]()
    for mutant in sorted(edits.values(), key=lambda mutant: (mutant.start, -mutant.end)):
        seen[key := (mutant.function, mutant.change)] += 1
        yield replace(mutant, change=f"{mutant.change} ({seen[key]})") if seen[key] > 1 else mutant
