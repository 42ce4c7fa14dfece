"""manifest.json: what a piece of evidence is, and all that it rests on."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, model_validator

from kernelgate.evidence.cell import Cell, Level, Problem, Record, Stage, Status
from kernelgate.evidence.counts import Counts
from kernelgate.evidence.launches import Launches


class Kernel(Record):
    name: str  # as in the source, with template arguments
    symbol: str
    shared_bytes: int  # static
    max_threads: int
    parameter_bytes: tuple[int, ...]
    arch: str = ""  # with its features, as in gfx90a:xnack-
    # None: the binary does not record it.
    registers: int | None = None
    stack_bytes: int | None = None
    spill_bytes: int | None = None
    code_bytes: int = 0
    code_sha256: str = ""


class Role(StrEnum):
    MACHINE_CODE = "machine-code"
    PTX = "ptx"
    SIMULATOR = "simulator"
    PROGRAM = "program"
    TRACER = "tracer"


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
    compiler: Compiler | None  # None: the suite's own command chose it, and its binaries do not tell
    binaries: tuple[Binary, ...]
    packages: tuple[str, ...] = ()  # as NAME==VERSION: those that compile its kernels as they run
    no_simulator: Problem | None = None  # why it has no binaries for the simulator

    @property
    def shipped(self) -> list[Binary]:
        """Less those that only serve to run it without its GPU."""
        return [binary for binary in self.binaries if binary.role in (Role.MACHINE_CODE, Role.PROGRAM)]

    @property
    def kernels(self) -> list[Kernel]:
        """Duplicates included."""
        return [kernel for binary in self.shipped for kernel in binary.kernels]

    @property
    def size_bytes(self) -> int:
        return sum(binary.size_bytes for binary in self.shipped)


class SizeBase(Record):
    name: str  # of a variant or a git ref
    size_bytes: int


class Coverage(Record):
    """One stage's part in telling which kernels no case launches."""

    launched: tuple[str, ...]
    stages: tuple[Stage, ...]  # all that have a part
    must_launch: tuple[str, ...] = ()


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
    size_base: SizeBase | None = None
    against: Against | None = None
    counts: Counts | None = None  # what its shards must have between them
    coverage: Coverage | None = None
    launches: tuple[Launches, ...] = ()  # of a wrapped program
    proofs: tuple[str, ...] = ()  # what was asserted of them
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
