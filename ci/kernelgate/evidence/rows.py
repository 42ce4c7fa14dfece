"""Rows of a throughput table, with what was sampled and what that shows, and the benchmarks of result files."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from statistics import geometric_mean, median
from typing import Annotated, Literal

from pydantic import Field

from kernelgate.evidence import digits
from kernelgate.evidence.cell import Record
from kernelgate.evidence.units import SECONDS, Unit, find_unit

DEVICE_THRESHOLD, HOST_THRESHOLD = 0.01, 0.05
PEER_SECONDS = 5.0
FURTHER_PEERS = "further peers"  # stands for those that a row could not even list

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Interval = tuple[Positive, Positive]
Seconds = Annotated[tuple[Positive, ...], Field(min_length=1)]


def read_threshold(given: object) -> float:
    """From 5% or 0.05. A bare 5 is refused, because as a share it would let almost any slowdown pass."""
    text = str(given)
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ValueError(f'found "{text}", expected a positive share such as 5% or 0.05')
    if number >= 1 and not text.endswith("%"):
        raise ValueError(f"{text} would mean {number:.0%}. Write {text}%, or a share such as 0.05")
    return number / 100 if text.endswith("%") else number


class Mode(StrEnum):
    """The state that each sample starts from. Times of different modes are never compared."""

    FLUSHED = "flushed"  # warmed up, caches flushed
    HOT = "hot"  # warmed up, caches filled by the same work
    COLD = "cold"  # no warm-up


class Timing(Record):
    """How each process samples. None: as many as it takes."""

    mode: Mode = Mode.FLUSHED
    warm_ups: int | None = None
    samples: int | None = None


class Verdict(StrEnum):
    FASTER = "faster"
    SLOWER = "slower"
    SAME = "same"
    INCONCLUSIVE = "inconclusive"
    ADDED = "added"
    MISSING = "missing"


class Work(Record):
    """How much one run of a row does."""

    flops: Positive | None = None
    bytes: Positive | None = None
    tokens: Positive | None = None


class Conditions(Record):
    """The GPU's state, as far as its driver tells."""

    core_mhz: int | None = None
    memory_mhz: int | None = None
    throttled_by: tuple[str, ...] = ()
    processes: int | None = None


class Turn(Record):
    """One arm's samples of one row in one round."""

    seconds: Seconds
    arm: str = ""
    route: str | None = None  # None: nothing proves which kernels ran
    kernels: tuple[str, ...] = ()
    peak_bytes: int | None = None
    warm_ups: int | None = None  # None: as many as it took
    work: Work = Work()
    conditions: Conditions | None = None
    measured_in: str | None = None  # as in a row


class Samples(Record):
    arm: str
    route: str | None = None
    kernels: tuple[str, ...] = ()
    peak_bytes: int | None = None
    warm_ups: int | None = None
    rounds: Annotated[tuple[Seconds, ...], Field(min_length=1)]

    @property
    def by_round(self) -> list[float]:
        """One figure a round: the unit of the statistics."""
        return [median(seconds) for seconds in self.rounds]

    @property
    def median(self) -> float:
        return median(self.by_round)


class LostPeer(Record):
    """Why a peer gave no time."""

    code: str  # of the problem
    cause: str
    module: str | None = None  # the one that it could not import. None: it failed in another way

    def __str__(self) -> str:
        return f"the peer {'failed' if self.module is None else 'cannot be imported'}: {self.cause}"


