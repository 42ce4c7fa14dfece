"""What a program that we did not build has launched."""

from collections import Counter
from collections.abc import Iterable

from pydantic import Field, NonNegativeInt

from kernelgate.evidence.cell import Record


class Launches(Record):
    kernel: str = Field(min_length=1)
    count: NonNegativeInt = 1
    case: str | None = None
    rank: NonNegativeInt = 0
    labels: dict[str, str] = Field(default_factory=dict)
    arm: str = ""


def by_kernel(launches: Iterable[Launches]) -> Counter[str]:
    counts = Counter[str]()
    for each in launches:
        counts[each.kernel] += each.count
    return +counts


def summed(launches: Iterable[Launches]) -> list[Launches]:
    """Over the cases."""
    counts = Counter[tuple[str, str, int, tuple[tuple[str, str], ...]]]()
    for each in launches:
        counts[each.arm, each.kernel, each.rank, tuple(sorted(each.labels.items()))] += each.count
    return [
        Launches(arm=arm, kernel=kernel, rank=rank, labels=dict(labels), count=count)
        for (arm, kernel, rank, labels), count in sorted((+counts).items())
    ]
