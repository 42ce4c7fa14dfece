"""A history in memory: for each row on each device, and for each build, its runs in the order of their commits."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from kernelgate.evidence.cell import Problem
from kernelgate.evidence.rows import Mode, unit_of
from kernelgate.history import files
from kernelgate.history.files import Acceptance, Entry, Resources


class Setup(NamedTuple):
    """What changes a time, other than the commit."""

    card: str = ""
    driver: str = ""
    compiler: str = ""


class Run(NamedTuple):
    """Runs sort by the time of their commit, and then by their own."""

    committed: datetime
    finished: datetime
    commit: str
    against: str | None = None
    setup: Setup = Setup()


class Point(NamedTuple):
    run: Run
    cost: float  # seconds, or bytes for memory
    # Of its comparison with `run.against`, if it has one.
    ratio: float | None = None
    error: float = 0
    baseline: float = 0


class SeriesKey(NamedTuple):
    """Times are compared only where all of this is the same."""

    arch: str
    device: str
    suite: str
    name: str
    mode: Mode | None
    quantity: str

    def __str__(self) -> str:
        return f"{self.arch} / {self.suite} / {self.name}" + (f" on {self.device}" if self.device != self.arch else "")


@dataclass
class Series:
    points: list[Point] = field(default_factory=list)
    acceptances: list[Acceptance] = field(default_factory=list)
    # As in its newest run.
    newest: Run | None = None
    threshold: float = 0
    measured_in: str | None = None


@dataclass
class Builds:
    """Of one suite on one arch."""

    sizes: dict[Run, int] = field(default_factory=dict)
    kernels: dict[str, tuple[list[Run], list[Resources]]] = field(default_factory=lambda: defaultdict(lambda: ([], [])))


@dataclass
class History:
    series: dict[SeriesKey, Series] = field(default_factory=lambda: defaultdict(Series))
    builds: dict[tuple[str, str], Builds] = field(default_factory=lambda: defaultdict(Builds))
    problems: list[Problem] = field(default_factory=list)

    @classmethod
    def read(cls, store: Path) -> "History":
        problems: list[Problem] = []
        entries, acceptances = files.read(store, Entry, problems.append), files.read(store, Acceptance, problems.append)
        history = cls.of(entries, acceptances)
        history.problems = problems
        if not (history.builds or problems):
            message = f"{store} holds no history. Add a run with `kernelgate history add`."
            problems.append(Problem(code="no-history", message=message))
        return history

    @classmethod
    def of(cls, entries: Iterable[Entry], acceptances: Iterable[Acceptance] = ()) -> "History":
        history, seen, shared = cls(), set[object](), dict[Resources, Resources]()
        for entry in entries:
            # One run has two files if only one of the clones that added it had its commit.
            if (identity := (entry.arch, entry.suite, entry.commit, entry.finished)) not in seen:
                seen.add(identity)
                history._add(entry, shared)
        by_row = defaultdict(list)
        for acceptance in acceptances:
            for name in acceptance.rows:
                by_row[acceptance.arch, acceptance.device, acceptance.suite, name].append(acceptance)
        for key, series in history.series.items():
            series.points.sort(key=lambda point: point.run[:3])
            series.acceptances = by_row[key.arch, key.device, key.suite, key.name]
        return history

    def _add(self, entry: Entry, shared: dict[Resources, Resources]) -> None:
        setup = Setup(entry.card, entry.driver, entry.compiler)
        run = Run(entry.committed or entry.finished, entry.finished, entry.commit, entry.against, setup)
        builds = self.builds[entry.arch, entry.suite]
        builds.sizes[run] = entry.size_bytes
        for title, resources in entry.kernels.items():
            runs, values = builds.kernels[title]
            runs.append(run)
            values.append(shared.setdefault(resources, resources))
        for name, row in entry.rows.items():
            quantity, pair = unit_of(row.measured_in).quantity, row.pair if entry.against else None
            series = self.series[SeriesKey(entry.arch, entry.device, entry.suite, name, row.mode, quantity)]
            series.points.append(Point(run, row.cost, *((pair.ratio, pair.error, pair.baseline) if pair else ())))
            if series.newest is None or run[:3] > series.newest[:3]:
                series.newest, series.threshold, series.measured_in = run, row.threshold, row.measured_in

    @property
    def newest_commit(self) -> str | None:
        return max((run[:3] for builds in self.builds.values() for run in builds.sizes), default=[None])[-1]
