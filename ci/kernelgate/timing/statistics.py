"""From samples to a ratio, an interval and a verdict: for interleaved rounds, and for stored benchmarks.

All of it works on logarithms, where a ratio is a difference.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import PurePath
from statistics import fmean, median, stdev

from kernelgate.errors import GateError, UsageError
from kernelgate.evidence.rows import Benchmark, Interval, Row, Samples, Verdict, unit_of, verdict_of

ERROR_RATE = 0.01  # the chance that any interval of a run misses its true ratio
_TRIM = 0.2  # of the rounds at each end: an interrupt or a neighbour spoils a round by any amount
_WIDEST = 50.0  # two rounds can give an interval that a float cannot hold
_CLEAR_FACTOR = 2.0  # a gap between the sides that needs no interval
_CLEAR_MARGIN = 1.5  # with a large threshold, the gap must also be this many times the allowed ratio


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
    return verdict_of(interval, threshold) if interval else Verdict.INCONCLUSIVE


def judge(
    estimate: Estimate, baseline: Sequence[float], candidate: Sequence[float], threshold: float, *, is_memory: bool
) -> Verdict:
    """By the interval. Where that says nothing, by the gap between all of one side's samples and all of the other's."""
    if is_memory and estimate.interval is None:  # memory does not scatter as time does
        return verdict((estimate.ratio, estimate.ratio), threshold)
    if (found := verdict(estimate.interval, threshold)) is not Verdict.INCONCLUSIVE:
        return found
    gap = max(_CLEAR_FACTOR, _CLEAR_MARGIN * (1 + threshold)) * (1 - 1e-9)  # exactly twice counts, however it rounds
    if min(candidate) >= gap * max(baseline):
        return Verdict.SLOWER
    return Verdict.FASTER if min(baseline) >= gap * max(candidate) else Verdict.INCONCLUSIVE


def shared_unit(name: str, units: Iterable[str | None]) -> str | None:
    """The last of a row's units. They must all measure the same thing. None is a time or a rate, but not memory."""
    written = list(dict.fromkeys(units))
    known = [text for text in written if text]
    has_memory = any(unit_of(text).kind == "memory" for text in known)
    by_quantity = {unit.quantity: unit for unit in map(unit_of, written if has_memory else known)}
    if len(by_quantity) > 1:
        found = " and in ".join(f"{unit.text} ({unit.kind})" for unit in by_quantity.values())
        message = f"{name} is given in {found}. These units cannot be compared: make both sides report the same one."
        raise GateError("different-units", message)
    return known[-1] if known else None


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
    before, after = map(_by_name, _tables_apart(old, new))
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
    return [_row(name, before.get(name, ()), after.get(name, ()), threshold, alpha) for name in names]


_NUMBERED_RUN = re.compile(r"(?i)(?:.*(?:run|rep|repeat|trial|sample|round)|results?|bench|out)?[-_ ]?\d+")


def _tables_apart(old: Sequence[Benchmark], new: Sequence[Benchmark]) -> list[list[Benchmark]]:
    """forward.csv and backward.csv may use the same row names. If both sides have such files, theirs join the names."""
    stems = {file: PurePath(file).stem for file in {found.table_file for found in (*old, *new)} if file}
    stems = {file: stem for file, stem in stems.items() if not _NUMBERED_RUN.fullmatch(stem)}
    before, after = (
        {name: {stems[run.table_file] for run in runs if run.table_file in stems} for name, runs in by_name.items()}
        for by_name in (_by_name(old), _by_name(new))
    )
    shared = {name for name, own in before.items() if own & after.get(name, set()) and len(own | after[name]) > 1}
    return [
        [
            replace(run, name=f"{stems[run.table_file]}: {run.name}")
            if run.name in shared and run.table_file in stems
            else run
            for run in side
        ]
        for side in (old, new)
    ]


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


def _row(
    name: str, old_runs: Sequence[Benchmark], new_runs: Sequence[Benchmark], threshold: float, alpha: float
) -> Row:
    measured_in = shared_unit(name, (run.measured_in for run in (*old_runs, *new_runs) if run.seconds))
    old, new = _pooled(old_runs), _pooled(new_runs)
    baseline, candidate = _samples("old", old), _samples("new", new)
    judged, estimate = Verdict.ADDED if candidate else Verdict.MISSING, None
    if old and new and baseline and candidate:
        ratio = candidate.median / baseline.median
        estimate = Estimate(ratio, _welch(ratio, _variance(old), _variance(new), alpha))
        seen = _seen(old, baseline.median), _seen(new, candidate.median)
        judged = judge(estimate, *seen, threshold, is_memory=unit_of(measured_in).kind == "memory")
    return Row(
        name=name,
        verdict=judged,
        **(vars(estimate) if estimate else {}),
        threshold=threshold,
        measured_in=measured_in,
        baseline=baseline,
        candidate=candidate,
    )


def _seen(found: Benchmark, centre: float) -> Sequence[float]:
    """Its samples. Where only their spread was kept, two deviations to either side."""
    return found.samples or around(math.log(centre), 2 * found.spread.relative_deviation if found.spread else 0)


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
