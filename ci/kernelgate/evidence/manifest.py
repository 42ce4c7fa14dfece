"""manifest.json: what a piece of evidence is, and all that it rests on."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, model_validator

from kernelgate.evidence.cell import Cell, Level, Problem, Record, Stage, Status


class Kernel(Record):
    name: str  # as in the source, with template arguments
    symbol: str
    shared_bytes: int  # static
    max_threads: int
    parameter_bytes: tuple[int, ...]


class Role(StrEnum):
    MACHINE_CODE = "machine-code"
    PTX = "ptx"
    SIMULATOR = "simulator"
    PROGRAM = "program"


class Binary(Record):
    file: Annotated[str, Field(pattern=r"^[^/]")]  # relative to the build's folder
    role: Role
    sha256: str
    size_bytes: int
    kernels: tuple[Kernel, ...] = ()


class Compiler(Record):
    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Build(Record):
    compiler: Compiler | None  # None: the suite's own command chose it
    binaries: tuple[Binary, ...]
    no_simulator: Problem | None = None  # why it has no binaries for the simulator

    @property
    def kernels(self) -> list[Kernel]:
        """The machine-code kernels, duplicates included."""
        return [kernel for binary in self.binaries if binary.role is Role.MACHINE_CODE for kernel in binary.kernels]


class Gpu(Record):
    arch: str
    name: str
    driver: str
    index: int
    identity: str  # the same in every process and container that sees this card


class Origin(Record):
    commit: str | None = None
    dirty: bool | None = None
    run: str
    attempt: int = 1


class Against(Record):
    ref: str
    commit: str
    build: Build | None
    unchanged_cases: int = 0  # whose outputs are byte-identical to the commit's


class Manifest(Record):
    format: Literal[1] = 1
    kernelgate: str
    cell: Cell
    status: Status
    required: Level
    problems: tuple[Problem, ...] = ()
    not_measured: tuple[str, ...] = ()
    inputs: str  # digest of sources, tests and configuration
    selection: str | None = None  # the filter, when only some cases ran
    digest: str  # of inputs, binaries and selection
    origin: Origin
    finished: AwareDatetime
    seconds: float
    device: Gpu | None = None
    build: Build | None = None
    against: Against | None = None
    seed: int
    reproduce: str
    files: dict[str, str] = Field(default_factory=dict)  # the SHA-256 of each result file beside it

    @model_validator(mode="after")
    def _red_has_a_cause(self) -> "Manifest":
        if self.status in (Status.FAILED, Status.MACHINE_FAULT) and not self.problems:
            raise ValueError(f"its status is {self.status}, but it names no problem")
        return self

    @property
    def has_result(self) -> bool:
        """Whether the stage ran to an end. If not, its level says nothing."""
        has_ended = self.status in (Status.PASSED, Status.FAILED)
        return has_ended and (self.cell.stage is Stage.BUILD or self.cell.level is not Level.BUILT)
