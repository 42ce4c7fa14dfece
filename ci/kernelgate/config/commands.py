"""The stages of a wrapped suite. docs/wrapping.md describes each key."""

from typing import Annotated, Literal

from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError

from kernelgate.config.section import Count, Name, Positive, Section, Text, Value
from kernelgate.config.stages import CaseStage, Threshold, TimedStage, mode_among
from kernelgate.evidence.counts import Counts
from kernelgate.evidence.rows import HOST_THRESHOLD, Mode

Tolerance = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Service(Section):
    start: Text
    ready: Text
    reset: Text | None = None
    stop: Text | None = None
    ready_seconds: Positive = 600
    stop_seconds: Positive = 30


class Expected(Section):
    """How often a route or some kernels are launched: `count` times, or else at all."""

    route: Name | None = None
    kernel: Text | None = None
    count: Count | None = None
    case: Text | None = None  # in each case like this. None: in all together
    ranks: Annotated[int, Field(ge=1)] | None = None  # on each of this many. None: on all together
    labels: dict[str, Value] = {}

    @model_validator(mode="after")
    def _names_one_thing(self) -> "Expected":
        if (self.route is None) == (self.kernel is None):
            raise PydanticCustomError("launches", 'name either a "route" or a "kernel"')
        return self


class ArmEntry(Section):
    env: dict[str, Value | None] = {}
    service: Service | None = None
    route: Name | None = None
    launches: list[Expected] = []


class CommandStage(CaseStage):
    trace: bool = False

    @property
    def counts(self) -> Counts:
        """Another program's cases are counted by route only where that is asked for."""
        return Counts(cases=self.cases, routes=self.routes or None, full_routes=None)


class TestCommand(CommandStage, ArmEntry):
    command: Text
    results: list[Text] = []


class ArmsCommands(CommandStage):
    commands: Annotated[dict[Text, Text], Field(min_length=1)]
    baseline: ArmEntry
    candidate: ArmEntry
    fields: dict[Text, bool | int | float | str] = {}


class ComparedCommands(ArmsCommands):
    output: Literal["stdout", "files"] = "stdout"
    compare: Literal["bytes", "tokens", "arrays"] = "bytes"
    atol: Tolerance | None = None
    rtol: Tolerance | None = None

    @model_validator(mode="after")
    def _only_arrays_have_a_bound(self) -> "ComparedCommands":
        if (self.compare == "arrays") == (self.atol is None and self.rtol is None):
            raise PydanticCustomError("bound", '"compare: arrays" and a bound, atol or rtol, need each other')
        return self


class TimedCommands(ArmsCommands, TimedStage):
    threshold: Threshold = HOST_THRESHOLD
    mode: Annotated[Mode, mode_among(Mode.HOT, Mode.COLD)] = Mode.HOT  # we cannot flush another program's caches
    file: Text | None = None
    wall: bool = False
