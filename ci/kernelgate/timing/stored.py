"""Two sets of stored benchmarks. They were not interleaved, so an interval covers only the spread within each."""

import math
from collections.abc import Sequence
from statistics import median, stdev

from kernelgate.errors import UsageError
from kernelgate.evidence.cases import Benchmark
from kernelgate.evidence.rows import Interval, Row, Samples, Verdict
from kernelgate.timing.statistics import ERROR_RATE, around, t_quantile, verdict

_MEDIAN_ERROR = math.sqrt(math.pi / 2)  # a median's standard error over a mean's


def compare(old: Sequence[Benchmark], new: Sequence[Benchmark], threshold: float, *, any_device: bool) -> list[Row]:
    before, after = _by_name(old), _by_name(new)
    names = list(before | after)
    pairs = [(before[name][0], after[name][0]) for name in names if name in before and name in after]
    for a, b in pairs:
        if a.mode and b.mode and a.mode != b.mode:
            raise UsageError(f"{a.name} was timed in {a.mode} mode and in {b.mode} mode, which are never compared.")
    for runs in ([*before.get(name, ()), *after.get(name, ())] for name in names):
        if len(devices := sorted({each.device for each in runs if each.device})) > 1 and not any_device:
            raise UsageError(
                f"{runs[0].name} was timed on {' and on '.join(devices)}. --any-device compares them anyway."
            )
    alpha = ERROR_RATE / max(1, len(pairs))
    return [_row(name, _pooled(before.get(name, ())), _pooled(after.get(name, ())), threshold, alpha) for name in names]


def _by_name(benchmarks: Sequence[Benchmark]) -> dict[str, list[Benchmark]]:
    found: dict[str, list[Benchmark]] = {}
    for each in benchmarks:
        found.setdefault(each.name, []).append(each)
    return found


def _pooled(runs: Sequence[Benchmark]) -> Benchmark | None:
    """Several runs of a benchmark, as in a folder of files, are its samples. None with no run, or an errored one."""
    times = tuple(each.seconds for each in runs if each.seconds)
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
