"""The sections of the three stages that run cases. docs/configuration.md and docs/wrapping.md describe each key."""

import re
import shlex
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator
from pydantic_core import PydanticCustomError

from kernelgate.config.section import (
    Count,
    Env,
    Name,
    Positive,
    Section,
    Text,
    Texts,
    Value,
    wrong_name,
)
from kernelgate.config.waivers import Accepted, AcceptedDoubt, CaseWaiver, Skip
from kernelgate.evidence.cell import SIDES, Arm, Side
from kernelgate.evidence.manifest import Counts
from kernelgate.evidence.rows import DEVICE_THRESHOLD, HOST_THRESHOLD, PEER_SECONDS, Mode, Timing, read_threshold
from kernelgate.evidence.units import read_unit


def _share(given: object) -> float:
    try:
        return read_threshold(given)
    except ValueError as error:
        raise PydanticCustomError("threshold", "{text}", {"text": str(error)}) from None


Threshold = Annotated[float, BeforeValidator(_share), WithJsonSchema({"type": ["number", "string"]})]


def _as_list(given: object) -> object:
    return [given] if isinstance(given, str) else given


def _by_row(given: object) -> object:
    return given if isinstance(given, dict) else {"*": given}


Precision = Annotated[
    dict[Text, Threshold], BeforeValidator(_by_row, json_schema_input_type=dict[Text, Threshold] | Threshold)
]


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


def mode_among(*valid: Mode) -> BeforeValidator:
    def known(value: object) -> Mode:
        if value not in valid:
            raise wrong_name("mode", str(value), valid, key="")
        return Mode(str(value))

    return BeforeValidator(known)


class CaseStage(Section):
    """What any stage that runs cases may declare. Each harness's section adds the keys that say how to run them."""

    is_in_process: ClassVar[bool] = False  # whether its cases run in our own process, which sees all that they read
    cases: Count | None = None
    routes: dict[str, Count] = {}
    full_routes: dict[str, Count] = {}
    passed: Count | None = None
    skips: list[Skip] = []
    known_failures: list[CaseWaiver] = []
    retired: list[CaseWaiver] = []
    accepted_doubts: list[AcceptedDoubt] = []
    forbid_output: list[Text] = []
    retries: Annotated[int, Field(ge=0, le=10)] = 0
    sanitize: list[Literal["memcheck", "racecheck", "initcheck", "synccheck"]] = []
    case_seconds: Positive = 120
    stage_seconds: Positive = 1800

    @property
    def counts(self) -> Counts:
        return Counts(cases=self.cases, passed=self.passed, routes=self.routes, full_routes=self.full_routes)

    @property
    def test_paths(self) -> list[str]:
        """The files that hold its cases, as paths and patterns."""
        return []

    @property
    def named_paths(self) -> list[str]:
        """All the paths and patterns that it names."""
        return self.test_paths

    @property
    def written_paths(self) -> list[str]:
        """The result files that it writes in the suite's folder."""
        return []

    @property
    def is_traced(self) -> bool:
        return False

    @property
    def can_select_cases(self) -> bool:
        """Whether any of its cases can run without the others."""
        return self.is_in_process

    @property
    def needs_base(self) -> bool:
        """Whether only the commit of --against can be its baseline."""
        return False


class TimedStage(CaseStage):
    threshold: Threshold = DEVICE_THRESHOLD
    mode: Annotated[Mode, mode_among(*Mode)] = Mode.FLUSHED
    precision: Precision = {}
    budget_seconds: Positive = 600
    peer_seconds: Positive = PEER_SECONDS
    allow_inconclusive: bool = False
    rows: list[Text] = []
    accepted: list[Accepted] = []
    floors: list[Floor] = []
    optional_peers: list[Text] = []

    @property
    def timing(self) -> Timing:
        return Timing(mode=self.mode)


class Tests(CaseStage):
    is_in_process = True
    tests: Texts

    @property
    def test_paths(self) -> list[str]:
        return self.tests


class TimedTests(Tests, TimedStage):
    warm_ups: Count | None = None
    samples: Annotated[int, Field(gt=0)] | None = None

    @property
    def timing(self) -> Timing:
        return Timing(mode=self.mode, warm_ups=self.warm_ups, samples=self.samples)

    @model_validator(mode="after")
    def _cold_has_one_sample(self) -> "TimedTests":
        if self.mode is Mode.COLD and (self.warm_ups, self.samples) != (None, None):
            raise PydanticCustomError("cold", "cold mode takes one sample a process, with no warm-up")
        return self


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
    case: Text | None = None  # in each case that matches. None: in all cases together
    ranks: Annotated[int, Field(ge=1)] | None = None  # on each of this many ranks. None: on all together
    labels: dict[str, Value] = {}

    @model_validator(mode="after")
    def _names_one_thing(self) -> "Expected":
        if (self.route is None) == (self.kernel is None):
            raise PydanticCustomError("launches", 'name either a "route" or a "kernel"')
        return self