class Row(Record):
    name: str
    verdict: Verdict
    ratio: Positive | None = None  # candidate time over baseline time
    interval: Interval | None = None
    noise_floor: float | None = None  # how far from 1 the baseline against itself may be
    threshold: float
    precision: float | None = None  # how far to either side of the ratio its interval was asked to reach, at most
    accepted: str | None = None  # why a slowdown is kept
    against: str | None = None  # the git ref that is its baseline
    peer: str | None = None  # the peer that is its baseline
    lost: LostPeer | None = None
    mode: Mode | None = None
    unit: Literal["block", "process"] | None = None
    # The unit that the benchmark gave, such as GB/s or MiB. The samples are its cost: seconds, or bytes for memory.
    measured_in: str | None = None
    work: Work = Work()
    conditions: tuple[Conditions, ...] = ()  # each state that was seen
    baseline: Samples | None = None
    candidate: Samples | None = None
    control: Samples | None = None  # the baseline again

    @property
    def title(self) -> str:
        other = self.against or self.peer
        return f"{self.name} against {other}" if other else self.name

    @property
    def is_outside(self) -> bool:
        """Whether its baseline is another library's kernel. Such a row is held only to floors."""
        return bool(self.lost or (self.peer and self.baseline and self.baseline.route is None))

    @property
    def is_proven(self) -> bool:
        return all(arm.route is not None for arm in (None if self.is_outside else self.baseline, self.candidate) if arm)

    def rate(self, amount: float | None) -> float | None:
        """How much of `amount` the candidate does in a second."""
        return amount / self.candidate.median if amount and self.candidate else None

    @property
    def is_memory(self) -> bool:
        return unit_of(self.measured_in).kind == "memory"

    @property
    def reach(self) -> float | None:
        """How uncertain its figures are, as a share. None: unknown."""
        return digits.relative_reach(self.interval) if self.interval else 0 if self.is_memory else None

    @property
    def is_imprecise(self) -> bool:
        """Whether its interval is wider than was asked for."""
        return self.precision is not None and (self.reach is None or self.reach > math.log1p(self.precision))

    @property
    def shortfall(self) -> str:
        """What was asked of it and was not measured. Empty if there is nothing."""
        if self.lost:
            return str(self.lost)
        if not (self.precision and self.is_imprecise):
            return ""
        reached = "no interval" if self.reach is None else f"±{math.ceil(1000 * math.expm1(self.reach)) / 10:g}%"
        return f"±{100 * self.precision:g}% was asked for, and the budget gave {reached}"

    @property
    def decimals(self) -> int:
        """Of its ratio: those that the interval supports, and more if the rounded interval would hide the verdict."""
        least = digits.ratio_decimals(self.ratio or 1, self.reach)
        if not self.interval:
            return least
        true = verdict_of(self.interval, self.threshold)
        shown = ((places, digits.widened(self.interval, places)) for places in range(least, least + 3))
        return next((places for places, interval in shown if verdict_of(interval, self.threshold) is true), least)

    @property
    def verdict_note(self) -> str:
        """What "slower" and "faster" mean for memory."""
        notes = {Verdict.SLOWER: "more memory", Verdict.FASTER: "less memory"}
        return notes.get(self.verdict, "") if self.is_memory else ""

    def ratio_text(self) -> str:
        """The ratio with its interval, such as "1.12 (1.09 to 1.15)". Empty for a row that one side lacks."""
        ratio = digits.ratio_text(self.ratio, self.decimals) if self.ratio else ""
        return ratio + (f" ({digits.interval_text(self.interval, self.decimals)})" if self.interval else "")

    def value_text(self, arm: Samples | None) -> str:
        """The baseline's or the candidate's value with its unit, such as "1.25 ms", "830 GB/s" or "96 MiB"."""
        return digits.cost_text(arm.median, unit_of(self.measured_in), self.reach) if arm else ""

    def __str__(self) -> str:
        note = f" ({self.verdict_note})" if self.verdict_note else ""
        ratio = f", ratio {self.ratio_text()}" if self.ratio else ""
        noise = f", noise floor {self.noise_floor:.2%}" if self.noise_floor is not None else ""
        return f"{self.title}: {self.verdict}{note}{ratio}{noise}" + (f"; {self.shortfall}" if self.shortfall else "")


def unit_of(measured_in: str | None) -> Unit:
    return (find_unit(measured_in) if measured_in else None) or SECONDS


def verdict_of(interval: Interval, threshold: float) -> Verdict:
    (low, high), limit = interval, 1 + threshold
    if low > limit:
        return Verdict.SLOWER
    if high < 1 / limit:
        return Verdict.FASTER
    return Verdict.SAME if low >= 1 / limit and high <= limit else Verdict.INCONCLUSIVE


def time_rows(rows: Iterable[Row]) -> list[Row]:
    """Those with a ratio of times. A rate gives one too, and memory does not."""
    return [row for row in rows if row.ratio and not row.is_memory]


def shortfalls(rows: Iterable[Row]) -> list[str]:
    """A line for each peer that gave no time, and for each precision that was not reached."""
    same: dict[tuple[str | None, str], list[Row]] = {}
    for row in sorted((row for row in rows if row.shortfall), key=lambda row: not row.lost):
        same.setdefault((row.against or row.peer, row.shortfall), []).append(row)
    return [
        f"{first.title}{f', and {len(others)} more' if others else ''}: {first.shortfall}"
        for first, *others in same.values()
    ]


def geomean(rows: Iterable[Row]) -> float | None:
    ratios = [row.ratio for row in time_rows(rows) if row.ratio]
    return geometric_mean(ratios) if ratios else None


@dataclass(frozen=True)
class Spread:
    """How much a benchmark varied, where its file keeps no samples."""

    relative_deviation: float
    samples: int


@dataclass(frozen=True)
class Benchmark:
    name: str
    # The median, else the mean. For a rate, the time of one byte, token or FLOP; for memory, bytes. None: errored.
    seconds: float | None
    samples: tuple[float, ...] = ()
    spread: Spread | None = None
    rate: str = ""  # as the file gives it, such as "404.67 tokens/s"
    error: str = ""
    device: str = ""
    mode: str = ""
    measured_in: str | None = "s"  # None: stored with no unit, so a time or a rate
    table_file: str = ""  # the file of a table's row, whose name another table may use too

    @property
    def work(self) -> Work:
        """What is done in its `seconds`, as far as its rate tells."""
        if counts := unit_of(self.measured_in).counts:
            field = {"bytes": "bytes", "FLOP": "flops", "tokens": "tokens"}.get(counts)
            return Work.model_validate({field: 1} if field else {})
        speed = float(self.rate.split()[0]) if self.rate.endswith(" tokens/s") else 0
        return Work(tokens=round(speed * (self.seconds or 0)) or None)

    @property
    def is_memory(self) -> bool:
        return unit_of(self.measured_in).kind == "memory"
