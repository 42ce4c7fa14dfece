"""summary.json."""

from collections.abc import Iterator
from typing import Any

from kernelgate.collect.collection import Collection
from kernelgate.collect.gather import MERGED
from kernelgate.evidence.cell import Level, Status


def summarize(collection: Collection) -> dict[str, Any]:
    return {
        "format": 1,
        "generator": MERGED,
        "passed": not collection.problems,
        "problems": [problem.model_dump() for problem in collection.problems],
        "tests": collection.totals.model_dump(),
        "benchmarks": [
            {"name": each.name, "seconds": each.seconds} | ({"rate": each.rate} if each.rate else {})
            for each in collection.benchmarks
        ],
        "stages": list(_stages(collection)),
    }


def _stages(collection: Collection) -> Iterator[dict[str, Any]]:
    for each in collection.evidence:
        marks = {"flaky": each.flaky, "contributed": each.contributed, "attempt": each.manifest.origin.attempt}
        yield {**each.manifest.cell.model_dump(), "status": each.manifest.status, **marks}
    shown = {str(each.manifest.cell) for each in collection.evidence if not each.contributed}
    for gap in collection.gaps:
        if str(gap.cell) not in shown:
            yield {
                **gap.cell.model_dump(),
                "level": Level.BUILT,
                "status": Status.NOT_RUN,
                "flaky": False,
                "contributed": False,
            }
