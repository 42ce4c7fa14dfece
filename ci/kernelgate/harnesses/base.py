"""What every harness is given, and what it must do."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pydantic import Field

from kernelgate.config.stages import Floor, InterpreterLimits
from kernelgate.evidence.cell import DEFAULT_VARIANT, Level, Record, Shard, Side, Simulator
from kernelgate.evidence.manifest import Binary, Build, Gpu
from kernelgate.evidence.outcome import Outcome
from kernelgate.evidence.passes import Shown
from kernelgate.evidence.rows import Row, Timing, Turn
from kernelgate.gates.routes import beyond_triton
from kernelgate.harnesses.sanitizer import Sanitizer
from kernelgate.harnesses.simulated import Inbox
from kernelgate.processes import Progress


class Job(Record):
    """One stage's cases, on the binaries of one build."""

    arch: str
    variant: str = DEFAULT_VARIANT
    level: Level
    simulator: Simulator | None = None
    triton: InterpreterLimits | None = None  # set where the launches of a Triton suite are to be noted
    gpus: tuple[Gpu, ...] = ()
    build: Build
    build_folder: Path
    routes: dict[str, list[str]]
    sources: tuple[Path, ...] = ()  # of the kernels
    env: dict[str, str | None] = Field(default_factory=dict)  # for every process
    seed: int
    selection: str | None = None
    shard: Shard | None = None
    timing: Timing = Timing()
    fails_fast: bool = False
    notes_kernels: bool = False  # of each case, for --reuse
    reused: frozenset[str] = frozenset()  # the cases to leave out
    witness: dict[str, str] = Field(default_factory=dict)  # variables for untimed processes, to see them use the GPU
    sanitizer: Sanitizer | None = None
    plugins: tuple[str, ...] = ()  # further modules for pytest to load
    inbox: Inbox | None = None  # of the simulator, where that runs the suite's own programs
    tops: tuple[Path, Path] | None = None  # with --against: the top of the other checkout, and of this one

    @property
    def gpu(self) -> Gpu | None:
        return self.gpus[0] if self.gpus else None

    @property
    def unseen_routes(self) -> list[str]:
        """With no GPU, PyTorch's operators run on the CPU, and only Triton's kernels are launched."""
        return beyond_triton(self.routes, self.build.functions) if self.simulator is Simulator.TRITON else []


class PeerTerms(Record):
    """What the verdicts against peers are held to."""

    threshold: float
    error_rate: float
    seconds: float  # for each peer of each row
    precision: dict[str, float]
    floors: list[Floor]


class Timer(Protocol):
    """A suite's throughput rows, one turn of one side at a time."""

    def take(self, side: Side) -> Mapping[str, Turn]:
        """Time every row in fresh processes. A case that goes red gives no more rows."""

    def against_peers(self, terms: PeerTerms) -> Sequence[Row]:
        """A row for each peer of each row."""

    @property
    def has_peers(self) -> bool: ...

    @property
    def has_baseline(self) -> bool: ...

    @property
    def outcome(self) -> Outcome: ...

    @property
    def failed_rows(self) -> set[str]: ...


@dataclass
class Trial:
    """For --reuse: cases that ran in one process, or in processes that we cannot tell apart."""

    shown: dict[str, Shown] = field(default_factory=dict)  # by the name with which the harness selects the case
    kernels: dict[str, set[str]] = field(default_factory=dict)  # that each was seen to launch
    shared_kernels: set[str] = field(default_factory=set)  # launched for several cases, such as by a fixture
    sees_every_launch: bool = True  # False: only the project's counters tell of the kernels in its binaries
    read: set[Path] = field(default_factory=set)  # by Python
    compiled: list[Binary] = field(default_factory=list)  # by Triton

    def note(self, name: str, shown: Shown, kernels: set[str] | None) -> None:
        self.shown[name], self.kernels[name] = shown, kernels or set()


class Memory(Protocol):
    """The passes of earlier runs."""

    @property
    def names(self) -> Sequence[str]: ...

    def recall(self, name: str) -> Shown | None:
        """What the case showed, if nothing that it depended on has changed."""

    def trying(self) -> AbstractContextManager[Trial]:
        """The block runs cases, and notes them in the trial. They depend on the files that are opened meanwhile."""


class Harness(Protocol):
    def claimed(self, on_wait: Progress) -> AbstractContextManager[None]:
        """Keep other runs away from any files that the cases write."""

    def run(self, progress: Progress, memory: Memory | None = None) -> Outcome:
        """`memory` is given only where the cases can be selected."""

    def timer(self) -> Timer: ...
