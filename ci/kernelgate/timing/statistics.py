"""From samples to a ratio, an interval and a verdict: for interleaved rounds, and for stored benchmarks.

All of it works on logarithms, where a ratio is a difference.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median, stdev

from kernelgate.errors import UsageError
from kernelgate.evidence.rows import Benchmark, Interval, Row, Samples, Verdict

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
    return min(math.log(b / a) for a, b in pairwise(sorted({seconds for samples in arms for seconds in samples})))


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


_MEDIAN_ERROR = math.sqrt(math.pi / 2)  # a median's standard error over a mean's


def compare_stored(
    old: Sequence[Benchmark], new: Sequence[Benchmark], threshold: float, *, any_device: bool
) -> list[Row]:
    """Stored runs were not interleaved, so an interval covers only the spread within each run."""
    before, after = _by_name(old), _by_name(new)
    names = list(before | after)
    pairs = [(before[name][0], after[name][0]) for name in names if name in before and name in after]
    for a, b in pairs:
        if a.mode and b.mode and a.mode != b.mode:
            raise UsageError(f"{a.name} was timed in {a.mode} mode and in {b.mode} mode, which are never compared.")
    for runs in ([*before.get(name, ()), *after.get(name, ())] for name in names):
        if len(devices := sorted({run.device for run in runs if run.device})) > 1 and not any_device:
            raise UsageError(
                f"{runs[0].name} was timed on {' and on '.join(devices)}. --any-device compares them anyway."
            )
    alpha = ERROR_RATE / max(1, len(pairs))
    return [_row(name, _pooled(before.get(name, ())), _pooled(after.get(name, ())), threshold, alpha) for name in names]


def _by_name(benchmarks: Sequence[Benchmark]) -> dict[str, list[Benchmark]]:
    found: dict[str, list[Benchmark]] = {}
    for benchmark in benchmarks:
        found.setdefault(benchmark.name, []).append(benchmark)
    return found


def _pooled(runs: Sequence[Benchmark]) -> Benchmark | None:
    """Several runs of a benchmark, as in a folder of files, are its samples. None with no run, or an errored one."""
    times = tuple(run.seconds for run in runs if run.seconds)
    if not times or len(times) < len(runs):
        return None
    return runs[0] if len(runs) == 1 else Benchmark(runs[0].name, median(times), times)


def _row(name: str, old: Benchmark | None, new: Benchmark | None, threshold: float, alpha: float) -> Row:
    baseline, candidate = _samples("old", old), _samples("new", new)
    if not (old and new and baseline and candidate):
        absent = Verdict.ADDED if candidate else Verdict.MISSING
        return Row(name=name, verdict=absent, threshold=threshold, baseline=baseline, candidate=candidate)
    ratio = candidate.median / baseline.median
    interval = _welch(ratio, _variance(old), _variance(new), alpha)
    return Row(
        name=name,
        verdict=verdict(interval, threshold),
        ratio=ratio,
        interval=interval,
        threshold=threshold,
        baseline=baseline,
        candidate=candidate,
    )


def _samples(arm: str, found: Benchmark | None) -> Samples | None:
    return Samples(arm=arm, rounds=((found.seconds,),)) if found and found.seconds else None


def _variance(found: Benchmark) -> tuple[float, int] | None:
    """The variance of log(median), and its degrees of freedom."""
    if len(set(found.samples)) > 1:
        deviation, count = stdev(map(math.log, found.samples)), len(found.samples)
    elif found.spread:
        deviation, count = found.spread.relative_deviation, found.spread.samples
    else:
        return None
    return (_MEDIAN_ERROR * deviation) ** 2 / count, count - 1


def _welch(ratio: float, a: tuple[float, int] | None, b: tuple[float, int] | None, alpha: float) -> Interval | None:
    if not (a and b and a[0] and b[0]):
        return None
    variance = a[0] + b[0]
    freedom = 1 / ((a[0] / variance) ** 2 / a[1] + (b[0] / variance) ** 2 / b[1])
    return around(math.log(ratio), t_quantile(freedom, alpha) * math.sqrt(variance))
