"""The fixed vocabulary: stages, levels, statuses, and the cell that a result belongs to."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from kernelgate.errors import MACHINE_FAULT, GateError, KernelgateError, MachineFault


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


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not-run"
    MACHINE_FAULT = "machine-fault"


class Cell(Record):
    arch: str
    suite: str
    stage: Stage
    level: Level

    def __str__(self) -> str:
        return f"{self.arch} / {self.suite} / {self.stage}"


class Problem(Record):
    code: str
    message: str

    @classmethod
    def of(cls, error: KernelgateError) -> "Problem":
        return cls(code=error.code, message=str(error))

    def as_error(self) -> KernelgateError:
        return MachineFault(self.message) if self.code == MACHINE_FAULT else GateError(self.code, self.message)
