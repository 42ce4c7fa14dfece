"""The cases of a stage with two arms: one for each named command."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from kernelgate.config.commands import ArmsCommands
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Case, Property, Result
from kernelgate.evidence.launches import Launches
from kernelgate.suites.protocol import SIDES, Outcome
from kernelgate.suites.wrapped import proof
from kernelgate.suites.wrapped.outputs import as_text
from kernelgate.suites.wrapped.shell import Arm, Shell

_CLASS = "arms"


class Cases:
    def __init__(self, names: Iterable[str]) -> None:
        self._cases = {name: Case(name, _CLASS, Result.PASSED) for name in names}
        self.launches: list[Launches] = []

    def __iter__(self) -> Iterator[Case]:
        return iter(self._cases.values())

    @property
    def passing(self) -> list[str]:
        return [case.name for case in self if not case.is_red]

    def note(self, name: str, properties: Iterable[tuple[str, str]]) -> None:
        case = self._cases[name]
        self._cases[name] = case._replace(properties=tuple(dict.fromkeys([*case.properties, *properties])))

    def note_fields(self, name: str, fields: Mapping[str, object]) -> None:
        self.note(name, [(Property.FIELD, f"{key} = {as_text(value)}") for key, value in fields.items()])

    def prove_route(self, name: str, arm: Arm) -> None:
        """From what the arm has just launched for this case."""
        launches, routes = arm.launches(name), arm.shell.entry.routes
        self.launches += launches
        proof.require_route(arm.entry.route, launches, routes, arm.what)
        self.note(name, proof.properties(launches, routes))

    def outcome(self, shell: Shell, declared: ArmsCommands) -> Outcome:
        outcome = Outcome(cases=list(self), launches=self.launches)
        for side in SIDES:
            proof.prove(outcome, shell.job, side, getattr(declared, side), shell.entry.routes)
        return outcome

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """A failure in the block costs this case, and no other."""
        try:
            yield
        except GateError as error:
            cause = ((Property.CAUSE, error.code),)
            self._cases[name] = Case(name, _CLASS, Result.FAILED, message=str(error), properties=cause)
