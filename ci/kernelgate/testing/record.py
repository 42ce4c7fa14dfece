"""What the running case has shown so far."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from kernelgate.errors import GateError
from kernelgate.evidence.cases import Property
from kernelgate.gates.cases import Conduct
from kernelgate.harnesses.journal import Timed


class CheckFailed(GateError, AssertionError):
    """What a comparison or a route assertion raises."""


@dataclass
class CaseRecord:
    properties: list[tuple[str, object]] = field(default_factory=list)
    timed: list[Timed] = field(default_factory=list)
    conduct: Conduct = field(default_factory=lambda: Conduct(comparisons=0))

    def note(self, name: Property, value: object) -> None:
        self.properties.append((name.value, f"{value:.4g}" if isinstance(value, float) else str(value)))

    def note_comparison(self, name: Property, value: object) -> None:
        self.note(name, value)
        self.conduct.comparisons = (self.conduct.comparisons or 0) + 1


_running: list[CaseRecord] = []


def current() -> CaseRecord:
    """Outside a case, a record that nobody reads."""
    return _running[-1] if _running else CaseRecord()


@contextmanager
def recording(properties: list[tuple[str, object]]) -> Iterator[CaseRecord]:
    _running.append(CaseRecord(properties))
    try:
        yield _running[-1]
    finally:
        _running.pop()
