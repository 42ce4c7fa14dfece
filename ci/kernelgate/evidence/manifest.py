"""manifest.json: what a piece of evidence is, and all that it rests on."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from kernelgate.evidence.cell import Cell, Problem, Record, Status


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


class Manifest(Record):
    format: Literal[1] = 1
    kernelgate: str
    cell: Cell
    status: Status
    problems: tuple[Problem, ...] = ()
    not_measured: tuple[str, ...] = ()
    inputs: str  # digest of sources, tests and configuration
    selection: str | None = None  # the filter, when only some cases ran
    digest: str  # of inputs, binaries and selection
    origin: Origin
    finished: datetime
    seconds: float
    device: Gpu | None = None
    build: Build | None = None
    seed: int
    reproduce: str
