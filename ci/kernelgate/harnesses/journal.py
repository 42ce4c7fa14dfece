"""What passes between a stage and the pytest process that runs its cases.

The process appends a line for each event as it happens, so a hang or a crash loses nothing that came before.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import IO, Annotated, Literal

from pydantic import Field, TypeAdapter

from kernelgate.evidence.cases import Case, Launches
from kernelgate.evidence.cell import Problem, Record, Side
from kernelgate.evidence.doubts import Doubt
from kernelgate.evidence.rows import Row, Turn
from kernelgate.harnesses.base import Job, PeerTerms

Environment = dict[str, str | None]


class Assignment(Record):
    """What one pytest process is to do."""

    job: Job
    is_own_run: bool = False  # the project's own pytest run, whose tests assert no route themselves
    done: frozenset[str] = frozenset()  # the cases that an earlier process has dealt with
    # In throughput, a process either lists the rows, or times one side of those whose arm has its environment.
    lists_rows: bool = False
    side: Side | None = None
    env: Environment = Field(default_factory=dict)
    peers: PeerTerms | None = None  # if set, the candidate is timed against its peers, and not by itself


class Timed(Record):
    """A throughput row, as far as one process knows it."""

    name: str
    envs: dict[Side, Environment]
    has_peers: bool = False
    turn: Turn | None = None
    peer_rows: list[Row] = Field(default_factory=list)


class Collected(Record):
    event: Literal["collected"] = "collected"
    ids: list[str]
    too_large: int  # full-size cases that the simulator leaves out
    files: list[Path]  # those that gave a case, before any was left out
    named: list[Path] = Field(default_factory=list)  # where pytest looked, by its arguments or its `testpaths`
    ignored: list[Path] = Field(default_factory=list)  # by pytest's configuration
    doubts: list[Doubt]


class Started(Record):
    event: Literal["started"] = "started"
    id: str
    full_size: bool


class Ended(Record):
    event: Literal["finished"] = "finished"
    id: str
    case: Case
    timed: list[Timed] = Field(default_factory=list)
    doubts: list[Doubt] = Field(default_factory=list)
    launches: list[Launches] = Field(default_factory=list)  # of a project's own test
    not_measured: list[str] = Field(default_factory=list)


class Depended(Record):
    """The kernels that a case depended on, for --reuse."""

    event: Literal["depended"] = "depended"
    id: str
    kernels: set[str]
    shared: set[str]  # those that later cases may depend on too
    is_complete: bool  # False: only the project's counters tell of the kernels in its binaries


class Compiled(Record):
    """A specialization of a Triton kernel, at its first launch."""

    event: Literal["compiled"] = "compiled"
    function: str
    symbol: str
    shared_bytes: int
    file: Path  # beside the journal


class Doubted(Record):
    """A doubt that belongs to no case."""

    event: Literal["doubted"] = "doubted"
    doubt: Doubt


class Refused(Record):
    """The cases cannot go on."""

    event: Literal["refused"] = "refused"
    problem: Problem


Event = Collected | Started | Ended | Depended | Compiled | Doubted | Refused


@cache
def _reader() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="event")])


def journal_path(assignment: Path) -> Path:
    return assignment.with_suffix(".journal")


def append(journal: Path, event: Event) -> None:
    """In one write, since xdist's workers share the file."""
    with journal.open("ab", buffering=0) as file:
        file.write(event.model_dump_json().encode() + b"\n")


def new_events(journal: IO[bytes]) -> Iterator[Event]:
    """The whole lines that have been appended since the last call."""
    while (line := journal.readline()).endswith(b"\n"):
        yield _reader().validate_json(line)
    journal.seek(-len(line), 1)


def case_names(node_id: str) -> tuple[str, str]:
    """A pytest node id as JUnit's name and class name."""
    file, _, name = node_id.partition("::")
    return name or file, file.removesuffix(".py").replace("/", ".")
