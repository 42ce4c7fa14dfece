"""A row's peers, and what becomes of one that cannot be imported or that fails."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.rows import FURTHER_PEERS, LostPeer
from kernelgate.executors.base import GpuFault
from kernelgate.testing import record

_CAUSE_CHARACTERS = 500


@dataclass(frozen=True)
class Peer:
    """A further way to do a row's work, which is timed in one process with the candidate.

    `check` is given what `work` returned, after the timing. With a `route`, it is one of the suite's own: its launches
    are proven, and the candidate must not be slower. Any other is held only against the floors that name it. Its
    `work` imports what it needs, so that a library which is not installed costs this peer and no other.
    """

    name: str
    work: Callable[[], Any]
    check: Callable[[Any], object]
    route: str | None = None


Peers = Callable[[], Iterable[Peer]]
Lost = dict[str, LostPeer]  # by the peer's name


def list_peers(peers: Peers) -> tuple[list[Peer], Lost]:
    """If `peers` itself cannot import a module, nobody knows the names of those that it had yet to give."""
    found: list[Peer] = []
    lost: Lost = {}
    try:
        found.extend(peers())
    except ImportError as error:
        lost[FURTHER_PEERS] = _lost_to(error)
    if not (found or lost):
        raise GateError("no-peers", "its peers() gave none. Leave the argument out for a row that has none.")
    for name, times in Counter(peer.name for peer in found).items():
        if times > 1:
            raise GateError("duplicate-row", f'{times} peers are named "{name}". Give each its own name.')
    return found, lost


@contextmanager
def isolating(peer: Peer, lost: Lost) -> Iterator[None]:
    """An error of another library's peer goes into `lost`. One of the suite's own routes fails the case."""
    __tracebackhide__ = True
    failures = record.current().failures
    known = len(failures)
    try:
        yield
    except (GpuFault, MachineFault) as error:  # no other peer can be timed after these
        error.args = (f'with peer "{peer.name}": {error}',)
        raise
    except Exception as error:
        if peer.route:
            raise
        del failures[known:]  # the test did not swallow them: the evidence has the cause
        lost[peer.name] = _lost_to(error)


def _lost_to(error: Exception) -> LostPeer:
    cause = " ".join((str(error) if isinstance(error, GateError) else f"{type(error).__name__}: {error}").split())
    cause = cause[:_CAUSE_CHARACTERS].removesuffix(".")
    if isinstance(error, ImportError):
        return LostPeer(code="missing-peer", cause=cause, module=error.name or "")
    return LostPeer(code=error.code if isinstance(error, GateError) else "failed-peer", cause=cause)
