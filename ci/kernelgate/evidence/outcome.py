"""What was observed while a task ran. The gates add their findings to it, and the store turns it into evidence."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate.errors import MACHINE_FAULT, GateError, MachineFault
from kernelgate.evidence.cases import Case, Launches
from kernelgate.evidence.cell import Level, Problem, Simulator, Status
from kernelgate.evidence.doubts import Doubt
from kernelgate.evidence.manifest import (
    Against,
    Binary,
    Build,
    ByCompiler,
    Compiler,
    Counts,
    Evidence,
    Gpu,
    Outputs,
    Reused,
    SizeBase,
)
from kernelgate.evidence.rows import Row

Finding = Problem | Doubt | str  # a text names something that was not measured
Findings = Iterator[Finding]


@dataclass(frozen=True)
class Expectations:
    """What the build's gates need from files: the declared kernels, the lock file and the generated sources."""

    kernels: Sequence[str] | None = None  # None: the suite declares none
    locked: ByCompiler | None = None  # this build's entry. None: there is no readable lock file
    committed: Mapping[str, bytes] = field(default_factory=dict)
    regenerated: Mapping[str, bytes] | None = None  # None: no generator ran


@dataclass
class Outcome:
    level: Level = Level.BUILT
    has_run: bool = True
    problems: list[Problem] = field(default_factory=list)  # those that belong to no case
    doubts: list[Doubt] = field(default_factory=list)
    not_measured: list[str] = field(default_factory=list)
    log: str = ""
    build: Build | None = None
    # Its inputs, as observed.
    read: set[Path] = field(default_factory=set)
    listed: set[Path] = field(default_factory=set)  # folders
    # Of a build.
    expectations: Expectations | None = None
    size_base: SizeBase | None = None
    reused: Evidence | None = None  # the earlier build whose binaries it kept
    # Of a stage that runs cases.
    gpu: Gpu | None = None
    simulator: Simulator | None = None
    cases: list[Case] = field(default_factory=list)
    is_cut_short: bool = False  # by a problem, or by --fail-fast
    lacks_full_size: bool = False  # cases that need a GPU were left out
    compiled: dict[Binary, bytes] = field(default_factory=dict)  # by Triton, as the cases ran
    outputs: dict[str, Outputs] = field(default_factory=dict)  # of the candidate, by case
    counts: Counts | None = None
    rows: list[Row] = field(default_factory=list)
    launches: list[Launches] = field(default_factory=list)
    proofs: list[str] = field(default_factory=list)  # what was asserted about the launches
    against: Against | None = None
    # With --reuse.
    reused_names: set[str] = field(default_factory=set)  # by which the harness selects those cases
    reused_cases: dict[str, Reused] = field(default_factory=dict)
    has_reused_work: bool = False  # a reused case has launched a kernel, or may have
    rerun_causes: dict[str, int] = field(default_factory=dict)
    traced: set[str] | None = None  # all the kernels that its commands launched, where a trace has seen them
    unproven_work: list[str] = field(default_factory=list)  # those of `not_measured` that a reused case keeps

    def add(self, findings: Iterable[Finding]) -> None:
        for finding in list(findings):  # all first, since a gate may look at the outcome
            if isinstance(finding, Problem):
                self.problems.append(finding)
            elif isinstance(finding, Doubt):
                self.doubts.append(finding)
            else:
                self.not_measured.append(finding)

    @contextmanager
    def catching(self) -> Iterator[None]:
        """An error in the block becomes a problem."""
        try:
            yield
        except (GateError, MachineFault) as error:
            self.problems.append(Problem.of(error))

    @property
    def compiled_build(self) -> Build | None:
        if not (self.compiled and self.build):
            return None
        version = next(package for package in self.build.packages if "triton" in package.lower()).partition("==")[2]
        binaries = tuple(sorted(self.compiled, key=lambda binary: binary.file))
        return Build(compiler=Compiler(name="triton", version=version), binaries=binaries)

    @property
    def has_red_case(self) -> bool:
        return any(case.is_red for case in self.cases)

    @property
    def status(self) -> Status:
        if self.has_red_case or any(problem.code != MACHINE_FAULT for problem in self.problems):
            return Status.FAILED
        return Status.MACHINE_FAULT if self.problems else Status.PASSED if self.has_run else Status.NOT_RUN
