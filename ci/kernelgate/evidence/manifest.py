"""The stored records: manifest.json, which says what a stage's evidence rests on, and plan.json."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Literal, cast

from pydantic import AwareDatetime, ConfigDict, Field, NonNegativeInt, model_validator

from kernelgate.evidence.cases import Case, Launches, Property, Result
from kernelgate.evidence.cell import Cell, Level, Problem, Record, Simulator, Stage, Status
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.rows import Row
from kernelgate.files import digest


class Kernel(Record):
    name: str  # as in the source, with template arguments
    symbol: str
    shared_bytes: int  # static
    max_threads: int
    parameter_bytes: tuple[int, ...]
    arch: str = ""  # with its features, as in gfx90a:xnack-
    # None: the binary does not record it.
    registers: int | None = None
    stack_bytes: int | None = None
    spill_bytes: int | None = None
    code_bytes: int = 0
    code_sha256: str = ""

    @property
    def title(self) -> str:
        """Triton's specializations of a function share its name. Their symbols say how they differ."""
        return self.symbol if self.symbol.startswith(f"{self.name}(") else self.name


class Resources(Record):
    """A kernel's entry in a lock file. None: the binary does not record that figure."""

    model_config = ConfigDict(extra="forbid", strict=True)

    registers: NonNegativeInt | None = None
    shared_bytes: NonNegativeInt
    stack_bytes: NonNegativeInt | None = None
    spill_bytes: NonNegativeInt | None = None
    code_bytes: NonNegativeInt


ByKernel = dict[str, Resources]


ByCompiler = dict[str, ByKernel]


class Role(StrEnum):
    MACHINE_CODE = "machine-code"
    PTX = "ptx"
    SIMULATOR = "simulator"
    PROGRAM = "program"
    TRACER = "tracer"


TRACER = "tracer.so"  # the binary with that role


class Binary(Record):
    file: Annotated[str, Field(pattern=r"^[^/]")]  # relative to the build's folder
    role: Role
    sha256: str
    size_bytes: int
    kernels: tuple[Kernel, ...] = ()


class Compiler(Record):
    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Build(Record):
    compiler: Compiler | None  # None: the suite's own command chose it, and its binaries do not tell
    binaries: tuple[Binary, ...]
    packages: tuple[str, ...] = ()  # as NAME==VERSION: those that compile its kernels as they run
    functions: tuple[str, ...] = ()  # the kernels in its sources that Triton compiles as they run
    no_simulator: Problem | None = None  # why it has no binaries for the simulator

    @property
    def shipped(self) -> list[Binary]:
        """Excludes PTX, simulator and tracer files."""
        return [binary for binary in self.binaries if binary.role in (Role.MACHINE_CODE, Role.PROGRAM)]

    @property
    def kernels(self) -> list[Kernel]:
        """Includes duplicates."""
        return [kernel for binary in self.shipped for kernel in binary.kernels]

    @property
    def kernel_names(self) -> list[str]:
        return list(dict.fromkeys([*(kernel.name for kernel in self.kernels), *self.functions]))

    @property
    def is_loadable(self) -> bool:
        """Whether `device.launch` can load its kernels. A program or a package loads its own."""
        return any(binary.role is Role.MACHINE_CODE for binary in self.binaries)

    def without_kernels(self) -> "Build":
        return self.model_copy(update={"binaries": tuple(b.model_copy(update={"kernels": ()}) for b in self.binaries)})

    @property
    def size_bytes(self) -> int:
        return sum(binary.size_bytes for binary in self.shipped)


class SizeBase(Record):
    name: str  # of a variant or a git ref
    size_bytes: int


class Coverage(Record):
    """The kernels that one stage launched. The collector adds up the stages to find kernels that none launched."""

    launched: tuple[str, ...]
    stages: tuple[Stage, ...]  # the stages to add up
    must_launch: tuple[str, ...] = ()


class Gpu(Record):
    arch: str
    name: str
    driver: str
    index: int
    identity: str  # the same in every process and container that sees this card


class Origin(Record):
    commit: str | None = None
    dirty: bool | None = None
    run: str
    attempt: int = 1


