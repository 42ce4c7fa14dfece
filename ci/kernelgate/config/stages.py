"""The sections of a suite's stages that run cases."""

from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema, model_validator
from pydantic_core import PydanticCustomError

from kernelgate.config.section import Count, Positive, Section, Text, Texts, wrong_name
from kernelgate.evidence.counts import Counts
from kernelgate.evidence.rows import DEVICE_THRESHOLD, Mode, read_threshold


def _share(given: object) -> float:
    try:
        return read_threshold(given)
    except ValueError as error:
        raise PydanticCustomError("threshold", "{text}", {"text": str(error)}) from None


def _as_written(share: float) -> float | str:
    """An entry is read again once its overlays are laid over it, and a bare number from 1 up would be refused."""
    return share if share < 1 else f"{share * 100}%"


Threshold = Annotated[
    float, BeforeValidator(_share), PlainSerializer(_as_written), WithJsonSchema({"type": ["number", "string"]})
]


class Waiver(Section):
    """What a gate lets pass on purpose, on some archs or on all."""

    reason: Text
    archs: list[str] | None = None

    def holds_on(self, arch: str) -> bool:
        return self.archs is None or arch in self.archs


class Skip(Waiver):
    case: Text


class Floor(Section):
    row: Text
    device: Text
    peer: Text | None = None
    speedup: Positive | None = None
    tflops: Positive | None = None
    gb_per_second: Positive | None = None
    tokens_per_second: Positive | None = None

    @model_validator(mode="after")
    def _has_a_figure(self) -> "Floor":
        if not (self.speedup or self.tflops or self.gb_per_second or self.tokens_per_second):
            raise PydanticCustomError("floor", "a floor needs speedup, tflops, gb_per_second or tokens_per_second")
        return self


class Accepted(Waiver):
    row: Text
    ratio: Annotated[float, Field(gt=1, allow_inf_nan=False)]


def mode_among(*valid: Mode) -> BeforeValidator:
    def known(value: object) -> Mode:
        if value not in valid:
            raise wrong_name("mode", str(value), valid, key="")
        return Mode(str(value))

    return BeforeValidator(known)


class CaseStage(Section):
    """What a stage that runs cases may declare, in any kind of suite."""

    cases: Count | None = None
    routes: dict[str, Count] = {}
    full_routes: dict[str, Count] = {}
    skips: list[Skip] = []
    case_seconds: Positive = 120
    stage_seconds: Positive = 1800

    @property
    def counts(self) -> Counts:
        return Counts(cases=self.cases, routes=self.routes, full_routes=self.full_routes)


class TimedStage(CaseStage):
    threshold: Threshold = DEVICE_THRESHOLD
    mode: Annotated[Mode, mode_among(*Mode)] = Mode.FLUSHED
    budget_seconds: Positive = 600
    allow_inconclusive: bool = False
    rows: list[Text] = []
    accepted: list[Accepted] = []
    floors: list[Floor] = []
    optional_peers: list[Text] = []

    @property
    def protocol(self) -> tuple[int | None, int | None]:
        """The warm-ups and samples of each process, where they are fixed."""
        return None, None


class Tests(CaseStage):
    tests: Texts


class TimedTests(Tests, TimedStage):
    warm_ups: Count | None = None
    samples: Annotated[int, Field(gt=0)] | None = None

    @property
    def protocol(self) -> tuple[int | None, int | None]:
        return self.warm_ups, self.samples

    @model_validator(mode="after")
    def _cold_has_one_sample(self) -> "TimedTests":
        if self.mode is Mode.COLD and self.protocol != (None, None):
            raise PydanticCustomError("cold", "cold mode takes one sample a process, with no warm-up")
        return self
