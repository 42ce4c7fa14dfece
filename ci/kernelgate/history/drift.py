"""Finds the changes in one series, and adds them up to its drift. docs/history.md describes the method.

All of it works on logarithms, where a ratio is a difference.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from kernelgate.errors import MachineFault
from kernelgate.history.files import Acceptance
from kernelgate.history.series import Point, Series

Floats = NDArray[np.float64]

# How many standard errors make a change. Every stretch of a series is tried, and again after each run, so both are
# large. benchmarks/history.py measures what they give.
_CHAIN_ERRORS, _STEP_ERRORS = 5.0, 4.0
_ALLOWED_ERRORS = 3.0  # a paired ratio that is further from a jump rules it out
_FEW_POINTS = 12  # the noise of a short series can be small by luck, so with this many points it is doubled
LEAST_POINTS = 3  # on each side of a step in absolute times. Fewer may be outliers
_LEAST_ERROR = 1e-6  # the stored figures are rounded
_LENGTH_GROWTH = 1.1  # from one length of stretch that is tried to the next


@dataclass(frozen=True)
class Change:
    start: int  # the last point before it
    end: int  # the first point that has all of it
    size: float  # the logarithm of its ratio
    basis: Literal["paired", "absolute"]


@dataclass(frozen=True)
class Trend:
    points: Sequence[Point]  # with one for each base commit that has no run of its own
    levels: Floats  # each point's cost with the noise taken out
    changes: Sequence[Change]
    threshold: float
    gaps: int  # points that no paired ratio joins to an earlier one, the first excepted
    accepted: tuple[int, Acceptance] | None = None  # the newest acceptance, and its point

    @property
    def best(self) -> int:
        """The last of the fastest points since the acceptance."""
        own = self.levels[self.accepted[0] if self.accepted else 0 :]
        return len(self.levels) - 1 - int(np.argmin(own[::-1]))

    @property
    def drift(self) -> float:
        return float(self.levels[-1] / self.levels[self.best])

    @property
    def has_drifted(self) -> bool:
        return self.drift > (1 + self.threshold) * (1 + _LEAST_ERROR)

    @property
    def basis(self) -> str:
        return "absolute" if self.gaps == len(self.points) - 1 else "mixed" if self.gaps else "paired"

    @property
    def is_too_short(self) -> bool:
        """Whether no change could have been found."""
        return self.basis == "absolute" and len(self.points) < 2 * LEAST_POINTS


def trend_of(series: Series, threshold: float | None = None) -> Trend:
    points, bases = _linked(series.points)
    accepted = _newest_acceptance(points, series.acceptances)
    costs = np.log([point.cost for point in points])
    paired = _paired_changes(points, bases, accepted[0] if accepted else 0)
    changes = [change for change in paired if not _is_bias(change, points, costs)]
    gaps = bases.count(None) - 1
    if gaps or points[-1].run.setup.card:  # otherwise no step would count
        explained = _summed(changes, len(points))
        steps = _absolute_steps(costs - explained, [point.run.setup.card for point in points])
        changes += [step for step, jump in steps if _is_of_the_code(step, jump, points, bases, explained)]
    levels = _summed(changes, len(points))
    levels = np.exp(levels + np.median(costs - levels))
    changes.sort(key=lambda change: change.end)
    return Trend(points, levels, changes, threshold or series.threshold, gaps, accepted)


def _linked(measured: Sequence[Point]) -> tuple[list[Point], list[int | None]]:
    """The points, and for each the index of the point that it was compared with."""
    points, bases, point_of = list[Point](), list[int | None](), dict[str, int]()

    def add(point: Point, base: int | None) -> None:
        earlier = point_of.get(point.run.commit)
        # A commit keeps its first paired point, so that timing it again adds no noise to the chain.
        if earlier is None or (bases[earlier] is None and point.run.against != point.run.commit):
            point_of[point.run.commit] = len(points)
        points.append(point)
        bases.append(base)

    for point in measured:
        base = point.run.against if point.ratio else None
        if base and base not in point_of:
            add(Point(point.run._replace(commit=base, against=None), point.baseline), None)
        add(point, point_of[base] if base else None)
    return points, bases


def _newest_acceptance(points: Sequence[Point], acceptances: Sequence[Acceptance]) -> tuple[int, Acceptance] | None:
    by_run = {(acceptance.commit, acceptance.finished): acceptance for acceptance in acceptances}
    runs = reversed(list(enumerate((point.run.commit, point.run.finished) for point in points if by_run)))
    return next(((index, by_run[run]) for index, run in runs if run in by_run), None)


def _summed(changes: Sequence[Change], count: int) -> Floats:
    """A change over several points is spread evenly."""
    steps = np.zeros(count)
    for change in changes:
        steps[change.start + 1 : change.end + 1] += change.size / (change.end - change.start)
    return np.cumsum(steps)


def _paired_changes(points: Sequence[Point], bases: Sequence[int | None], accepted: int) -> Iterator[Change]:
    """A chain of noisy ratios is a random walk. So a stretch counts only if it moves further than its links explain."""
    if not (errors := [point.error for point, base in zip(points, bases, strict=True) if base is not None]):
        return
    # An error from a few rounds can be small by luck.
    least, passed_on = max(float(np.median(errors)), _LEAST_ERROR), set(bases)
    # A link's variance passes on to every later link that builds on it. Otherwise it is that point's own.
    chain, walked, own = [0.0], [0.0], np.zeros(len(points))
    for index, (point, base) in enumerate(zip(points[1:], bases[1:], strict=True), 1):
        variance = 0 if base is None else max(point.error, least) ** 2
        start = index - 1 if base is None else base
        chain.append(chain[start] + (0 if base is None else math.log(point.ratio or 1)))
        walked.append(walked[start] + variance * (index in passed_on))
        own[index] = own[start] if base is None else variance * (index not in passed_on)

    sizes, of_neighbours = np.diff(chain), own[1:] + own[:-1]
    is_step = np.abs(sizes) > _CHAIN_ERRORS * np.sqrt(np.abs(np.diff(walked)) + of_neighbours + _LEAST_ERROR**2)
    yield from (Change(int(at), int(at) + 1, float(sizes[at]), "paired") for at in np.flatnonzero(is_step))

    # What is left may still creep. Taking a step out leaves its noise in all later points.
    rest = np.cumsum([0, *np.where(is_step, 0, sizes)])
    variances = np.array(walked) + np.cumsum([0, *np.where(is_step, of_neighbours, 0)])
    pending = [(0, accepted), (accepted, len(points) - 1)]
    while pending:
        first, last = pending.pop()
        if found := _clearest_stretch(*(values[first : last + 1] for values in (rest, variances, own))):
            start, end = first + found[0], first + found[1]
            yield Change(start, end, float(rest[end] - rest[start]), "paired")
            pending += [(first, start), (end, last)]


def _clearest_stretch(chain: Floats, walked: Floats, own: Floats) -> tuple[int, int] | None:
    """The two points that lie most standard errors apart, if that is enough."""
    most, found, length = _CHAIN_ERRORS, None, len(chain) - 1
    while length > 1:
        variances = np.abs(walked[length:] - walked[:-length]) + own[length:] + own[:-length] + _LEAST_ERROR**2
        scores = np.abs(chain[length:] - chain[:-length]) / np.sqrt(variances)
        if scores[start := int(np.argmax(scores))] > most:
            most, found = scores[start], (start, start + length)
        length = int(length / _LENGTH_GROWTH)
    return found


def _is_bias(change: Change, points: Sequence[Point], costs: Floats) -> bool:
    """A small bias of every ratio adds up as creep does. But creep shows in the times too, if the machine stayed."""
    stretch = slice(change.start, change.end + 1)
    setup, *others = {point.run.setup for point in points[stretch]}
    if others or not setup.card or len(costs[stretch]) < 2 * LEAST_POINTS:
        return False
    (low, _), (_, later_high) = map(_median_interval, np.array_split(costs[stretch] / change.size, 2))
    return later_high - low < 1 / 4  # steady creep puts half of itself between the two halves


def _is_of_the_code(
    step: Change, jump: float | None, points: Sequence[Point], bases: Sequence[int | None], explained: Floats
) -> bool:
    """Whether a step in absolute times counts. Its place may be wrong by a point.

    Where there are paired ratios, it counts only if the machine stayed the same, and if a ratio allows its jump.
    """
    nearby = [(index, bases[index]) for index in (step.end - 1, step.end, step.end + 1)]
    if any(base is None for _, base in nearby):
        return True
    around = points[step.end - LEAST_POINTS : step.end + LEAST_POINTS]
    if jump is None or len({point.run.setup._replace(card="") for point in around}) > 1:
        return False
    return any(
        abs(math.log(points[index].ratio or 1) - (explained[index] - explained[base]) - jump)
        <= _ALLOWED_ERRORS * points[index].error
        for index, base in nearby
    )


def _absolute_steps(costs: Floats, cards: Sequence[str]) -> Iterator[tuple[Change, float | None]]:
    """ruptures proposes the steps. Then the least clear one is dropped, until all that are left are clear.

    With each comes the jump that one card's times make just there, if the cards are known. That is less than the
    step where the step stands for a stretch of creep.
    """
    if len(costs) < 2 * LEAST_POINTS:
        return
    try:
        from ruptures import KernelCPD
    except ModuleNotFoundError:
        raise MachineFault('finding steps in absolute times needs ruptures (kernelgate\'s extra "history").') from None
    from scipy.ndimage import median_filter

    names, card_of = np.unique(cards, return_inverse=True)
    if are_rented := len(names) > len(costs) / 2:  # such cards seldom come twice
        card_of[:] = 0
    differences = np.concatenate([np.diff(costs[card_of == card]) for card in np.unique(card_of)])
    differences = np.abs(differences - np.median(differences))  # a steady climb is no noise
    typical = np.sort(differences)[: -1 - len(differences) // 100]  # the largest may be the steps themselves
    noise = max(float(np.sqrt(np.mean(typical**2) / 2)), _LEAST_ERROR) * (1 + _FEW_POINTS / len(costs))
    smooth = median_filter(costs, 2 * LEAST_POINTS - 1, mode="mirror")
    proposed = KernelCPD("linear", LEAST_POINTS).fit((smooth - np.median(smooth)) / noise).predict(pen=_STEP_ERRORS**2)
    edges = [0, *map(int, proposed)]

    def sides(at: int) -> tuple[Floats, Floats]:
        """The costs before and after an edge, on the card that has most runs on both sides."""
        before, after = slice(edges[at - 1], edges[at]), slice(edges[at], edges[at + 1])
        card = np.argmax(np.minimum(*(np.bincount(card_of[side], minlength=len(names)) for side in (before, after))))
        return costs[before][card_of[before] == card], costs[after][card_of[after] == card]

    def clarity(at: int) -> float:
        """The gap between what the two medians can be, in standard errors."""
        before, after = sides(at)
        if min(len(before), len(after)) < LEAST_POINTS:
            return 0
        (low, high), (later_low, later_high) = _median_interval(before), _median_interval(after)
        return max(later_low - high, low - later_high) / (noise * math.sqrt(1 / len(before) + 1 / len(after)))

    scores = [math.inf, *map(clarity, range(1, len(edges) - 1)), math.inf]
    while scores[weakest := int(np.argmin(scores))] <= _STEP_ERRORS:
        del edges[weakest], scores[weakest]
        for neighbour in {weakest - 1, weakest} - {0, len(edges) - 1}:
            scores[neighbour] = clarity(neighbour)
    for at in range(1, len(edges) - 1):
        before, after = sides(at)
        step = Change(edges[at] - 1, edges[at], float(np.median(after) - np.median(before)), "absolute")
        jump = float(np.median(after[:LEAST_POINTS]) - np.median(before[-LEAST_POINTS:]))
        yield step, jump if cards[edges[at]] and not are_rented else None


def _median_interval(values: Floats) -> tuple[float, float]:
    """By ranks, so that it holds for any noise. With few values it is their extremes."""
    ordered, outside = np.sort(values), max(0, int(len(values) / 2 - math.sqrt(len(values))))
    return ordered[outside], ordered[-1 - outside]
