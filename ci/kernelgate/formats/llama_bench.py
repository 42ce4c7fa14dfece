"""llama-bench, as JSON, JSON Lines, CSV or Markdown. A row's name is the same in all four."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from kernelgate.evidence.cases import Results
from kernelgate.evidence.rows import Benchmark
from kernelgate.formats.benchmarks import benchmark
from kernelgate.formats.document import Document, Malformed, Table, decimal_mark, number

# Columns that differ from row to row without being a setting.
_NO_SETTING = re.compile(
    r"(avg|stddev|samples)_.*|test_time|n_(prompt|gen|depth)|model_(size|n_params)|t/s|size|params|"
)
_SHORT_NAMES = {"ngl": "n_gpu_layers", "threads": "n_threads", "fa": "flash_attn", "sm": "split_mode"}
_SHORT_NAMES["backend"] = "backends"
_TEST = re.compile(r"(?:pp ?(\d+))?\+?(?:tg ?(\d+))?(?: @ d(\d+))?")
_SPEED = re.compile(r"(\d+(?:[.,]\d+)?)(?:\s*(?:±|\+/?-)\s*(\d+(?:[.,]\d+)?))?")
_RULE = re.compile(r"[\s|:]*-[\s|:-]*")
_USUAL_REPETITIONS = 5  # its CSV and Markdown give a deviation, but not the number of runs
Fields = Mapping[str, Any]


def read(document: Document) -> Results | None:
    rows: list[Fields] = [record for record in document.records if "avg_ns" in record and "n_prompt" in record]
    if not rows and (table := document.table("avg_ns", "n_prompt")):
        rows = _from_csv(table, document)
    elif not rows and not (rows := _from_markdown(document.text)):
        return None
    names = [_name(row) + suffix for row, suffix in zip(rows, _suffixes(rows), strict=True)]
    return Results(benchmarks=list(map(_benchmark, rows, names)))


def _from_csv(table: Table, document: Document) -> list[Fields]:
    lines = document.text.split("\n")
    for stray in table.strays:
        if lines[stray - 1].startswith('"') or lines[stray - 1].count(table.delimiter) > 10:  # no log line
            raise Malformed(f"line {stray} is cut off, or has other columns than the header")
    mark = decimal_mark(
        (line.cells.get(name, "") for line in table.lines for name in ("avg_ts", "avg_ns")), table.delimiter
    )
    counts = ("avg_ns", "stddev_ns", "n_prompt", "n_gen", "n_depth")
    return [
        line.cells | {key: number(line.cells[key], mark) for key in counts if key in line.cells} for line in table.lines
    ]


def is_its_header(cells: Sequence[str]) -> bool:
    return "t/s" in cells and "test" in cells and "model" in cells


def _from_markdown(text: str) -> list[Fields]:
    rows: list[Fields] = []
    header: list[str] = []
    for at, (line, below) in enumerate(pairwise([*text.split("\n"), ""]), 1):
        cells = [cell.strip() for cell in line.strip().strip("|").split("|")]
        if is_its_header(cells):
            header = [_SHORT_NAMES.get(name, name) for name in cells]
        elif (
            header and "|" in line and "|" in below and _RULE.fullmatch(below) and not any(map(_SPEED.fullmatch, cells))
        ):
            header = []  # another tool's table begins
        elif header and line.lstrip().startswith("|") and re.search(r"\w", line):
            if len(cells) != len(header) or not line.rstrip().endswith("|"):
                raise Malformed(f"line {at} is cut off, or has other columns than the header")
            rows.append(_markdown_row(dict(zip(header, cells, strict=True)), at))
    return rows


def _markdown_row(cells: dict[str, str], at: int) -> Fields:
    test, speed = _TEST.fullmatch(cells.pop("test")), _SPEED.match(cells["t/s"])
    if not test or not speed:
        raise Malformed(f"line {at} has no test and t/s of llama-bench")
    prompt, generated, depth = (int(count or 0) for count in test.groups())
    rate, deviation = (float(figure.replace(",", ".")) for figure in speed.groups("0"))
    nanoseconds = (prompt + generated) / rate * 1e9 if rate else 0
    counts = {"n_prompt": prompt, "n_gen": generated, "n_depth": depth, "avg_ns": nanoseconds}
    counts["stddev_ns"] = nanoseconds * deviation / rate if rate else 0
    return {"model_type": cells.pop("model"), **cells, **counts}


def _name(row: Fields) -> str:
    prompt, generated, depth = (int(row.get(key, 0)) for key in ("n_prompt", "n_gen", "n_depth"))
    if not row["model_type"]:
        raise Malformed("a row has no model")
    test = "+".join([f"pp{prompt}"] * bool(prompt) + [f"tg{generated}"] * bool(generated))
    return f"{row['model_type']} {test}" + (f" @ d{depth}" if depth else "")


def _suffixes(rows: Sequence[Fields]) -> list[str]:
    """The settings that tell rows of the same model and test apart, as in a sweep."""

    def shown(value: object) -> str:
        return str(int(value) if isinstance(value, bool) else value)

    values: dict[tuple[str, str], set[str]] = {}
    for row in rows:
        for key in (key for key in row if not _NO_SETTING.fullmatch(key)):
            values.setdefault((_name(row), key), set()).add(shown(row[key]))
    swept = sorted({key for (_, key), seen in values.items() if len(seen) > 1})
    return ["".join(f" {key}={shown(row.get(key))}" for key in swept) for row in rows]


def _benchmark(row: Fields, name: str) -> Benchmark:
    tokens, nanoseconds, samples = row["n_prompt"] + row["n_gen"], row["avg_ns"], row.get("samples_ns") or ()
    return benchmark(
        name,
        samples=samples,
        centre=None if samples else nanoseconds,
        deviation=None if samples else row.get("stddev_ns"),
        count=_USUAL_REPETITIONS,
        scale=1e-9,
        rate=f"{tokens / nanoseconds * 1e9:.2f} tokens/s" if nanoseconds else "",
        device=row.get("gpu_info") or row.get("cpu_info"),
    )
