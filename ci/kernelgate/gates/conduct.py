"""What one case or command must do, whoever launches its kernels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kernelgate.evidence.cases import Property
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.gates.routes import Routes
from kernelgate.processes import Finished


@dataclass
class Conduct:
    """What one case was seen to do."""

    launches: Counter[str] = field(default_factory=Counter)  # by kernel
    routes: dict[str, int | None] = field(default_factory=dict)  # those that it proved, with any count it asserted
    comparisons: int = 0
    comparisons_with_zeros: int = 0  # those whose reference is all zeros
    has_asserted: bool = False  # it reached an assertion of any kind
    has_direct_launch: bool = False  # through `device.launch`, so its outputs are our own buffers
    has_read_result: bool = False  # it read one of those buffers after a launch
    names_its_kernels: bool = False  # as a tuning run does, which then needs no route
    is_empty_on_purpose: bool = False  # it is marked `empty`, and has compared an empty batch

    @property
    def properties(self) -> list[tuple[str, str]]:
        return [
            *((Property.ROUTE.value, route) for route, count in self.routes.items() if count != 0),
            *((Property.LAUNCHES.value, f"{kernel}={count}") for kernel, count in self.launches.items()),
        ]


def judge_conduct(conduct: Conduct, routes: Routes, *, sees_every_launch: bool) -> Iterator[Problem | Doubt]:
    if conduct.has_direct_launch:
        if routes and not (conduct.routes or conduct.names_its_kernels):
            message = "it launched kernels, but asserted no route. Use device.route() or arm()."
            yield Problem(code="no-route-check", message=message)
        if not conduct.comparisons:
            message = "it launched kernels, but compared nothing. Use a kernelgate.testing assert."
            yield Problem(code="no-comparison", message=message)
        elif not conduct.has_read_result:
            yield Doubt(code=Kind.NO_COMPARISON, message="it compared nothing that a kernel wrote: it read no buffer.")
    elif sees_every_launch:
        if not (conduct.is_empty_on_purpose or conduct.routes):  # a route with no launch was asserted to have none
            yield Doubt(code=Kind.NO_LAUNCH, message="it launched no kernel.")
    elif not (conduct.comparisons or conduct.has_asserted):
        yield Doubt(code=Kind.NO_COMPARISON, message="it compared nothing: no assertion in the test was reached.")
    if conduct.comparisons and conduct.comparisons == conduct.comparisons_with_zeros:
        yield Doubt(code=Kind.WEAK_TOLERANCE, message="every reference is all zeros, so a result of zeros would pass.")


def doubts_of(finished: Finished) -> Iterator[Doubt]:
    for failure in finished.pipe_failures:
        yield from [] if failure.is_certain else [Doubt(code=Kind.PIPE_STATUS, message=f"{failure}.")]
    yield from still_running(finished.survivors)


def still_running(programs: Sequence[str]) -> Iterator[Doubt]:
    if programs:
        message = f"`{'`, `'.join(programs)}` outlived the command that started it, so nothing saw how it ended."
        yield Doubt(code=Kind.STILL_RUNNING, message=message)
