"""Our own samples.json, which keeps every raw sample of a throughput stage."""

from collections.abc import Iterable, Iterator
from typing import Literal

from kernelgate.evidence.cases import Benchmark, Results
from kernelgate.evidence.cell import Record
from kernelgate.evidence.rows import Row
from kernelgate.formats.document import Document


class SamplesFile(Record):
    format: Literal[1] = 1
    name: str  # of its arch and suite
    device: str = ""
    rows: tuple[Row, ...]


def read(document: Document) -> Results | None:
    files = [SamplesFile.model_validate(each) for each in document.records if each.keys() >= {"format", "name", "rows"}]
    found = [each for file in files for each in as_benchmarks(file.name, file.device, file.rows)]
    return Results(benchmarks=found) if files else None


def as_benchmarks(prefix: str, device: str, rows: Iterable[Row]) -> Iterator[Benchmark]:
    for row in rows:
        for role, arm in (("baseline", row.baseline), ("candidate", row.candidate)):
            if arm:
                name = f"{prefix}/{row.title}/{role}"
                yield Benchmark(name, arm.median, tuple(arm.by_round), device=device, mode=row.mode or "")
