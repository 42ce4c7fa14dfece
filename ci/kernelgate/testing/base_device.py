"""What the `device` fixture does in any suite: routes, arms, claims and throughput rows."""

import hashlib
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TypeVar

import pytest
from numpy.typing import ArrayLike

from kernelgate import processes
from kernelgate.errors import GateError, unknown_name
from kernelgate.evidence.cases import Property
from kernelgate.evidence.cell import Arm, Side
from kernelgate.evidence.doubts import Kind
from kernelgate.evidence.rows import Row, Turn, Verdict, Work
from kernelgate.gates.routes import wrong_route
from kernelgate.gates.rows import asked_precision, ratio_floors
from kernelgate.harnesses.base import PeerTerms
from kernelgate.harnesses.journal import Assignment, Timed
from kernelgate.testing import inspection, record
from kernelgate.testing.compare import as_array, element_bytes, require_not_false
from kernelgate.testing.peers import Peer, Peers, isolating, list_peers
from kernelgate.testing.record import CheckFailed
from kernelgate.timing import Pair, Workload
from kernelgate.timing.sampling import Policy


@contextmanager
def applied(arm: Arm) -> Iterator[None]:
    """Run the block in the arm's environment, and without the modules that the arm does without."""
    with processes.own_environment(arm.env), pytest.MonkeyPatch.context() as patch:
        for name in arm.without:
            # A module that was imported already is also found through its package, and its own modules by name.
            package, _, member = name.rpartition(".")
            if package in sys.modules:
                patch.delattr(sys.modules[package], member, raising=False)
            for module in {name, *(module for module in sys.modules if module.startswith(f"{name}."))}:
                patch.setitem(sys.modules, module, None)
        yield


T = TypeVar("T")


def run_check(check: Callable[[T], object], result: T) -> None:
    __tracebackhide__ = True
    with inspection.watching(record.current()):
        require_not_false(check(result), "its check")


