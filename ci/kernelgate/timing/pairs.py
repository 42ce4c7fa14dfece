"""Two callables, interleaved in one process."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from kernelgate.devices import read_conditions
from kernelgate.devices.base import BaseBackend
from kernelgate.evidence.manifest import Gpu
from kernelgate.evidence.rows import Row, Turn, Work
from kernelgate.timing.sampling import Policy, sample
from kernelgate.timing.stopwatch import host_sample, stopwatch, warm_up

BUDGET_SECONDS = 5.0


@dataclass
class Contender:
    name: str
    function: Callable[[], Any]
    work: Work
    route: str | None = None
    kernels: tuple[str, ...] = ()
    is_foreign: bool = True  # it launches its own kernels, perhaps on a stream that the timer does not see
    peak_bytes: int | None = None
    result: Any = None  # of its last call

    def __call__(self) -> None:
        self.result = self.function()

    def take(self, measure: Callable[["Contender"], float]) -> dict[str, Turn]:
        known = {"route": self.route, "kernels": self.kernels, "peak_bytes": self.peak_bytes, "work": self.work}
        return {"candidate against baseline": Turn(seconds=(measure(self),), arm=self.name, **known)}


Pair = tuple[Contender, Contender]  # the baseline and the candidate


def on_host(pair: Pair, policy: Policy, warm_ups: int | None = None) -> Row:
    return _compare(pair, host_sample, policy, warm_ups)


def on_gpu(backend: BaseBackend, gpu: Gpu, pair: Pair, policy: Policy, warm_ups: int | None = None) -> Row:
    """Each has been called before, since a first call may compile or allocate."""
    with stopwatch(backend, policy.mode) as watch:
        for each in (each for each in pair if each.is_foreign):
            watch.require_all_timed(each, f'arm "{each.name}"')
        before = read_conditions(backend.arch, gpu, own_processes=1)
        row = _compare(pair, watch.sample, policy, warm_ups)
        after = read_conditions(backend.arch, gpu, own_processes=1)
    return row.model_copy(update={"conditions": tuple(dict.fromkeys([before, after]))})


def _compare(pair: Pair, measure: Callable[[Contender], float], policy: Policy, warm_ups: int | None) -> Row:
    for each in pair:
        warm_up(partial(measure, each), warm_ups)
    [row] = sample(partial(pair[0].take, measure), partial(pair[1].take, measure), policy)
    return row
