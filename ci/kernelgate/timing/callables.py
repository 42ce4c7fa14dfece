"""A/B of any two callables, in this process."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from kernelgate.devices import current, read_conditions
from kernelgate.devices.base import BaseBackend
from kernelgate.evidence.rows import DEVICE_THRESHOLD, HOST_THRESHOLD, Mode, Row, Turn, Work
from kernelgate.timing.sampling import Policy, sample
from kernelgate.timing.statistics import ERROR_RATE
from kernelgate.timing.stopwatch import host_sample, stopwatch, warm_up


def ab(
    baseline: Callable[[], Any],
    candidate: Callable[[], Any],
    *,
    on: Literal["gpu", "host"] = "gpu",
    check: Callable[[Any], object] | None = None,
    threshold: float | None = None,
    hot: bool = False,
    seconds: float = 5.0,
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
    rate. `warm_ups` and `samples` fix the protocol; without them sampling stops once the verdict is clear, or after
    `seconds`.
    """
    if on not in ("gpu", "host"):
        raise ValueError(f'on is "gpu" or "host", not {on!r}')
    for name, value in {
        "threshold": threshold,
        "seconds": seconds,
        "samples": samples,
        "comparisons": comparisons,
    }.items():
        if value is not None and not value > 0:
            raise ValueError(f"{name} must be positive, not {value}")
    policy = Policy(
        unit="block",
        mode=Mode.HOT if hot or on == "host" else Mode.FLUSHED,
        threshold=threshold or (DEVICE_THRESHOLD if on == "gpu" else HOST_THRESHOLD),
        seconds=seconds,
        rounds=math.ceil(samples / 2) if samples else None,
        error_rate=ERROR_RATE / comparisons,
    )
    work = Work(flops=flops, bytes=bytes, tokens=tokens)
    arms = _Arm("baseline", baseline, work), _Arm("candidate", candidate, work)
    row = _on_gpu(arms, policy, warm_ups) if on == "gpu" else _compare(arms, host_sample, policy, warm_ups)
    for arm in arms:
        if check and (said := check(arm.result)) is not None and not said:
            raise AssertionError(f"the check of the {arm.name}'s output returned False after the timing")
    return row


@dataclass
class _Arm:
    name: str
    function: Callable[[], Any]
    work: Work
    result: Any = None
    peak_bytes: int | None = None

    def __call__(self) -> None:
        self.result = self.function()

    def take(self, measure: Callable[["_Arm"], float]) -> dict[str, Turn]:
        turn = Turn(seconds=(measure(self),), arm=self.name, work=self.work, peak_bytes=self.peak_bytes)
        return {"candidate against baseline": turn}


def _compare(arms: tuple[_Arm, _Arm], measure: Callable[[_Arm], float], policy: Policy, warm_ups: int | None) -> Row:
    for arm in arms:
        warm_up(partial(measure, arm), warm_ups)
    [row] = sample(partial(arms[0].take, measure), partial(arms[1].take, measure), policy)
    return row


def _on_gpu(arms: tuple[_Arm, _Arm], policy: Policy, warm_ups: int | None) -> Row:
    backend, gpu = current.device()
    with stopwatch(backend, policy.mode) as watch:
        for arm in arms:
            _first_call(arm, backend)
            watch.require_all_timed(arm, f"the {arm.name}")
        before = read_conditions(backend.arch, gpu, own_processes=1)
        row = _compare(arms, watch.sample, policy, warm_ups)
        after = read_conditions(backend.arch, gpu, own_processes=1)
    return row.model_copy(update={"conditions": tuple(dict.fromkeys([before, after]))})


def _first_call(arm: _Arm, backend: BaseBackend) -> None:
    """It may compile or allocate, so it is never timed. It does show what PyTorch allocates at its peak."""
    cuda = sys.modules["torch"].cuda if current.torch_is_in_use() else None
    if cuda:
        cuda.reset_peak_memory_stats()
    held = cuda.memory_allocated() if cuda else 0
    arm()
    backend.synchronize()
    arm.peak_bytes = cuda.max_memory_allocated() - held if cuda else None