class BaseDevice(ABC):
    def __init__(self, assignment: Assignment) -> None:
        self._assignment, self._routes = assignment, assignment.job.routes
        self._arms: dict[str, Arm] = {}  # those that the case has run

    @property
    def arch(self) -> str:
        """The arch under test, also where the simulator or a stand-in GPU runs it."""
        return self._assignment.job.arch

    @property
    def variant(self) -> str:
        """The build variant under test."""
        return self._assignment.job.variant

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
        unseen = self._assignment.job.unseen_routes
        if message := wrong_route(expected, launched, self._routes, unseen):
            raise CheckFailed("wrong-route", message)
        proven = record.current().conduct.routes
        for name, count in (pair for pair in expected.items() if pair[0] not in unseen):
            proven[name] = proven.get(name, 0) if count == 0 else count
            if count is not None:
                record.current().note(Property.ROUTE_LAUNCHES, f"{name}={count}")

    @contextmanager
    def arm(self, arm: Arm) -> Iterator[None]:
        """The block runs in the arm's environment, and must take its route."""
        __tracebackhide__ = True
        for other in self._arms.values():
            if other.env != arm.env and _resolved(other) == _resolved(arm):
                record.current().doubt(Kind.SAME_ARMS, f"the arms {other.name} and {arm.name} are the same here.")
        self._arms[arm.name] = arm
        with applied(arm), self.route(arm.route) if arm.route else nullcontext():
            yield

    def claim(self, statement: str) -> None:
        """Say what this case shows. The report lists each claim with the results of all the cases that make it."""
        record.current().note(Property.CLAIM, statement)

    def assert_unchanged(self, output: ArrayLike) -> None:
        """With `--against REF`, this case must give these very bytes at that commit, from the same inputs."""
        if not (values := as_array(output)).size and not record.current().may_be_empty:
            record.current().doubt(Kind.EMPTY_OUTPUT, "it pinned an empty array.")
        pinned = hashlib.sha256(element_bytes(values).tobytes())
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
        peers: Peers | None = None,
        flops: float | None = None,
        bytes: float | None = None,  # noqa: A002
        tokens: float | None = None,
    ) -> None:
        """Add a throughput row. The launches that `work` makes are timed, and then `check` is given what it returned.

        The baseline arm runs `baseline_work`, if it is given. `peers` is called only in the process that times them.
        Outside the throughput stage, each arm and each peer runs once and is checked.
        """
        __tracebackhide__ = True
        if baseline_work and not baseline:
            raise TypeError("baseline_work needs a baseline arm, which names its route")
        if baseline and not baseline_work and not self._assignment.side and _resolved(baseline) == _resolved(candidate):
            record.current().doubt(Kind.SAME_ARMS, f"the two arms of {name} have the same environment, route and work.")
        works = {"baseline": baseline_work or work, "candidate": work}
        arms: dict[Side, Arm] = {"baseline": baseline, "candidate": candidate} if baseline else {"candidate": candidate}
        row = Timed(name=name, envs={side: dict(arm.env) for side, arm in arms.items()}, has_peers=peers is not None)
        assignment, amounts = self._assignment, Work(flops=flops, bytes=bytes, tokens=tokens)
        if assignment.lists_rows:
            record.current().timed.append(row)
        elif (side := assignment.side) is None:
            for name_of_side, arm in arms.items():
                with self.arm(arm):
                    result = works[name_of_side]()
                run_check(check, result)
            if peers:
                self._check_peers(name, peers)
        elif row.envs.get(side) != assignment.env:
            return
        elif not assignment.peers:
            result, turn = self._take_turn(works[side], arms[side], amounts)
            run_check(check, result)
            record.current().timed.append(row.model_copy(update={"turn": turn}))
        elif peers:
            own = self._workload(work, candidate, amounts)
            rows = self._time_peers(name, peers, own, assignment.peers)
            if any(not peer_row.lost for peer_row in rows):
                run_check(check, own.result_to_check())
            record.current().timed.append(row.model_copy(update={"peer_rows": rows}))

    def _check_peers(self, name: str, peers: Peers) -> None:
        __tracebackhide__ = True
        found, lost = list_peers(peers)
        for peer in found:
            with isolating(peer, lost):
                with self.route(peer.route) if peer.route else nullcontext():
                    result = peer.work()
                run_check(peer.check, result)
        for peer_name, why in lost.items():
            if why.module is None:
                raise CheckFailed(why.code, f"{name} against {peer_name}: {why}.")
            record.current().not_measured.append(f"the output of {peer_name}: {why}")

    def _time_peers(self, name: str, peers: Peers, own: Workload, terms: PeerTerms) -> list[Row]:
        __tracebackhide__ = True
        job, rows = self._assignment.job, []
        found, lost = list_peers(peers)
        for peer in found:
            policy = Policy(
                unit="block",
                mode=job.timing.mode,
                threshold=terms.threshold,
                seconds=terms.seconds,
                error_rate=terms.error_rate / len(found),
                precision=lambda _: asked_precision(terms.precision, name),
                floors=ratio_floors(terms.floors, name, peer.name, job.gpu.name if job.gpu else job.arch),
                needs_verdict=bool(peer.route),
            )
            with applied(own.arm), isolating(peer, lost):
                rows.append(self._against(peer, own, policy).model_copy(update={"name": name, "peer": peer.name}))
        missing = partial(Row, name=name, verdict=Verdict.MISSING, threshold=terms.threshold)
        return rows + [missing(peer=peer_name, lost=why) for peer_name, why in lost.items()]

    def _against(self, peer: Peer, own: Workload, policy: Policy) -> Row:
        __tracebackhide__ = True
        if peer.route:
            other = self._workload(peer.work, Arm(peer.name, peer.route), own.work)
        else:
            other = Workload(Arm(peer.name, None), peer.work, own.work)
            other()  # which may import and compile
        row = self._interleave((other, own), policy)
        run_check(peer.check, other.result_to_check())
        return row

    @abstractmethod
    def _counting(self) -> AbstractContextManager[Counter[str]]:
        """Once the block has ended, the counter holds its launches."""

    @abstractmethod
    def _inputs_digest(self) -> str: ...

    @abstractmethod
    def _take_turn(self, work: Callable[[], T], arm: Arm, amounts: Work) -> tuple[T, Turn]:
        """What the timed work returned, and its samples."""

    @abstractmethod
    def _workload(self, work: Callable[[], object], arm: Arm, amounts: Work) -> Workload:
        """The work with its route proven, ready to be called any number of times."""

    @abstractmethod
    def _interleave(self, pair: Pair, policy: Policy) -> Row: ...

    @abstractmethod
    def _conclude(self) -> None:
        """Wait for the case's work, check its buffers, and note its launches."""

    @abstractmethod
    def _close(self) -> None: ...


def _resolved(arm: Arm) -> object:
    return processes.environment(arm.env), arm.without, arm.route
