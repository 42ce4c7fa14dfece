"""The keys of kernelgate.yml. docs/configuration.md describes each."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator
from pydantic_core import PydanticCustomError

from kernelgate.config.build import BuildCommand, Sources
from kernelgate.config.github import GitHub
from kernelgate.config.section import Count, Name, Positive, Section, Text, Texts, Value, wrong_name
from kernelgate.evidence.cell import Stage
from kernelgate.evidence.counts import Counts
from kernelgate.evidence.rows import DEVICE_THRESHOLD, HOST_THRESHOLD, Mode


class ArchEntry(Section):
    toolchain: str | None = None
    correctness_only: bool = False
    labels: list[Text] = []  # of its self-hosted runners. None: it has no runner
    image: Text | None = None  # that its runners and `--container` use


class Builder(Section):
    """Where CI builds a suite that a plain hosted runner cannot build."""

    labels: Texts | None = None
    image: Text | None = None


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


def _mode(*valid: Mode) -> BeforeValidator:
    def known(value: object) -> Mode:
        if value not in valid:
            raise wrong_name("mode", str(value), valid, key="")
        return Mode(str(value))

    return BeforeValidator(known)


class CaseStage(Section):
    """What a stage that runs cases may declare, in either kind of suite."""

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
    threshold: Positive = DEVICE_THRESHOLD
    mode: Annotated[Mode, _mode(*Mode)] = Mode.FLUSHED
    budget_seconds: Positive = 600
    allow_inconclusive: bool = False
    rows: list[Text] = []
    accepted: list[Accepted] = []
    floors: list[Floor] = []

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


class TestCommand(CaseStage):
    command: Text


class ArmEntry(Section):
    env: dict[str, Value | None] = {}


class ArmsCommand(CaseStage):
    commands: Annotated[dict[Text, Text], Field(min_length=1)]
    baseline: ArmEntry
    candidate: ArmEntry


class TimedCommand(ArmsCommand, TimedStage):
    threshold: Positive = HOST_THRESHOLD
    mode: Annotated[Mode, _mode(Mode.HOT, Mode.COLD)] = Mode.HOT  # we cannot flush another program's caches
    file: Text | None = None
    wall: bool = False


class _Suite(Section):
    path: Text
    archs: Texts
    inputs: list[Text] = []
    builder: Builder | None = None
    shards: Annotated[int, Field(ge=1, le=64)] = 1
    per_arch: dict[Text, dict[str, Any]] = {}
    variants: dict[Name, dict[str, Any]] = {}
    correctness: CaseStage | None = None
    equivalence: CaseStage | None = None
    throughput: TimedStage | None = None

    def declared(self, stage: Stage) -> CaseStage | None:
        stages = {
            Stage.CORRECTNESS: self.correctness,
            Stage.EQUIVALENCE: self.equivalence,
            Stage.THROUGHPUT: self.throughput,
        }
        return stages.get(stage)

    @property
    def stages(self) -> list[Stage]:
        return [stage for stage in Stage if stage is Stage.BUILD or self.declared(stage)]


class CompiledEntry(_Suite):
    kind: Literal["compiled"] = "compiled"
    build: Sources
    routes: dict[Name, Texts] = {}
    correctness: Tests | None = None
    equivalence: Tests | None = None
    throughput: TimedTests | None = None


class WrappedEntry(_Suite):
    kind: Literal["wrapped"]
    inputs: list[Text]  # no default: only the user knows which files the commands read
    build: BuildCommand
    correctness: TestCommand | None = None
    equivalence: ArmsCommand | None = None
    throughput: TimedCommand | None = None


KINDS = ("compiled", "wrapped")


def _kind(entry: Any) -> str:
    return str(entry.get("kind", "compiled") if isinstance(entry, dict) else getattr(entry, "kind", "compiled"))


def _known_kind(entry: object) -> object:
    if _kind(entry) not in KINDS:
        raise wrong_name("kind", _kind(entry), KINDS, key="kind")
    return entry


SuiteEntry = CompiledEntry | WrappedEntry
_TaggedEntry = Annotated[
    Annotated[CompiledEntry, Tag("<compiled>")] | Annotated[WrappedEntry, Tag("<wrapped>")],
    Discriminator(lambda entry: f"<{_kind(entry)}>"),
    BeforeValidator(_known_kind),
]


class Document(Section):
    archs: Annotated[dict[str, ArchEntry], Field(min_length=1)]
    suites: Annotated[dict[Name, _TaggedEntry], Field(min_length=1)]
    github: GitHub = Field(default_factory=GitHub)
