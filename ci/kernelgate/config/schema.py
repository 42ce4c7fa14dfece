"""The keys of kernelgate.yml. docs/configuration.md describes each."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from kernelgate.config.build import BuildCommand, JitSources, Sources
from kernelgate.config.commands import ComparedCommands, TestCommand, TimedCommands
from kernelgate.config.github import GitHub
from kernelgate.config.section import Name, Section, Text, Texts, Value, wrong_name
from kernelgate.config.stages import CaseStage, Tests, TimedStage, TimedTests
from kernelgate.evidence.cell import Stage


class ArchEntry(Section):
    toolchain: str | None = None
    correctness_only: bool = False
    labels: list[Text] = []  # of its self-hosted runners. None: it has no runner
    image: Text | None = None  # that its runners and `--container` use


class Builder(Section):
    """Where CI builds a suite that a plain hosted runner cannot build."""

    labels: Texts | None = None
    image: Text | None = None


class _Suite(Section):
    path: Text
    archs: Texts
    inputs: list[Text] = []
    test_folders: list[Text] = []
    routes: dict[Name, Texts] = {}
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


class PytestEntry(_Suite):
    correctness: Tests | None = None
    equivalence: Tests | None = None
    throughput: TimedTests | None = None


class CompiledEntry(PytestEntry):
    kind: Literal["compiled"] = "compiled"
    build: Sources


class JitEntry(PytestEntry):
    kind: Literal["jit"]
    build: JitSources


class WrappedEntry(_Suite):
    kind: Literal["wrapped"]
    inputs: list[Text]  # no default: only the user knows which files the commands read
    env: dict[str, Value | None] = {}
    gpus: Annotated[int, Field(ge=1)] = 1
    build: BuildCommand
    correctness: TestCommand | None = None
    equivalence: ComparedCommands | None = None
    throughput: TimedCommands | None = None


KINDS = ("compiled", "jit", "wrapped")


def _kind(entry: Any) -> str:
    return str(entry.get("kind", "compiled") if isinstance(entry, dict) else getattr(entry, "kind", "compiled"))


def _known_kind(entry: object) -> object:
    if _kind(entry) not in KINDS:
        raise wrong_name("kind", _kind(entry), KINDS, key="kind")
    return entry


SuiteEntry = CompiledEntry | JitEntry | WrappedEntry
_TaggedEntry = Annotated[
    Annotated[CompiledEntry, Tag("<compiled>")]
    | Annotated[JitEntry, Tag("<jit>")]
    | Annotated[WrappedEntry, Tag("<wrapped>")],
    Discriminator(lambda entry: f"<{_kind(entry)}>"),
    BeforeValidator(_known_kind),
]


class Document(Section):
    archs: Annotated[dict[str, ArchEntry], Field(min_length=1)]
    suites: Annotated[dict[Name, _TaggedEntry], Field(min_length=1)]
    github: GitHub = Field(default_factory=GitHub)
