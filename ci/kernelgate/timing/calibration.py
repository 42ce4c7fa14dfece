"""How often this machine's verdicts are right, on work whose answer is known."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Literal

from kernelgate.evidence.rows import Row, Verdict
from kernelgate.timing import ab
from kernelgate.timing.stopwatch import current_device

Scaled = Callable[[float], Callable[[], object]]  # from a share of the usual amount of work to that work
On = Literal["gpu", "host"]

SLOWDOWNS: dict[On, tuple[float, ...]] = {"gpu": (0, 0.02, 0.05), "host": (0, 0.1, 0.25)}
_FILL_MIB = (128, 512)


@dataclass(frozen=True)
class Trial:
    workload: str
    planted: float  # the slowdown that was aimed for; 0 for identical arms
    seconds: float  # of the baseline
    ratio: float
    noise_floor: float
    verdicts: dict[Verdict, int]
    seconds_to_verdict: float

    @property
    def rate(self) -> float:
        """Of false alarms for identical arms, and otherwise of detections."""
        alarms = self.verdicts.get(Verdict.SLOWER, 0) + (0 if self.planted else self.verdicts.get(Verdict.FASTER, 0))
        return alarms / sum(self.verdicts.values())


def calibrate(on: On, comparisons: int, seconds: float, progress: Callable[[str], None]) -> Iterator[Trial]:
    with _workloads(on) as workloads:
        for name, workload in workloads.items():
            # Part of a time is fixed, so a slowdown takes a little more extra work than its own share.
            slope = min(1, max(0.1, ((ab(workload(1), workload(1.25), on=on, samples=40).ratio or 1) - 1) / 0.25))
            for extra in SLOWDOWNS[on]:
                progress(f"{name}, {extra:.0%} slower")
                compare = partial(ab, workload(1), workload(1 + extra / slope), on=on, seconds=seconds)
                yield trial(name, extra, compare, comparisons)


def trial(name: str, extra: float, compare: Callable[[], Row], comparisons: int) -> Trial:
    rows, durations = [], []
    for _ in range(comparisons):
        started = time.perf_counter()
        rows.append(compare())
        durations.append(time.perf_counter() - started)
    return Trial(
        workload=name,
        planted=extra,
        seconds=median(row.baseline.median for row in rows if row.baseline),
        ratio=median(row.ratio or 1 for row in rows),
        noise_floor=median(row.noise_floor or 0 for row in rows),
        verdicts=dict(Counter(row.verdict for row in rows)),
        seconds_to_verdict=median(durations),
    )


@contextmanager
def _workloads(on: On) -> Iterator[dict[str, Scaled]]:
    if on == "host":
        yield {"a Python loop": lambda share: lambda: sum(range(int(100_000 * share)))}
        return
    # Filling memory needs no compiler, and its amount can be set to a fraction of a percent.
    backend, _ = current_device()
    buffer = backend.allocate(2 * max(_FILL_MIB) << 20)

    def fill(mib: int, share: float) -> Callable[[], None]:
        return partial(backend.fill, buffer, 1, int(mib * share * 256) * 4096)

    try:
        yield {f"filling {mib} MiB": partial(fill, mib) for mib in _FILL_MIB}
    finally:
        backend.free(buffer)
