"""What passes between `kernelgate mutate` and the pytest process that forks for it."""

from pathlib import Path

from pydantic import Field

from kernelgate.evidence.cell import Record

VARIABLE = "KERNELGATE_MUTANTS"  # names the file of the order


class Edit(Record):
    """A mutant of a Python file."""

    file: Path
    start: int
    end: int
    replacement: bytes
    lines: tuple[int, int]  # the first and the last of its statement


class Order(Record):
    """With no trials, each case runs unchanged, to find which mutants it reaches."""

    answers: Path
    count: int  # of the mutants
    libraries: tuple[Path, ...] = ()  # that hold them behind switches
    edits: tuple[Edit, ...] = ()  # or else the mutants themselves
    trials: dict[int, list[str]] | None = None  # for a mutant's number, the cases that reach it
    cpu_seconds: dict[str, float] = Field(default_factory=dict)  # of each unchanged case
    case_seconds: float
    forbid_output: tuple[str, ...] = ()


class Answer(Record):
    """Of one unchanged case, or of one mutant."""

    case: str | None  # of a mutant: the case that killed it
    cpu_seconds: float = 0
    reached: tuple[int, ...] = ()
    mutant: int | None = None
    is_out_of_time: bool = False
    machine_fault: str | None = None


def append(file: Path, answer: Answer) -> None:
    with file.open("a", encoding="utf-8") as opened:
        opened.write(answer.model_dump_json() + "\n")
