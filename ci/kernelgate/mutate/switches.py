"""Inside a pytest process: turns one mutant on, and tells which mutants a case reaches."""

import ctypes
from collections.abc import Collection
from typing import Protocol

from kernelgate.executors.simulator.lines import SourceLines
from kernelgate.mutate.orders import Order


class Switch(Protocol):
    """Each call holds for the rest of the process."""

    binaries: Collection[str]  # the digests of those that were compiled as the cases ran
    has_failed_to_compile: bool

    def watch(self) -> None: ...

    def reached(self) -> list[int]:
        """The mutants that were reached since `watch`."""

    def turn_on(self, mutant: int) -> None: ...


def for_order(order: Order) -> Switch:
    if order.libraries:
        return _Libraries(order)
    from kernelgate.mutate.triton_switch import TritonSwitch

    return TritonSwitch(order.edits)


class _Libraries:
    """The variables that one_build.py adds to the simulator's libraries."""

    binaries: Collection[str] = ()
    has_failed_to_compile = False

    def __init__(self, order: Order) -> None:
        libraries = [ctypes.CDLL(str(path)) for path in order.libraries]
        self._mutants = [ctypes.c_int.in_dll(library, "kg_mutant") for library in libraries]
        self._reached = [(ctypes.c_bool * order.count).in_dll(library, "kg_reached") for library in libraries]

    def watch(self) -> None:
        """The libraries always do."""

    def reached(self) -> list[int]:
        return [number for number, marks in enumerate(zip(*self._reached, strict=True)) if any(marks)]

    def turn_on(self, mutant: int) -> None:
        for variable in self._mutants:
            variable.value = mutant
        # Nobody reads this process's findings, and looking up a finding's line takes longer than most cases.
        SourceLines.at = lambda self, site: ""  # type: ignore[method-assign]
