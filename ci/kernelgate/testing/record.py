"""What the running case has shown so far."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import ref

from kernelgate.errors import GateError
from kernelgate.evidence.cases import Launches, Property
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.gates.conduct import Conduct
from kernelgate.harnesses.journal import Timed


class CheckFailed(GateError, AssertionError):
    """What a comparison or a route assertion raises."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        current().failures.append(self)


@dataclass
class CaseRecord:
    properties: list[tuple[str, object]] = field(default_factory=list)
    file: Path | None = None  # of the test
    sources: Sequence[Path] = ()  # of the kernels
    may_be_empty: bool = False  # it is marked `empty`
    timed: list[Timed] = field(default_factory=list)
    conduct: Conduct = field(default_factory=Conduct)
    launches: list[Launches] = field(default_factory=list)  # of a project's own test
    doubts: list[Doubt] = field(default_factory=list)
    not_measured: list[str] = field(default_factory=list)
    failures: list[BaseException] = field(default_factory=list)  # all that were raised, caught or not
    _copies: dict[int, tuple[ref[Any], object]] = field(default_factory=dict)

    def note(self, name: Property, value: object) -> None:
        self.properties.append((name.value, f"{value:.4g}" if isinstance(value, float) else str(value)))

    def note_comparison(self, name: Property, value: object, *, is_with_zeros: bool = False) -> None:
        self.note(name, value)
        self.conduct.comparisons += 1
        self.conduct.comparisons_with_zeros += is_with_zeros

    def doubt(self, kind: Kind, message: str) -> None:
        """Of each kind, the first is enough."""
        if all(doubt.code != kind for doubt in self.doubts):
            self.doubts.append(Doubt(code=kind, message=message))

    def note_copy(self, array: object, origin: object) -> None:
        """Two arrays with one origin were read from the same buffer, with no launch in between."""
        self._copies[id(array)] = ref(array), origin

    def origin_of(self, array: object) -> object:
        known, origin = self._copies.get(id(array), (None, None))
        return origin if known and known() is array else None


_running: list[CaseRecord] = []


def current() -> CaseRecord:
    """Outside a case, a record that nobody reads."""
    return _running[-1] if _running else CaseRecord()


def restart(properties: list[tuple[str, object]]) -> None:
    """For a further try of the running case. `properties` are those that it had before the first."""
    case = current()
    case.properties[:] = properties
    _running[-1] = CaseRecord(case.properties, case.file, case.sources, case.may_be_empty)


@contextmanager
def recording(properties: list[tuple[str, object]], **known: Any) -> Iterator[CaseRecord]:
    _running.append(CaseRecord(properties, **known))
    try:
        yield _running[-1]
    finally:
        _running.pop()
