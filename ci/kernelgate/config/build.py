"""The `build` section of a suite: what is built, and what its binaries must hold."""

from typing import Annotated

from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError

from kernelgate.config.section import Count, Name, Positive, Section, Text, Texts, Value


class Slack(Section):
    """How far a kernel may grow past its entry in the lock file."""

    registers: Count = 8
    shared_bytes: Count = 0
    stack_bytes: Count = 0
    spill_bytes: Count = 0
    code_share: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.1


class Size(Section):
    bytes: Annotated[int, Field(gt=0)] | None = None
    ratio: Positive | None = None
    base: Name | None = None  # a variant. None: the commit of --against

    @model_validator(mode="after")
    def _says_something(self) -> "Size":
        if not (self.bytes or self.ratio or self.base):
            raise PydanticCustomError("size", "a size needs bytes, ratio or base")
        return self


class Generated(Section):
    command: Text
    sources: Texts
    files: Texts


class BuildStage(Section):
    """What any kind of suite may declare about its binaries."""

    sources: Texts
    kernels: list[Text] | None = None
    kernels_file: Text | None = None
    within: Texts = ["*"]
    forbidden: list[Text] = []
    counts: dict[Text, Count] = {}
    must_launch: list[Text] = []
    lock: Text | None = None
    slack: Slack = Field(default_factory=Slack)
    size: Size | None = None
    generated: Generated | None = None
    stage_seconds: Positive = 1800


class Sources(BuildStage):
    include: list[Text] = []
    defines: dict[str, Value] = {}
    flags: dict[str, list[Text]] = {}


class JitSources(BuildStage):
    """Kernels that are compiled as they run have no binary. The packages that compile them stand for it."""

    packages: Texts


class BuildCommand(BuildStage):
    command: Text | None = None
    binaries: list[Text] = []
    packages: list[Text] = []
    fat: bool = False

    @model_validator(mode="after")
    def _makes_binaries(self) -> "BuildCommand":
        if bool(self.command) != bool(self.binaries):
            raise PydanticCustomError("binaries", '"command" and "binaries" need each other')
        return self
