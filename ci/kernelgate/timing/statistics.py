"""From samples to a ratio, an interval and a verdict. All of it works on logarithms, where a ratio is a difference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from kernelgate.evidence.rows import Interval, Verdict

ERROR_RATE = 0.01  # the chance that any interval of a run misses its true ratio
_TRIM = 0.2  # of the rounds at each end: an interrupt or a neighbour spoils a round by any amount
_WIDEST = 50.0  # two rounds can give an interval that a float cannot hold


@dataclass(frozen=True)
class Estimate:
    ratio: float
    interval: Interval | None = None
    noise_floor: float | None = None


def paired(
    baseline: Sequence[float], candidate: Sequence[float], control: Sequence[float], alpha: float, tick: float = 0
) -> Estimate:
    """Each has one time a round. The interval is Tukey and McLaughlin's.

    `control` is the baseline again, in the first rounds or in all; its noise floor is scaled to all of them.
    `tick` is the timer's step as a share of the time. Rounded samples tie, and then seem to agree better than they do.
    """
    centre, error, freedom = _trimmed([math.log(b / a) for a, b in zip(baseline, candidate, strict=True)])
    if freedom == 0:
        return Estimate(math.exp(centre))
    drift, control_error, _ = _trimmed([math.log(c / a) for a, c in zip(baseline, control, strict=False)])
    # A few rounds can agree by luck. The control is a second look at the same noise, and the larger one counts.
    if len(control) == len(baseline):
        error = max(error, control_error)
    reach, shrink = t_quantile(freedom, alpha), math.sqrt(len(control) / len(baseline))
    noise_floor = math.expm1(min((abs(drift) + reach * control_error) * shrink + tick / 2, _WIDEST))
    return Estimate(math.exp(centre), around(centre, reach * error + tick / 2), noise_floor)


def timer_step(arms: Sequence[Sequence[float]]) -> float:
    """The least relative gap between samples. It is unknown, and taken as 0, while no arm has varied."""
    if all(len(set(samples)) <= 1 for samples in arms):
        return 0
    return min(math.log(b / a) for a, b in pairwise(sorted({each for samples in arms for each in samples})))


def verdict(interval: Interval | None, threshold: float) -> Verdict:
    if interval is None:
        return Verdict.INCONCLUSIVE
    (low, high), limit = interval, 1 + threshold
    if low > limit:
        return Verdict.SLOWER
    if high < 1 / limit:
        return Verdict.FASTER
    return Verdict.SAME if low >= 1 / limit and high <= limit else Verdict.INCONCLUSIVE


def t_quantile(freedom: float, alpha: float) -> float:
    from scipy.special import stdtrit  # slow to import, and most commands never need it

    return float(stdtrit(freedom, 1 - alpha / 2))


def around(centre: float, reach: float) -> Interval:
    return math.exp(centre - min(reach, _WIDEST)), math.exp(centre + min(reach, _WIDEST))


def _trimmed(values: Sequence[float]) -> tuple[float, float, int]:
    """The trimmed mean, its standard error, and its degrees of freedom."""
    ordered, cut = sorted(values), int(_TRIM * len(values))
    kept = ordered[cut : len(ordered) - cut]
    if len(kept) == 1:
        return kept[0], math.inf, 0
    clamped = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = fmean(clamped)
    squares = sum((value - mean) ** 2 for value in clamped)
    return fmean(kept), math.sqrt(squares / (len(kept) * (len(kept) - 1))), len(kept) - 1
