"""A/B of any two callables, in this process."""

import math
from collections.abc import Callable
from typing import Any, Literal

from kernelgate.devices import current
from kernelgate.evidence.rows import DEVICE_THRESHOLD, HOST_THRESHOLD, Mode, Row, Work, read_threshold
from kernelgate.timing import pairs
from kernelgate.timing.sampling import Policy
from kernelgate.timing.statistics import ERROR_RATE


def ab(
    baseline: Callable[[], Any],
    candidate: Callable[[], Any],
    *,
    on: Literal["gpu", "host"] = "gpu",
    check: Callable[[Any], object] | None = None,
    threshold: float | str | None = None,
    hot: bool = False,
    seconds: float = pairs.BUDGET_SECONDS,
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
        "seconds": seconds,
        "samples": samples,
        "comparisons": comparisons,
    }.items():
        if value is not None and not value > 0:
            raise ValueError(f"{name} must be positive, not {value}")
    usual = DEVICE_THRESHOLD if on == "gpu" else HOST_THRESHOLD
    policy = Policy(
        unit="block",
        mode=Mode.HOT if hot or on == "host" else Mode.FLUSHED,
        threshold=usual if threshold is None else read_threshold(threshold),
        seconds=seconds,
        rounds=math.ceil(samples / 2) if samples else None,
        error_rate=ERROR_RATE / comparisons,
    )
    work = Work(flops=flops, bytes=bytes, tokens=tokens)
    arms = pairs.Contender("baseline", baseline, work), pairs.Contender("candidate", candidate, work)
    if on == "gpu":
        backend, gpu = current.device()
        for arm in arms:
            arm.peak_bytes = current.peak_bytes(arm)
        row = pairs.on_gpu(backend, gpu, arms, policy, warm_ups)
    else:
        row = pairs.on_host(arms, policy, warm_ups)
    for arm in arms:
        if check and (said := check(arm.result)) is not None and not said:
            raise AssertionError(f"the check of the {arm.name}'s output returned False after the timing")
    return row
