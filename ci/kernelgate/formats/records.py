"""Tables that are not drawn as tables: lists of labelled figures, and JSON records."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from kernelgate.formats.cells import figure, is_absent, label_and_unit, names_units
from kernelgate.formats.grids import Grid

_LABELLED = re.compile(r"\s{0,40}(\w[^:|]{0,80}?) {0,40}[:=]\s+(\S.{0,200})")
_BANNER = re.compile(r"[-=*#]{3,} ?(.{0,80}?) ?[-=*#]*")
_COUNTED = re.compile(r"([\d.]+) ((?:\w+ ){0,2})(\S+)")  # "1913.92 total tokens/s"
_SPEED_WORDS = re.compile(r"(?i)latenc|throughput|bandwidth|bench")
# The fields of `vllm bench`, which state no unit.
_UNITS = {"latencies": "s", "avg_latency": "s", "elapsed_time": "s", "duration": "s"}
_UNITS |= {"request_throughput": "requests/s", "output_throughput": "tokens/s", "total_token_throughput": "tokens/s"}


def labelled_lists(text: str, *, only_benchmarks: bool) -> Iterator[Grid]:
    """Runs of lines such as "Mean TTFT (ms): 33.5" or "softmax: 1.2 ms". A single figure is a sentence, and no list."""
    lines = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    for is_listed, run in groupby(lines, lambda line: bool(_LABELLED.fullmatch(line[1]) or _BANNER.fullmatch(line[1]))):
        for grid in _lists(list(run)) if is_listed else ():
            if _is_benchmark(grid) or (not only_benchmarks and len(_speeds(grid)) > 1):
                yield grid


def _lists(lines: Sequence[tuple[int, str]]) -> Iterator[Grid]:
    """A banner of equals signs, or a label that comes again, begins the next list."""
    title, start, cells = "", lines[0][0], dict[str, str]()
    for number, line in lines:
        found = _LABELLED.fullmatch(line)
        labelled = dict(_figures(found[1], found[2])) if found else {}
        if line.startswith("===") or not cells.keys().isdisjoint(labelled):
            if cells:
                yield Grid(list(cells), start, [list(cells.values())], [start], title=title, is_record=True)
            title, start, cells = "" if cells else title, number, {}
        if not found and not cells:
            title = line.strip("-=*# ") or title
        cells |= labelled
    if cells:
        yield Grid(list(cells), start, [list(cells.values())], [start], title=title, is_record=True)


def _figures(label: str, text: str) -> Iterator[tuple[str, str]]:
    if (found := figure(text)) or is_absent(text):
        if (found and found.unit) or label_and_unit(label)[1]:
            yield label, text
    elif all(parts := [_COUNTED.fullmatch(part) for part in text.split(", ")]):
        yield from ((f"{label} {part[2]}({part[3]})", part[1]) for part in parts if part)


def _speeds(grid: Grid) -> list[str]:
    """The kind of each time and rate."""
    found = zip(grid.header, map(figure, grid.rows[0]), strict=True)
    units = [(cell and cell.unit) or label_and_unit(label)[1] for label, cell in found]
    return [unit.kind for unit in units if unit and unit.kind != "memory"]


def _is_benchmark(grid: Grid) -> bool:
    """And not the times that a build or a server notes in passing."""
    speeds = _speeds(grid)
    if speeds and _SPEED_WORDS.search(grid.title):
        return True
    return len(speeds) > 1 and ("rate" in speeds or any(map(_SPEED_WORDS.search, grid.header)))


def json_tables(records: Sequence[Mapping[str, Any]], *, only_benchmarks: bool) -> Iterator[Grid]:
    """Records with the same fields are a table, if a field gives a unit. A record alone is a list of figures."""
    by_fields: dict[tuple[str, ...], list[Mapping[str, Any]]] = {}
    for record in records:
        by_fields.setdefault(tuple(record), []).append(record)
    for fields, alike in by_fields.items():
        is_vllm = not {"avg_latency", "request_throughput", "tokens_per_second"}.isdisjoint(fields)
        names = {name: f"{name} ({_UNITS[name]})" if is_vllm and name in _UNITS else name for name in fields}
        measured = [name for name in fields if label_and_unit(names[name])[1]]
        if any(map(names_units, fields)):
            yield _grid(alike, names, is_record=False)
        elif measured and (len(alike) == 1 or is_vllm):
            kept = [name for name in measured if name != "avg_latency" or "latencies" not in fields]
            for record in alike:
                grid = _grid([record], {name: names[name] for name in kept}, is_record=True)
                if grid.rows and (is_vllm or _is_benchmark(grid)):
                    yield grid
        elif measured and not only_benchmarks:
            yield _grid(alike, names, is_record=False)


def _grid(records: Sequence[Mapping[str, Any]], names: Mapping[str, str], *, is_record: bool) -> Grid:
    """A record's lists of equal length are its rows. In a table of several records, only if it has two such lists."""
    grid = Grid(list(names.values()), 1, separator=",", is_record=is_record)
    for number, record in enumerate(records, 1):
        values = [record[name] for name in names]
        lengths = [len(value) for value in values if isinstance(value, list)]
        is_spread = len(set(lengths)) == 1 and (is_record or len(lengths) > 1)
        columns = [value if is_spread and isinstance(value, list) else None for value in values]
        fixed = [_text(value) if column is None else "" for value, column in zip(values, columns, strict=True)]
        for at in range(lengths[0] if is_spread else 1):
            grid.rows.append(
                [_text(column[at]) if column else text for text, column in zip(fixed, columns, strict=True)]
            )
            grid.lines.append(number)
    return grid


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