class KernelChange(Record):
    """None on one side: the kernel was added or removed."""

    before: Kernel | None
    after: Kernel | None

    @property
    def kernel(self) -> Kernel:
        return cast(Kernel, self.after or self.before)

    @property
    def verb(self) -> str:
        return "removed" if not self.after else "changed" if self.before else "added"


class CaseChange(Record):
    """Each side is a `Result`, or None where there is no such case."""

    case: str
    before: str | None
    after: str | None
    has_other_output: bool = False

    @property
    def verb(self) -> str:
        if self.has_other_output:
            return "other output"
        return (
            "removed" if not self.after else f"{self.before} → {self.after}" if self.before else f"added, {self.after}"
        )


class Against(Record):
    """A stage's comparison with the base commit."""

    ref: str
    commit: str
    build: Build | None  # the commit's, without its kernels. None: the commit has no such stage
    has_todays_configuration: bool = False  # because the commit has none for this stage
    unchanged_cases: int = 0  # whose outputs agree with the commit's
    unchanged_kernels: int = 0
    kernels: tuple[KernelChange, ...] = ()
    cases: tuple[CaseChange, ...] = ()


class Counts(Record):
    """How many cases a stage must have, in all and on each route. None: any number."""

    cases: int | None
    routes: dict[str, int] | None
    full_routes: dict[str, int] | None
    passed: int | None = None  # at least
    test_files: tuple[str, ...] = ()  # each must have a case

    def without(self, routes: Sequence[str]) -> "Counts":
        kept = self.routes and {route: number for route, number in self.routes.items() if route not in routes}
        return self.model_copy(update={"routes": kept})


