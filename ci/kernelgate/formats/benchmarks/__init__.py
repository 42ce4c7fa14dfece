"""Readers of benchmark files, one for each format. A reader returns None for a file of another format.

All of them make their results with `benchmark`, so that no format can pass off a zero or a NaN as a time.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from kernelgate.evidence.cases import Benchmark, Spread
from kernelgate.formats.document import Malformed


def benchmark(
    name: object,
    *,
    samples: Sequence[object] = (),
    centre: object = None,
    deviation: object = None,
    count: object = None,
    scale: float = 1.0,
    error: object = "",
    rate: str = "",
    device: object = "",
) -> Benchmark:
    """`centre` is the file's own median or mean, and `deviation` its standard deviation. `scale` makes them seconds."""
    if not isinstance(name, str) or not (name := " ".join(name.split())):
        raise Malformed("a benchmark has no name")
    times = tuple(_float(sample) * scale for sample in samples)
    seconds = _float(centre) * scale if centre is not None else median(times) if times else math.nan
    if error or not all(0 < time < math.inf for time in (seconds, *times)):
        return Benchmark(
            str(name), None, error=str(error or "it has no positive, finite time"), device=str(device or "")
        )
    relative, runs = _float(deviation) * scale / seconds, _float(count)
    spread = Spread(relative, int(runs)) if 0 < relative < math.inf and 1 < runs < math.inf else None
    return Benchmark(name, seconds, times, spread, rate, device=str(device or ""))


def told_apart(benchmarks: Sequence[Benchmark], longer_names: Sequence[str]) -> list[Benchmark]:
    """Short names where they are unique in the file, and otherwise the longer ones."""
    uses = Counter(each.name for each in benchmarks)
    return [replace(b, name=long) if uses[b.name] > 1 else b for b, long in zip(benchmarks, longer_names, strict=True)]


def _float(value: object) -> float:
    try:
        return float(value) if isinstance(value, int | float | str) and not isinstance(value, bool) else math.nan
    except (ValueError, OverflowError):
        return math.nan
