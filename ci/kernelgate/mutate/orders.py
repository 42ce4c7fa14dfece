"""What passes between `kernelgate mutate` and the pytest process that forks for it."""

from pathlib import Path

from pydantic import Field

from kernelgate.evidence.cell import Record
from kernelgate.mutate.mutant import spliced

VARIABLE = "KERNELGATE_MUTANTS"  # names the file of the order


class Edit(Record):
    """A mutant of a Python file."""

    file: Path
    line: int
    start: int
    end: int
    replacement: bytes

    def applied(self, source: bytes) -> bytes:
        return spliced(source, self.start, self.end, self.replacement)


class Surveyed(Record):
    """An unchanged case."""

    case: str
    cpu_seconds: float
    reached: list[int]  # the numbers of mutants
    binaries: frozenset[str]  # the digests of those that Triton compiled for it


class Verdict(Record):
    mutant: int
    killer: str | None = None
    has_same_code: bool = False
    is_refused: bool = False  # by Triton's compiler
    machine_fault: str | None = None


class Order(Record):
    """With no trials, each case runs unchanged and the answers are `Surveyed`. With trials, they are `Verdict`s."""

    answers: Path
    count: int  # of the mutants
    libraries: tuple[Path, ...] = ()  # that hold them behind switches
    edits: tuple[Edit, ...] = ()  # or else the mutants themselves
    case_seconds: float
    forbid_output: tuple[str, ...] = ()
    trials: dict[int, list[str]] | None = None  # for a mutant's number, the cases that reach it
    surveyed: dict[str, Surveyed] = Field(default_factory=dict)


def append(order: Order, answer: Surveyed | Verdict) -> None:
    with order.answers.open("a", encoding="utf-8") as file:
        file.write(answer.model_dump_json() + "\n")
