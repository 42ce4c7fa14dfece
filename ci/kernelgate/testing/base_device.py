"""What the `device` fixture does in any suite: routes, arms, claims and throughput rows."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

from numpy.typing import ArrayLike

from kernelgate.config.routes import wrong_route
from kernelgate.errors import GateError, unknown_name
from kernelgate.evidence.cases import Property
from kernelgate.evidence.rows import Row, Turn, Work
from kernelgate.suites.journal import Assignment, Timed
from kernelgate.suites.protocol import PeerTerms, Side
from kernelgate.testing import record
from kernelgate.testing.arms import Arm, Peer
from kernelgate.testing.compare import as_array, element_bytes
from kernelgate.testing.record import CheckFailed
from kernelgate.timing.pairs import BUDGET_SECONDS, Contender, Pair
from kernelgate.timing.sampling import Policy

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
        peers: Callable[[], Iterable[Peer]] | None = None,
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
        works = {"baseline": baseline_work or work, "candidate": work}
        arms: dict[Side, Arm] = {"baseline": baseline, "candidate": candidate} if baseline else {"candidate": candidate}
        row = Timed(name=name, envs={side: dict(arm.env) for side, arm in arms.items()}, has_peers=peers is not None)
        assignment, amounts = self._assignment, Work(flops=flops, bytes=bytes, tokens=tokens)
        if assignment.lists_rows:
            record.current().timed.append(row)
        elif (side := assignment.side) is None:
            for each, arm in arms.items():
                with self.arm(arm):
                    result = works[each]()
                check(result)
            for peer in _available(peers)[0]:
                with self.route(peer.route) if peer.route else nullcontext():
                    result = peer.work()
                peer.check(result)
        elif row.envs.get(side) != assignment.env:
            return
        elif not assignment.peers:
            result, turn = self._take_turn(works[side], arms[side], amounts)
            check(result)
            record.current().timed.append(row.model_copy(update={"turn": turn}))
        elif peers:
            found, lacking = _available(peers)
            own = self._contender(work, candidate, amounts)
            with candidate._applied():
                rows = [self._against(peer, own, assignment.peers, len(found)) for peer in found]
            if rows:
                check(own.result)
            named = [each.model_copy(update={"name": name}) for each in rows]
            record.current().timed.append(row.model_copy(update={"peer_rows": named, "lacking": lacking}))

    def _against(self, peer: Peer, own: Contender, terms: PeerTerms, among: int) -> Row:
        __tracebackhide__ = True
        if peer.route:
            theirs = self._contender(peer.work, Arm(peer.name, peer.route), own.work)
        else:
            theirs = Contender(peer.name, peer.work, own.work)
            theirs()  # which may compile
        mode = self._assignment.job.timing.mode
        policy = Policy("block", mode, terms.threshold, BUDGET_SECONDS, error_rate=terms.error_rate / among)
        row = self._interleave((theirs, own), policy)
        peer.check(theirs.result)
        return row.model_copy(update={"peer": peer.name})

    @abstractmethod
    def _counting(self) -> AbstractContextManager[Counter[str]]:
        """Once the block has ended, the counter holds its launches."""

    @abstractmethod
    def _inputs_digest(self) -> str: ...

    @abstractmethod
    def _take_turn(self, work: Callable[[], T], arm: Arm, amounts: Work) -> tuple[T, Turn]:
        """What the timed work returned, and its samples."""

    @abstractmethod
    def _contender(self, work: Callable[[], object], arm: Arm, amounts: Work) -> Contender:
        """The work with its route proven, ready to be called any number of times."""

    @abstractmethod
    def _interleave(self, pair: Pair, policy: Policy) -> Row: ...

    @abstractmethod
    def _conclude(self) -> None:
        """What every case that takes the device must have done by its end."""

    @abstractmethod
    def _close(self) -> None: ...


def _available(peers: Callable[[], Iterable[Peer]] | None) -> tuple[list[Peer], str | None]:
    """The peers, up to the first that needs a package which is not installed, and that package."""
    found: list[Peer] = []
    try:
        found.extend(peers() if peers else ())
    except ModuleNotFoundError as error:
        return found, str(error.name)
    if not found and peers:
        raise GateError("no-peers", "its peers() gave none. Leave the argument out for a row that has none.")
    for name, times in Counter(peer.name for peer in found).items():
        if times > 1:
            raise GateError("duplicate-row", f'{times} peers are named "{name}". Give each its own name.')
    return found, None
