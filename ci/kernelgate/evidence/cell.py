"""The fixed vocabulary: stages, levels, statuses, arms, and the cell that a result belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from kernelgate.errors import MACHINE_FAULT, GateError, KernelgateError, MachineFault

DEFAULT_VARIANT = "default"
T = TypeVar("T")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Stage(StrEnum):
    BUILD = "build"
    CORRECTNESS = "correctness"
    EQUIVALENCE = "equivalence"
    THROUGHPUT = "throughput"


class Level(StrEnum):
    """Where a result comes from, weakest first."""

    BUILT = "built"
    SIMULATED = "simulated"
    STAND_IN = "stand-in"
    HARDWARE = "hardware"

    def reaches(self, required: "Level") -> bool:
        order = list(Level)
        return order.index(self) >= order.index(required)


class Simulator(StrEnum):
    """What runs the kernels at level `simulated`."""

    SOURCE = "source"
    PTX = "ptx"
    TRITON = "triton"


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not-run"
    MACHINE_FAULT = "machine-fault"


class Shard(Record):
    number: int  # from 1
    of: int

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def share(self, cases: Sequence[T]) -> Sequence[T]:
        return cases[self.number - 1 :: self.of]


class Cell(Record):
    arch: str
    suite: str
    variant: str = DEFAULT_VARIANT
    stage: Stage
    shard: Shard | None = None
    level: Level

    @property
    def subject(self) -> str:
        """The suite, with its variant."""
        return self.suite if self.variant == DEFAULT_VARIANT else f"{self.suite}+{self.variant}"

    @property
    def place(self) -> tuple[str, str, Stage]:
        """What the shards and levels of one stage have in common."""
        return self.arch, self.subject, self.stage

    @property
    def shard_suffix(self) -> str:
        """What tells the folders of a stage's shards apart."""
        return f"-{self.shard.number}-of-{self.shard.of}" if self.shard else ""

    def __str__(self) -> str:
        return f"{self.arch} / {self.subject} / {self.stage}"


class Problem(Record):
    code: str
    message: str

    @classmethod
    def of(cls, error: KernelgateError) -> "Problem":
        return cls(code=error.code, message=str(error))

    def led_by(self, words: str) -> "Problem":
        return Problem(code=self.code, message=words + self.message)

    def as_error(self) -> KernelgateError:
        return MachineFault(self.message) if self.code == MACHINE_FAULT else GateError(self.code, self.message)


@dataclass(frozen=True)
class Arm:
    """One way to run the same work, and the route that it must take.

    `env` holds environment variables, where None unsets one. `without` names modules that then cannot be imported.
    """

    name: str
    route: str | None  # None: nothing proves which kernels it runs
    env: Mapping[str, str | None] = field(default_factory=dict)
    without: tuple[str, ...] = ()


Side = Literal["baseline", "candidate"]
SIDES: tuple[Side, Side] = "baseline", "candidate"