class ArmSection(Section):
    env: Env = {}
    service: Service | None = None
    route: Name | None = None
    launches: list[Expected] = []

    def named(self, name: str) -> Arm:
        return Arm(name, self.route, self.env)


def paths_in(*commands: str) -> list[str]:
    """The words of shell commands that may be relative paths."""
    return re.findall(r"(?<![\w/$])[\w.][\w./*-]*", " ".join(commands))


class InterpreterLimits(Section):
    """With no GPU, a case of Triton kernels that goes past one of these is not measured."""

    elements: Annotated[int, Field(gt=0)] = 1 << 22  # of one tensor
    steps: Annotated[int, Field(gt=0)] = 100_000  # statements that its kernels execute


def _words(given: object) -> object:
    try:
        return shlex.split(given) if isinstance(given, str) else [] if given is None else given
    except ValueError as error:
        raise PydanticCustomError("words", "{text}", {"text": str(error).lower()}) from None


class OwnPytest(CaseStage):
    """The project's own pytest run."""

    is_in_process = True
    pytest: Annotated[list[Value], BeforeValidator(_words, json_schema_input_type=list[Value] | str | None)]
    env: Env = {}
    route: Name | None = None
    launches: list[Expected] = []
    interpreter: InterpreterLimits = Field(default_factory=InterpreterLimits)

    @property
    def named_paths(self) -> list[str]:
        return paths_in(*(word.partition("::")[0] for word in self.pytest if not word.startswith("-")))

    @property
    def counts(self) -> Counts:
        """Its cases are counted by route only where that is asked for."""
        return Counts(cases=self.cases, passed=self.passed, routes=self.routes or None, full_routes=None)


class CommandStage(CaseStage):
    trace: bool = False

    @property
    def command_texts(self) -> list[str]:
        return []

    @property
    def named_paths(self) -> list[str]:
        return paths_in(*self.command_texts)

    @property
    def counts(self) -> Counts:
        """Another program's cases are counted by route only where that is asked for."""
        return Counts(cases=self.cases, passed=self.passed, routes=self.routes or None, full_routes=None)

    @property
    def is_traced(self) -> bool:
        return self.trace


class TestCommand(CommandStage, ArmSection):
    command: Text
    each: Annotated[Texts | None, BeforeValidator(_as_list, json_schema_input_type=Text | Texts | None)] = None
    results: list[Text] = []

    @property
    def case_patterns(self) -> list[str]:
        """The entries of `each`. One with no * is a case's name, and need not be a file."""
        return self.each or []

    @property
    def test_paths(self) -> list[str]:
        return [pattern for pattern in self.case_patterns if "*" in pattern]

    @property
    def named_paths(self) -> list[str]:
        return [*paths_in(self.command), *self.case_patterns]

    @property
    def command_texts(self) -> list[str]:
        return [self.command]

    @property
    def written_paths(self) -> list[str]:
        return self.results

    @property
    def can_select_cases(self) -> bool:
        """A service carries its state from case to case."""
        return bool(self.each and not self.service)


class ArmsCommands(CommandStage):
    commands: Annotated[dict[Text, Text], Field(min_length=1)]
    baseline: ArmSection | None = None
    candidate: ArmSection = Field(default_factory=ArmSection)
    fields: dict[Text, bool | int | float | str] = {}

    @property
    def arms(self) -> dict[Side, ArmSection]:
        return {side: arm for side in SIDES if (arm := getattr(self, side)) is not None}

    @property
    def needs_base(self) -> bool:
        return self.baseline is None

    @model_validator(mode="before")
    @classmethod
    def _an_empty_arm_is_an_arm(cls, given: Any) -> Any:
        """YAML reads `baseline:` as null."""
        return given | {"baseline": {}} if isinstance(given, dict) and given.get("baseline", {}) is None else given

    @property
    def command_texts(self) -> list[str]:
        return list(self.commands.values())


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


def _unit(given: object) -> str:
    try:
        return read_unit(str(given)).text
    except ValueError as error:
        raise PydanticCustomError("unit", "{text}", {"text": str(error)}) from None


class TableHint(Section):
    """Settles what a benchmark's table leaves open. docs/tables.md describes it."""

    keys: list[Value] = []  # the columns that name a row
    values: dict[Value, Annotated[str, BeforeValidator(_unit)]] = {}  # the columns to compare, with their units


class TimedCommands(ArmsCommands, TimedStage):
    threshold: Threshold = HOST_THRESHOLD
    mode: Annotated[Mode, mode_among(Mode.HOT, Mode.COLD)] = Mode.HOT  # we cannot flush another program's caches
    file: Text | None = None
    wall: bool = False
    table: TableHint = Field(default_factory=TableHint)

    @property
    def written_paths(self) -> list[str]:
        return [self.file] if self.file else []
