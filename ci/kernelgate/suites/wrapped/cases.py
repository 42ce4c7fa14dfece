"""The cases of a stage with two arms: one for each named command."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from kernelgate.errors import GateError
from kernelgate.evidence.cases import Case, Property, Result

_CLASS = "arms"


class Cases:
    def __init__(self, names: Iterable[str]) -> None:
        self._cases = {name: Case(name, _CLASS, Result.PASSED) for name in names}

    def __iter__(self) -> Iterator[Case]:
        return iter(self._cases.values())

    @property
    def passing(self) -> list[str]:
        return [case.name for case in self if not case.is_red]

    def note(self, name: str, properties: Iterable[tuple[str, str]]) -> None:
        case = self._cases[name]
        self._cases[name] = case._replace(properties=tuple(dict.fromkeys([*case.properties, *properties])))

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """A failure in the block costs this case, and no other."""
        try:
            yield
        except GateError as error:
            cause = ((Property.CAUSE, error.code),)
            self._cases[name] = Case(name, _CLASS, Result.FAILED, message=str(error), properties=cause)
