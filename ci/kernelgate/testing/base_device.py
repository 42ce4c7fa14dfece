"""What the `device` fixture does in any suite: routes, arms, claims and throughput rows."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from numpy.typing import ArrayLike

from kernelgate.config.routes import wrong_route
from kernelgate.errors import GateError, unknown_name
from kernelgate.evidence.cases import Property
from kernelgate.evidence.rows import Turn, Work
from kernelgate.suites.journal import Assignment, Timed
from kernelgate.suites.protocol import Side
from kernelgate.testing import record
from kernelgate.testing.arms import Arm
from kernelgate.testing.compare import as_array, element_bytes
from kernelgate.testing.record import CheckFailed

T = TypeVar("T")


class BaseDevice(ABC):
    def __init__(self, assignment: Assignment) -> None:
        self._assignment, self._routes = assignment, assignment.routes
        self._has_proven_route = False

    @property
    def arch(self) -> str:
        """The arch under test, also where the simulator or a stand-in GPU runs it."""
        return self._assignment.arch

    @property
    def variant(self) -> str:
        """The build variant under test."""
        return self._assignment.variant

    @contextmanager
    def route(self, *names: str, **launches: int) -> Iterator[None]:
        """The block must launch these routes, the keyword ones that many times, and no other route."""
        __tracebackhide__ = True
        expected = dict.fromkeys(names) | launches
        if not expected:
            raise TypeError("route() needs the name of a route")
        for name in expected.keys() - self._routes.keys():
            raise GateError("unknown-route", unknown_name("route", name, self._routes))
        with self._counting() as launched:
            yield
        if message := wrong_route(expected, launched, self._routes):
            raise CheckFailed("wrong-route", message)
        self._has_proven_route = True
        for name, count in expected.items():
            if count != 0:
                record.current().note(Property.ROUTE, name)
            if count is not None:
                record.current().note(Property.ROUTE_LAUNCHES, f"{name}={count}")

    @contextmanager
    def arm(self, arm: Arm) -> Iterator[None]:
        """The block runs in the arm's environment, and must take its route."""
        __tracebackhide__ = True
        with arm._applied(), self.route(arm.route):
            yield

    def claim(self, statement: str) -> None:
        """Say what this case shows. The report lists each claim with the results of all the cases that make it."""
        record.current().note(Property.CLAIM, statement)

    def assert_unchanged(self, output: ArrayLike) -> None:
        """With `--against REF`, this case must give these very bytes at that commit, from the same inputs."""
        pinned = hashlib.sha256(element_bytes(as_array(output)).data)
        record.current().note(Property.PINNED, f"{self._inputs_digest()}:{pinned.hexdigest()}")

    def time(
        self,
        name: str,
        work: Callable[[], T],
        *,
        check: Callable[[T], object],
        candidate: Arm,
        baseline: Arm | None = None,
        baseline_work: Callable[[], T] | None = None,
        flops: float | None = None,
        bytes: float | None = None,  # noqa: A002
        tokens: float | None = None,
    ) -> None:
        """Add a throughput row. The launches that `work` makes are timed, and then `check` is given what it returned.

        The baseline arm runs `baseline_work`, if it is given. Outside the throughput stage, each arm runs once and is
        checked.
        """
        __tracebackhide__ = True
        if baseline_work and not baseline:
            raise TypeError("baseline_work needs a baseline arm, which names its route")
        works = {"baseline": baseline_work or work, "candidate": work}
        arms: dict[Side, Arm] = {"baseline": baseline, "candidate": candidate} if baseline else {"candidate": candidate}
        row, side = Timed(name=name, envs={side: dict(arm.env) for side, arm in arms.items()}), self._assignment.side
        if self._assignment.lists_rows:
            record.current().timed.append(row)
        elif side is None:
            for each, arm in arms.items():
                with self.arm(arm):
                    result = works[each]()
                check(result)
        elif row.envs.get(side) == self._assignment.env:
            result, turn = self._take_turn(works[side], arms[side], Work(flops=flops, bytes=bytes, tokens=tokens))
            check(result)
            record.current().timed.append(row.model_copy(update={"turn": turn}))

    @abstractmethod
    def _counting(self) -> AbstractContextManager[Counter[str]]:
        """Once the block has ended, the counter holds its launches."""

    @abstractmethod
    def _inputs_digest(self) -> str: ...

    @abstractmethod
    def _take_turn(self, work: Callable[[], T], arm: Arm, amounts: Work) -> tuple[T, Turn]:
        """What the timed work returned, and its samples."""

    @abstractmethod
    def _conclude(self) -> None:
        """What every case that takes the device must have done by its end."""

    @abstractmethod
    def _close(self) -> None: ...
