"""A/B timing of two callables in one process. `ab` is public, and docs/timing.md describes it and the method."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from kernelgate.evidence.cell import Arm
from kernelgate.evidence.manifest import Gpu
from kernelgate.evidence.rows import DEVICE_THRESHOLD, HOST_THRESHOLD, Mode, Row, Turn, Work, read_threshold
from kernelgate.executors import read_conditions
from kernelgate.executors.base import BaseBackend
from kernelgate.timing.sampling import Policy, sample
from kernelgate.timing.statistics import ERROR_RATE
from kernelgate.timing.stopwatch import current_device, host_sampler, open_stopwatch, peak_bytes_of, warm_up

__all__ = ["ab"]

BUDGET_SECONDS = 5.0


def ab(
    baseline: Callable[[], Any],
    candidate: Callable[[], Any],
    *,
    on: Literal["gpu", "host"] = "gpu",
    check: Callable[[Any], object] | None = None,
    threshold: float | str | None = None,
    precision: float | str | None = None,
    hot: bool = False,
    seconds: float = BUDGET_SECONDS,
    warm_ups: int | None = None,
    samples: int | None = None,
    comparisons: int = 1,
    flops: float | None = None,
    bytes: float | None = None,  # noqa: A002
    tokens: float | None = None,
) -> Row:
    """Is `candidate` faster than `baseline`? The result has `verdict`, `ratio`, `interval` and `noise_floor`.

    On a GPU the work is timed on PyTorch's current device and stream, or else on the first GPU's default stream.
    `check` is given what each arm returned last, after the timing. `comparisons` is how many calls share the 1% error
    rate. `warm_ups` and `samples` fix the protocol; without them sampling stops once the verdict is clear and the
    interval is within `precision`, or after `seconds`.
    """
    if on not in ("gpu", "host"):
        raise ValueError(f'on is "gpu" or "host", not {on!r}')
    for name, value in {"seconds": seconds, "samples": samples, "comparisons": comparisons}.items():
        if value is not None and not value > 0:
            raise ValueError(f"{name} must be positive, not {value}")
    usual = DEVICE_THRESHOLD if on == "gpu" else HOST_THRESHOLD
    asked = None if precision is None else read_threshold(precision)
    policy = Policy(
        unit="block",
        mode=Mode.HOT if hot or on == "host" else Mode.FLUSHED,
        threshold=usual if threshold is None else read_threshold(threshold),
        seconds=seconds,
        rounds=math.ceil(samples / 2) if samples else None,
        error_rate=ERROR_RATE / comparisons,
        precision=lambda _: asked,
    )
    work = Work(flops=flops, bytes=bytes, tokens=tokens)
    pair = Workload(Arm("baseline", None), baseline, work), Workload(Arm("candidate", None), candidate, work)
    if on == "gpu":
        backend, gpu = current_device()
        for workload in pair:
            workload.peak_bytes = peak_bytes_of(workload)
        row = on_gpu(backend, gpu, pair, policy, warm_ups)
    else:
        row = on_host(pair, policy, warm_ups)
    for workload in pair:
        if check and (said := check(workload.result)) is not None and not said:
            raise AssertionError(f"the check of the {workload.arm.name}'s output returned False after the timing")
    return row


@dataclass
class Workload:
    """An arm's work, ready to be called any number of times."""

    arm: Arm
    function: Callable[[], Any]
    work: Work
    kernels: tuple[str, ...] = ()
    launches_itself: bool = True  # and so it may use a stream that the timer does not see
    peak_bytes: int | None = None
    poison_outputs: Callable[[], None] | None = None  # None: we do not know which they are
    result: Any = None  # of its last call

    def __call__(self) -> None:
        self.result = self.function()

    @property
    def title(self) -> str:
        return f'arm "{self.arm.name}"'

    def result_to_check(self) -> Any:
        """Where we can, that of one more call into poisoned outputs. So what an earlier call wrote cannot pass."""
        if self.poison_outputs:
            self.poison_outputs()
            self()
        return self.result

    def turn(self, seconds: Iterable[float], **more: Any) -> Turn:
        known = {"route": self.arm.route, "kernels": self.kernels, "peak_bytes": self.peak_bytes, "work": self.work}
        return Turn(seconds=tuple(seconds), arm=self.arm.name, **known, **more)


Pair = tuple[Workload, Workload]  # the baseline and the candidate


def on_host(pair: Pair, policy: Policy, warm_ups: int | None = None) -> Row:
    return _compare(pair, lambda workload: host_sampler(workload, workload.title), policy, warm_ups)


def on_gpu(backend: BaseBackend, gpu: Gpu, pair: Pair, policy: Policy, warm_ups: int | None = None) -> Row:
    """Each workload has been called before, since a first call may compile or allocate."""
    with open_stopwatch(backend, policy.mode) as watch:
        for workload in (workload for workload in pair if workload.launches_itself):
            watch.require_all_timed(workload, workload.title)
        before = read_conditions(backend.arch, gpu, own_processes=1)
        row = _compare(pair, lambda workload: partial(watch.sample, workload), policy, warm_ups)
        for workload, arm in zip(pair, (row.baseline, row.candidate), strict=True):
            if workload.launches_itself and arm:  # a cache may have filled since the first check
                watch.require_some_work(arm.median, workload.title)
        after = read_conditions(backend.arch, gpu, own_processes=1, is_after_timing=True)
    return row.model_copy(update={"conditions": tuple(dict.fromkeys([before, after]))})


def _compare(
    pair: Pair, sampler_of: Callable[[Workload], Callable[[], float]], policy: Policy, warm_ups: int | None
) -> Row:
    def warmed_up(workload: Workload) -> Callable[[], dict[str, Turn]]:
        warm_up(sampler := sampler_of(workload), warm_ups)
        return lambda: {"candidate against baseline": workload.turn([sampler()])}

    [row] = sample(warmed_up(pair[0]), warmed_up(pair[1]), policy)
    return row
