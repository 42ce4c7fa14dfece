"""Inside a pytest process: turns one mutant on, and tells which mutants a case reaches."""

import ctypes
from collections.abc import Callable
from typing import Protocol

from kernelgate.executors.simulator.lines import SourceLines
from kernelgate.mutate.orders import Order


class Switch(Protocol):
    def reached_by(self, case: Callable[[], None]) -> list[int]: ...

    def turn_on(self, mutant: int) -> None:
        """For the rest of this process."""


def for_order(order: Order) -> Switch:
    return _Libraries(order)


class _Libraries:
    """The variables that one_build.py adds to the simulator's libraries."""

    def __init__(self, order: Order) -> None:
        libraries = [ctypes.CDLL(str(path)) for path in order.libraries]
        self._mutants = [ctypes.c_int.in_dll(library, "kg_mutant") for library in libraries]
        self._reached = [(ctypes.c_bool * order.count).in_dll(library, "kg_reached") for library in libraries]

    def reached_by(self, case: Callable[[], None]) -> list[int]:
        case()
        return [number for number, marks in enumerate(zip(*self._reached, strict=True)) if any(marks)]

    def turn_on(self, mutant: int) -> None:
        for variable in self._mutants:
            variable.value = mutant
        # Nobody reads this process's findings, and looking up a finding's line takes longer than most cases.
        SourceLines.at = lambda self, site: ""  # type: ignore[method-assign]
