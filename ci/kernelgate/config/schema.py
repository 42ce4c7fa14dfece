"""The top of kernelgate.yml: its archs, suites and `github` section, and its JSON Schema.

docs/configuration.md and docs/github.md describe each key.
"""

import re
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

from kernelgate.config.build import BuildCommand, JitSources, Sources
from kernelgate.config.section import Env, Name, Section, Text, Texts, wrong_name
from kernelgate.config.stages import (
    CaseStage,
    CommandStage,
    ComparedCommands,
    OwnPytest,
    TestCommand,
    Tests,
    TimedCommands,
    TimedTests,
)
from kernelgate.evidence.cell import Stage

GPU_EVENTS = ("push", "workflow_dispatch")  # only someone with write access can cause these

_HOSTED = re.compile(
    r"ubuntu-(latest|slim|\d\d\.04(-arm)?)"
    r"|windows-(latest|(20\d\d|11-arm)(-vs20\d\d)?)"
    r"|macos-(latest|\d\d(\.\d+)?)(-(intel|large|xlarge|xl))?",
    re.IGNORECASE,
)


def is_hosted(label: str) -> bool:
    """Whether `label` is one of GitHub's own. The owner names a larger runner, so it looks like any other."""
    return bool(_HOSTED.fullmatch(label))


def _refuse(text: str) -> PydanticCustomError:
    return PydanticCustomError("github", "{text}", {"text": text})


def _branch(name: str) -> str:
    if name.startswith("refs/") or not re.fullmatch(r"[^\s~^:]+", name):
        raise _refuse('expected the name of a branch, such as "main" or "ci/**"')
    return name


def _some_branch(names: list[str]) -> list[str]:
    if all(name.startswith("!") for name in names):
        raise _refuse("this list is empty or only excludes. Expected a branch that may use a GPU")
    return names


def _gpu_event(name: str) -> str:
    if name.startswith("pull_request") or name in ("issue_comment", "workflow_run"):
        raise _refuse(
            "a fork could then start jobs on your own runners. To test a fork's commit, review it and push it to one "
            'of "branches". Expected push or workflow_dispatch'
        )
    if name not in GPU_EVENTS:
        raise wrong_name("event", name, GPU_EVENTS, key="")
    return name


def _hosted_linux(label: str) -> str:
    if not (is_hosted(label) and label.startswith("ubuntu-")):
        raise _refuse("pull requests from forks run here, so expected one of GitHub's own labels, such as ubuntu-24.04")
    return label


def _source(place: str) -> str:
    if not re.fullmatch(r"(git\+\w+|https|file)://\S+|\.\.?(/.*)?|[^:@\s]+\.whl", place):
        raise _refuse('expected a git+https:// URL, the URL or path of a wheel, or a folder that starts with "."')
    return place


class GitHub(Section):
    # A push to one of these may use a GPU.
    branches: Annotated[list[Annotated[str, AfterValidator(_branch)]], AfterValidator(_some_branch)] = ["main"]
    gpu_events: Annotated[list[Annotated[str, AfterValidator(_gpu_event)]], Field(min_length=1)] = list(GPU_EVENTS)
    runner: Annotated[str, AfterValidator(_hosted_linux)] = "ubuntu-24.04"
    source: Annotated[str, AfterValidator(_source)] | None = None  # of kernelgate itself
    requirements: list[Text] = []
    submodules: bool = False
    tests: Text | None = None


class ArchEntry(Section):
    toolchain: str | None = None
    correctness_only: bool = False
    labels: list[Text] = []  # of its self-hosted runners. None: it has no runner
    image: Text | None = None  # that its runners and `--container` use


class BuildRunner(Section):
    """Where CI builds a suite that a plain hosted runner cannot build."""

    labels: Texts | None = None
    image: Text | None = None


def _harness(section: object) -> str:
    """A stage with "tests" is run by pytest, and one with a command by the shell. A misspelled key counts too."""
    if not isinstance(section, dict):
        return "<command>" if isinstance(section, CommandStage) else "<pytest>"
    has_command = "tests" not in section and get_close_matches("command", list(map(str, section)))
    return "<command>" if has_command else "<pytest>"


def _correctness_harness(section: object) -> str:
    is_own = isinstance(section, OwnPytest) or (isinstance(section, dict) and "pytest" in section)
    return "<own pytest>" if is_own else _harness(section)


_PYTEST, _COMMAND, _EITHER = Tag("<pytest>"), Tag("<command>"), Discriminator(_harness)
_Correctness = Annotated[
    Annotated[Tests, _PYTEST] | Annotated[TestCommand, _COMMAND] | Annotated[OwnPytest, Tag("<own pytest>")],
    Discriminator(_correctness_harness),
]
_Equivalence = Annotated[Annotated[Tests, _PYTEST] | Annotated[ComparedCommands, _COMMAND], _EITHER]
_Throughput = Annotated[Annotated[TimedTests, _PYTEST] | Annotated[TimedCommands, _COMMAND], _EITHER]


class _Suite(Section):
    """`kind` chooses the builder. Each stage's own keys choose its harness."""

    path: Text
    archs: Texts
    inputs: list[Text] = []
    test_folders: list[Text] = []
    routes: dict[Name, Texts] = {}
    env: Env = {}
    gpus: Annotated[int, Field(ge=1)] = 1
    builder: BuildRunner | None = None
    shards: Annotated[int, Field(ge=1, le=64)] = 1
    per_arch: dict[Text, dict[str, Any]] = {}
    variants: dict[Name, dict[str, Any]] = {}
    correctness: _Correctness | None = None
    equivalence: _Equivalence | None = None
    throughput: _Throughput | None = None

    @property
    def case_stages(self) -> dict[Stage, CaseStage]:
        """The declared stages that run cases."""
        return {stage: section for stage in Stage if stage is not Stage.BUILD and (section := getattr(self, stage))}

    @property
    def stages(self) -> list[Stage]:
        return [Stage.BUILD, *self.case_stages]


class CompiledEntry(_Suite):
    kind: Literal["compiled"] = "compiled"
    build: Sources


class JitEntry(_Suite):
    kind: Literal["jit"]
    build: JitSources


class WrappedEntry(_Suite):
    kind: Literal["wrapped"]
    inputs: list[Text]  # no default: only the user knows which ignored files the commands read
    build: BuildCommand
    simulate: bool = False  # with no GPU, its CUDA programs run on the simulator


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


class ConfigFile(Section):
    strict: bool = False  # a doubt is red unless it is accepted
    archs: Annotated[dict[str, ArchEntry], Field(min_length=1)]
    suites: Annotated[dict[Name, _TaggedEntry], Field(min_length=1)]
    github: GitHub = Field(default_factory=GitHub)


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        """A section with no required key may be left empty, as in `gfx1201:`."""
        plain = super().model_schema(schema)
        return plain if "required" in plain else plain | {"type": ["object", "null"]}

    def generate(self, schema: CoreSchema, mode: Any = "validation") -> JsonSchemaValue:
        return {"$schema": self.schema_dialect, **super().generate(schema, mode), "title": "kernelgate.yml"}


def json_schema() -> JsonSchemaValue:
    return ConfigFile.model_json_schema(schema_generator=_Generator)