class Snapshot:
    """A project's files at one moment: the digest of each, by its path from kernelgate.yml."""

    def __init__(self, digests: Mapping[str, str]) -> None:
        self._digests = digests

    def digest(self, name: str) -> str | None:
        return self._digests.get(name)

    def like(self, pattern: str) -> list[str]:
        """The files that match `**/NAME` or `FOLDER/*`."""
        return self._by_pattern.get(pattern, [])

    @cached_property
    def _by_pattern(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in self._digests:
            folder, _, base_name = name.rpartition("/")
            index[f"**/{base_name}"].append(name)
            index[f"{folder or '.'}/*"].append(name)
        return index


class Reads(Record):
    """The project's files that a stage was seen to read, each with its digest."""

    tracked: dict[str, str] = Field(default_factory=dict)
    untracked: dict[str, str] = Field(default_factory=dict)  # another checkout need not have these
    # A new file can matter too: a header may hide another of its name, and a test may list a folder.
    listings: dict[str, list[str]] = Field(default_factory=dict)

    def first_change(self, now: Snapshot) -> str | None:
        """A file that has changed, gone or appeared since."""
        changed = [name for name, recorded in self.tracked.items() if now.digest(name) != recorded]
        changed += [name for name, recorded in self.untracked.items() if now.digest(name) not in (None, recorded)]
        for pattern, recorded in self.listings.items():
            changed += sorted(set(now.like(pattern)).difference(recorded))
        return next(iter(changed), None)

    def __or__(self, other: "Reads") -> "Reads":
        return Reads(**{key: value | getattr(other, key) for key, value in self})


def evidence_digest(inputs: str, build: Build | None, selection: str | None) -> str:
    built = [*((binary.file, binary.sha256) for binary in build.binaries), *build.packages] if build else []
    return digest(inputs, built, selection)


WHOLE_STAGE = ""  # in place of a case's name, where the cases cannot be selected


class Reused(Record):
    """A case whose pass comes from an earlier run."""

    kernels: tuple[str, ...] | None  # that it depended on. None: all
    key: str  # as the earlier run computed it


class ReuseKeys:
    """The part of a pass's dependencies that the collector can check. It checks the files through `Reads`."""

    def __init__(self, cell: Cell, gpu: Gpu | None, build: Build) -> None:
        self._code = defaultdict[str, list[str]](list)
        for kernel in build.kernels:
            self._code[kernel.name].append(kernel.code_sha256)
        self._all_code = digest(self._code)
        self._stage = digest(cell.place, cell.level, gpu and (gpu.name, gpu.driver), build.packages)

    def of(self, case: str, kernels: Sequence[str] | None) -> str:
        code = self._all_code if kernels is None else {name: self._code.get(name) for name in kernels}
        return digest(self._stage, case, code)


class Manifest(Record):
    format: Literal[1] = 1
    kernelgate: str
    cell: Cell
    status: Status
    required: Level
    problems: tuple[Problem, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    not_measured: tuple[str, ...] = ()
    inputs: str  # digest of the configuration, and of the files that it names
    recipe: str | None = None  # of a build: the same, without its gates
    reads: Reads = Reads()
    selection: str | None = None  # the filter, when only some cases ran
    digest: str  # of inputs, binaries and selection
    origin: Origin
    finished: AwareDatetime
    seconds: float
    device: Gpu | None = None
    simulator: Simulator | None = None
    build: Build | None = None
    compiled: Build | None = None  # what Triton compiled for its cases. The files are in this stage's folder
    within: tuple[str, ...] = ("*",)  # the kernels of the build that the suite answers for
    size_base: SizeBase | None = None
    against: Against | None = None
    counts: Counts | None = None  # what its shards must have between them
    coverage: Coverage | None = None
    launches: tuple[Launches, ...] = ()  # of a wrapped program
    proofs: tuple[str, ...] = ()  # what was asserted of them
    reused: dict[str, Reused] = Field(default_factory=dict)  # by the case's full name
    rerun: dict[str, int] = Field(default_factory=dict)  # with --reuse: why cases ran again, and how many
    seed: int
    reproduce: str
    files: dict[str, str] = Field(default_factory=dict)  # the SHA-256 of each result file beside it

    @model_validator(mode="after")
    def _red_has_a_cause(self) -> "Manifest":
        if self.status in (Status.FAILED, Status.MACHINE_FAULT) and not self.problems:
            raise ValueError(f"its status is {self.status}, but it names no problem")
        return self

    @property
    def has_result(self) -> bool:
        """Whether the stage ran to its end. If it did not, its level means nothing."""
        has_ended = self.status in (Status.PASSED, Status.FAILED)
        return has_ended and (self.cell.stage is Stage.BUILD or self.cell.level is not Level.BUILT)


Outputs = Mapping[str, bytes]  # of one command, by name: each file, or standard output


@dataclass(frozen=True)
class Evidence:
    """All that one stage of one suite left behind."""

    manifest: Manifest
    cases: Sequence[Case] = ()
    rows: Sequence[Row] = ()
    # What only the collector knows.
    contributed: bool = False
    flaky: bool = False
    # What only the run that made it knows, and only for the base commit.
    outputs: Mapping[str, Outputs] = field(default_factory=dict)

    @property
    def title(self) -> str:
        cell = self.manifest.cell
        return f"{cell}{f', shard {cell.shard}' if cell.shard else ''}{' (contributed)' if self.contributed else ''}"

    @property
    def problems(self) -> list[Problem]:
        """The manifest's problems, each led by the cell's name."""
        return [own.led_by(f"{self.title}: ") for own in self.manifest.problems]

    @property
    def doubts(self) -> list[Doubt]:
        attempt = f"it failed, and passed in attempt {self.manifest.origin.attempt}."
        return [*self.manifest.doubts, *[Doubt(code=Kind.FLAKY, message=attempt)] * self.flaky]

    @property
    def prefix(self) -> str:
        """The start of its benchmarks' names."""
        return f"{'contributed/' if self.contributed else ''}{self.manifest.cell.arch}/{self.manifest.cell.subject}"

    @property
    def reused_from(self) -> Counter[str]:
        """How many of its passes come from each commit."""
        passed = (case for case in self.cases if case.result is Result.PASSED) if self.manifest.reused else ()
        return Counter(commit for case in passed for commit in case.values(Property.REUSED))

    @property
    def device(self) -> str:
        return self.manifest.device.name if self.manifest.device else ""


class Planned(Record):
    cell: Cell  # its level is the least that will do
    inputs: str  # the digest that current evidence has


class Plan(Record):
    format: Literal[1] = 1
    run: str | None = None  # where it is set, only this CI run's evidence counts
    cells: Annotated[tuple[Planned, ...], Field(min_length=1)]
    not_measured: tuple[str, ...] = ()
    files: dict[str, str] = Field(default_factory=dict)  # a snapshot, to check what each stage read
