"""What the stages ask of a suite: binaries, cases and samples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from kernelgate.evidence.cases import Case
from kernelgate.evidence.cell import Level, Problem, Record, Shard, Stage
from kernelgate.evidence.launches import Launches
from kernelgate.evidence.manifest import Build, Gpu
from kernelgate.evidence.rows import Mode, Row, Turn

Progress = Callable[[str], None]
Side = Literal["baseline", "candidate"]
SIDES: tuple[Side, Side] = "baseline", "candidate"


class Timing(Record):
    """How each process samples. None: as many as it takes."""

    mode: Mode = Mode.FLUSHED
    warm_ups: int | None = None
    samples: int | None = None


class PeerTerms(Record):
    """What the verdicts against peers are held to."""

    threshold: float
    error_rate: float


class Job(Record):
    """One stage's cases, on the binaries of one build."""

    stage: Stage
    level: Level
    gpu: Gpu | None
    more_gpus: tuple[Gpu, ...] = ()  # where the suite asks for several
    build: Build
    build_folder: Path
    seed: int
    selection: str | None = None
    shard: Shard | None = None
    timing: Timing = Timing()

    @property
    def gpus(self) -> list[Gpu]:
        return [self.gpu, *self.more_gpus] if self.gpu else []


@dataclass
class Outcome:
    """What came of a job, before it is judged."""

    cases: list[Case] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)  # those that belong to no case
    not_measured: list[str] = field(default_factory=list)
    launches: list[Launches] = field(default_factory=list)
    proofs: list[str] = field(default_factory=list)  # what was asserted of them
    lacking: set[str] = field(default_factory=set)  # packages that peers need
    machine_fault: str | None = None
    log: str = ""


class Timer(Protocol):
    """A suite's throughput rows, one turn of one side at a time."""

    def take(self, side: Side) -> Mapping[str, Turn]:
        """Time every row in fresh processes. A case that goes red gives no more rows."""

    def against_peers(self, terms: PeerTerms) -> Sequence[Row]:
        """A row for each peer of each row."""

    @property
    def has_peers(self) -> bool: ...

    @property
    def outcome(self) -> Outcome: ...

    @property
    def failed_rows(self) -> set[str]: ...


class Suite(Protocol):
    @property
    def test_inputs(self) -> Sequence[Path]:
        """The files and folders that its cases depend on."""

    def build_inputs(self, without: Sequence[Path]) -> str:
        """A digest of all that the build is made from. `without` names the folders that hold evidence."""

    def check_buildable(self) -> None:
        """Raises MachineFault if this machine cannot build it."""

    def build(self, into: Path, progress: Progress, twin: Path | None = None) -> Build:
        """Raises GateError if the sources are at fault. `twin` holds the same fat binaries, built for another arch."""

    def level(self, gpu: Gpu | None) -> Level:
        """The best level that its cases reach with this GPU, or with none."""

    def run(self, job: Job, progress: Progress) -> Outcome: ...

    def timer(self, job: Job) -> Timer: ...
