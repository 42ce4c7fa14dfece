"""A CSV table or JSON list of name, value and unit. Rows of one name are its samples."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from kernelgate.evidence.cases import Benchmark, Results
from kernelgate.formats.benchmarks import benchmark
from kernelgate.formats.document import Document, Malformed, Table, decimal_mark, number, to_seconds

_COLUMNS = ("name", "value", "unit")
_FIRST_TOKEN = "first_token_seconds"  # becomes a row of its own, with its own verdict
Entries = Iterator[tuple[str, dict[str, Any]]]  # each with its place in the file


def read(document: Document) -> Results | None:
    records = [each for record in document.records for each in _listed(record) if isinstance(each, dict)]
    mark: str | None = "."
    if any(record.keys() >= set(_COLUMNS) for record in records):
        entries: Entries = ((f"entry {at}", record) for at, record in enumerate(records, 1))
    elif table := document.table(*_COLUMNS):
        entries, mark = _lines(table), decimal_mark((line.cells["value"] for line in table.lines), table.delimiter)
    else:
        return None

    found: dict[str, list[tuple[float, str]]] = {}
    for place, entry in entries:
        try:
            name, value, unit = (_filled(entry, column) for column in _COLUMNS)
            amount = _amount(value, mark)
            seconds, is_rate = to_seconds(amount, str(unit))
            first_token = [_amount(entry[_FIRST_TOKEN], mark)] if entry.get(_FIRST_TOKEN) not in (None, "") else []
        except Malformed as error:
            raise Malformed(f"{place}: {error}") from None
        found.setdefault(str(name), []).append((seconds, f"{amount:g} {unit}" if is_rate else ""))
        for waited in first_token:
            found.setdefault(f"{name}, to first token", []).append((waited, ""))
    return Results(benchmarks=[_fold(name, samples) for name, samples in found.items()])


def _amount(value: Any, mark: str | None) -> float:
    return float(value) if type(value) in (int, float) else number(str(value), mark)


def _listed(record: dict[str, Any]) -> list[Any]:
    inner = record.get("benchmarks")
    return inner if isinstance(inner, list) else [record]


def _lines(table: Table) -> Entries:
    for stray in table.strays:
        raise Malformed(
            f"line {stray} has other columns than the header. Quote a cell that holds a {table.delimiter!r}"
        )
    return ((f"line {line.number}", line.cells) for line in table.lines)


def _filled(entry: dict[str, Any], column: str) -> Any:
    if entry.get(column) in (None, ""):
        raise Malformed(f"its {column} is missing")
    return entry[column]


def _fold(name: str, samples: list[tuple[float, str]]) -> Benchmark:
    middle = median(seconds for seconds, _ in samples)
    rate = min(samples, key=lambda sample: abs(sample[0] - middle))[1]
    return benchmark(name, samples=[seconds for seconds, _ in samples], rate=rate)
