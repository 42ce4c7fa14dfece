"""The `build` section of a suite. docs/inventory.md and docs/wrapping.md describe each key."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError

from kernelgate.config.section import (
    Count,
    Name,
    Positive,
    Section,
    Text,
    Texts,
    Value,
)
from kernelgate.config.waivers import AcceptedDoubt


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
    """A build's sources and gates. Each builder's section adds the keys that say how to build."""

    is_ours: ClassVar[bool] = False  # whether our toolchains build it, also for the simulator and a stand-in GPU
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
    accepted_doubts: list[AcceptedDoubt] = []
    stage_seconds: Positive = 1800

    @property
    def recipe(self) -> dict[str, Any]:
        """The keys that decide what is built. A change to any other key needs no new build."""
        return self.model_dump(exclude=BuildStage.model_fields.keys() - {"sources"})

    @property
    def hidden_reader(self) -> str | None:
        """The command that builds, if there is one. We cannot see which files it reads."""
        return None

    @property
    def is_fat(self) -> bool:
        return False

    @property
    def is_tritons(self) -> bool:
        """Whether nothing is built ahead, and Triton compiles the kernels as they run."""
        return not self.hidden_reader and any("triton" in name.lower() for name in getattr(self, "packages", ()))


class Sources(BuildStage):
    is_ours = True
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
    incremental: bool = False

    @property
    def hidden_reader(self) -> str | None:
        return self.command

    @property
    def is_fat(self) -> bool:
        return self.fat and bool(self.command)

    @model_validator(mode="after")
    def _makes_binaries(self) -> "BuildCommand":
        if bool(self.command) != bool(self.binaries):
            raise PydanticCustomError("binaries", '"command" and "binaries" need each other')
        return self
