"""A file's text as JSON or as a table, and the numbers in it. Each view is made once."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

_HEADER_WITHIN_LINES = 200
_VALUE_START = re.compile(r'^[ \t]*(?=\{\s*"|\[\s*\{)', re.MULTILINE)
# What may follow a log line inside a JSON document: llama-bench prints its list while its back end logs.
_JSON_LINE = re.compile(r'\s*(?:[\[\]{},]\s*)*(?:".*|[-\d][\d.,eE+\s\]-]*|\{.*)?')


class Malformed(Exception):
    """The file is of a known format, but cannot be read. The message says where and why."""


@dataclass(frozen=True)
class Line:
    number: int
    cells: dict[str, str]  # by the header's names, in lower case


@dataclass(frozen=True)
class Table:
    delimiter: str
    lines: list[Line]
    strays: list[int]  # lines below the header that have another number of cells


class Document:
    def __init__(self, text: str, data: bytes | None = None) -> None:
        self.text = text
        self.data = data  # the file's own bytes, for a format that declares its encoding

    @cached_property
    def json(self) -> list[Any]:
        """Each JSON object or list of objects in the text. Log lines may stand around and between them."""
        try:
            return [json.loads(self.text)]
        except RecursionError:
            raise Malformed("its JSON is nested too deeply") from None
        except ValueError:
            pass
        try:
            return list(_json_values(self.text))
        except Malformed:
            return list(_json_values("\n".join(x if _JSON_LINE.fullmatch(x) else "" for x in self.text.split("\n"))))

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """The objects of a JSON list, or of JSON Lines."""
        items = (item for value in self.json for item in (value if isinstance(value, list) else [value]))
        return [item for item in items if isinstance(item, dict)]

    def table(self, *columns: str) -> Table | None:
        """The CSV table whose header has these columns. A title may stand above it, and blank rows anywhere."""
        lines = self.text.split("\n", _HEADER_WITHIN_LINES)
        for start, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
            for delimiter in ",;\t|" if all(column in line.lower() for column in columns) else "":
                header = [name.strip().lower() for name in next(_rows(line, delimiter))[1]]
                if set(columns) <= set(header):
                    return _table("\n".join(lines[start + 1 :]), start + 1, header, delimiter)
        return None


def _json_values(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    while start := _VALUE_START.search(text, at):
        try:
            value, at = decoder.raw_decode(text, start.end())
        except (ValueError, RecursionError) as error:
            raise Malformed(f"its JSON is broken or cut off: {error}") from None
        yield value


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != "\t")
    try:
        yield from ((reader.line_num, row) for row in reader)
    except csv.Error as error:
        raise Malformed(f"its table is broken: {error}") from None


def _table(body: str, lines_above: int, header: Sequence[str], delimiter: str) -> Table:
    table, needed = Table(delimiter, [], []), max(index for index, name in enumerate(header, 1) if name)
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise Malformed(f'line {lines_above}: two columns are named "{repeated[0]}"')
    for number, row in _rows(body, delimiter):
        cells = [cell.strip() for cell in row]
        if not re.search(r"[^-:`\s]", "".join(cells)) or [cell.lower() for cell in cells] == header:
            continue  # blank, a Markdown rule or fence, or the header of a further run
        if len(cells) < needed or any(cells[len(header) :]):
            table.strays.append(lines_above + number)
        else:
            table.lines.append(Line(lines_above + number, dict(zip(header, cells, strict=False))))
    return table


_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([., '\u2019\xa0\u202f])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def decimal_mark(texts: Iterable[str], delimiter: str) -> str | None:
    """The mark that a table's numbers use, where one of them tells. `1,234` alone does not."""
    marks = set()
    for text in texts:
        found = re.findall(r"[.,]", text)
        if found and (len(set(found)) == 2 or not _GROUPED.fullmatch(text)):
            marks.add(found[-1])
        elif len(found) > 1:
            marks.add("," if found[0] == "." else ".")
    return marks.pop() if len(marks) == 1 else "." if not marks and delimiter == "," else None


def number(text: str, mark: str | None) -> float:
    if grouped := _GROUPED.fullmatch(text):
        separator = grouped[1]
        is_ambiguous = separator in ".," and len(re.findall(r"\D", text)) == 1
        if is_ambiguous and mark is None and separator == ",":
            raise Malformed(f'"{text}" may be {text.replace(",", ".")} or {text.replace(",", "")}. Write one of those')
        if not is_ambiguous or separator != (mark or "."):
            text = text.replace(separator, "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise Malformed(f'"{text}" is not a number') from None
