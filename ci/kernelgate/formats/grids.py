"""Finds the tables among the lines of a text, and cuts them into cells: CSV, Markdown and aligned columns.

One pass, with a look at the next line only. The csv module cuts delimited lines, and pandas cuts columns by position.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from kernelgate.formats.cells import figure, has_fraction, is_absent, label_and_unit, names_units

ALIGNED = " "
_SEPARATORS = ("|", "\t", ";", ",", ALIGNED)
_LONGEST_LINE = 100_000  # a longer one is no row
_LONGEST_HEADER_CELL = 80
_BARS = str.maketrans("│┃║", "|||")
_WORD = re.compile(r"[^\W_]")
_RULE = re.compile(r"[-=─━]{3}|\|\s*:?-")
_SECTION = re.compile(r"(\w[\w ]{0,40}): ?-{3,}")  # "4 threads: -----"
_ELLIPSIS = re.compile(r" *\.{2,3}(?: +\.{2,3})+ *")  # where pandas left rows out
_MEASURED = re.compile(r"\d(?:[.,]\d|[eE]-| ?[A-Za-zµμ])")  # a quick test for a fraction or a unit
# What a logger puts before each line, such as "2025-01-02 03:04:05,678 - INFO - " or "INFO:root:".
_LOGGER = re.compile(r"^[\d\[\] :,./TZ-]{0,40}(?:INFO|DEBUG)(?::[\w.]+:|[\d :,.-]{9,24}\[[^\]]{1,60}\]|\]|:| -)? ?")
_SENTENCE = re.compile(r"(?:(?<!\S)[a-z]{2,20}[,:]? ){5}|\d\d:\d\d:\d\d")  # begins no table
_NO_NAME = re.compile(r' = |->|[!?"`{}|]|//|:$|\w\. [A-Z]|^[-*=/]+(?: |$)')  # code or prose, and no column's name
_SUMMARY = re.compile(r"(?i)\s*(?:geo ?mean|mean|average|total|sum)\b")  # a last line may have fewer cells
_FIRST_ROW_WITHIN_LINES = 200
_GAP = re.compile(r" {2,}")
_GLUE = "\u2063"  # stands for a space inside a cell while the line is cut at spaces
_INNER_SPACE = re.compile(r"(?<=\d) (?=[A-Za-zµμ%][A-Za-z/]{0,12}(?!\S))| {1,3}(?:±|\+/?-) {1,6}(?=\d)|(?<=\S,) (?=\S)")
_REMARK = re.compile(r"(?<=\d) \([^()]{1,12}\)")


@dataclass
class Grid:
    header: list[str]
    line: int  # of its header
    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # of its rows
    separator: str = ALIGNED
    title: str = ""  # the line above it
    footnote: str = ""  # the line below it
    fault: str = ""  # why its cells cannot be trusted
    has_header: bool = True  # without one, its columns are called 1, 2 and so on
    is_record: bool = False  # labelled figures, with no column that names a row


class _Line(NamedTuple):
    number: int
    text: str
    is_below_rule: bool
    is_below_blank: bool


def find_grids(text: str, *, needs_header: bool = False) -> Iterator[Grid]:
    """Log lines may stand between tables, and between the rows of one."""
    blocks: list[_Block] = []
    by_separator: dict[str, _Block] = {}  # the latest of each kind, which may still get rows
    above = ""
    for line, below in pairwise([*_lines(text), _Line(0, "", False, False)]):
        latest = blocks[-1] if blocks else None
        earlier = (block for block in by_separator.values() if block is not latest and block.grid.rows)
        if (latest and latest.take(line, below)) or any(block.take_row(line) for block in earlier):
            above = ""
        elif block := _begun(line, below, needs_header=needs_header):
            block.grid.title, above = above, ""
            blocks.append(block)
            by_separator[block.grid.separator] = block
        else:
            above = line.text.strip(" \t,;").strip('"')
            if latest:
                latest.take_other(line)
    return (block.finish() for block in blocks if block.is_table)


def _lines(text: str) -> Iterator[_Line]:
    """Without blank lines and rules."""
    is_below_rule = is_below_blank = False
    for number, line in enumerate(text.translate(_BARS).split("\n"), 1):
        if len(line) > _LONGEST_LINE or line.startswith("```"):
            continue
        line = _LOGGER.sub("", line)
        if _WORD.search(line) or _ELLIPSIS.fullmatch(line):
            yield _Line(number, line.rstrip(" "), is_below_rule, is_below_blank)
            is_below_rule = is_below_blank = False
        elif _RULE.search(line):
            is_below_rule = True
        else:
            is_below_blank = True


def _cut(text: str, separator: str) -> list[str]:
    """No cells if the line lacks the separator."""
    if separator == ALIGNED:
        return [_unglued(word) for word in _glued(text).split()]
    if separator[0] not in text:
        return []
    if separator == "|":
        inner = text.strip()[1:-1] if _is_boxed(text) else text
        return [cell.strip().strip("*`").replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=separator != "\t"))]


def _is_boxed(text: str) -> bool:
    return text.lstrip().startswith("|") and text.rstrip().endswith("|")


def _glued(text: str) -> str:
    """Keeps "1.5 ms", "4 ± 1" and "(8, 16)" in one piece. Every character stays in its place."""

    def glue(found: re.Match[str]) -> str:
        is_word = found[0] == " " and found.string[found.start() - 1] != ","
        if is_word and not figure("1" + found.string[found.start() : found.end() + 14].split()[0]):
            return found[0]
        return found[0].replace(" ", _GLUE)

    return _REMARK.sub(lambda found: found[0].replace(" ", _GLUE), _INNER_SPACE.sub(glue, text.expandtabs()))


def _unglued(cell: str) -> str:
    return cell.replace(_GLUE, " ")


def _header_cells(text: str, separator: str) -> list[str]:
    if separator != ALIGNED:
        cells = _cut(text.removeprefix("#"), separator)
        return cells[:1] + list(filter(None, cells[1:])) if separator == "\t" else cells
    cells = _GAP.split(_uncommented(text).strip())
    return cells if len(cells) > 1 else _header_words(text)


def _header_words(text: str) -> list[str]:
    return re.findall(r"\S+(?: [(\[][^()\[\]]{1,24}[)\]])?", _uncommented(text))


def _uncommented(text: str) -> str:
    return re.sub(r"^#(?= )", " ", text.expandtabs())


def _has_unit(header: Sequence[str]) -> bool:
    return any(label_and_unit(cell)[1] or names_units(cell) for cell in header)


def _begun(line: _Line, below: _Line, *, needs_header: bool) -> "_Block | None":
    if _SENTENCE.search(line.text) and not below.is_below_rule:
        return None
    return _headed(line, below) or (None if needs_header else _unheaded(line, below))


def _headed(line: _Line, below: _Line) -> "_Block | None":
    """A header has no figure. Either a row follows at once, or a unit or a Markdown rule shows what it is."""
    waiting = None
    for separator in (separator for separator in _SEPARATORS if separator == ALIGNED or separator in line.text):
        header = _header_cells(line.text, separator)
        is_ruled = separator == "|" and below.is_below_rule
        if not _may_be_header(
            header, separator, may_hold_figures=is_ruled or (separator == "|" and header[:1] == [""])
        ):
            continue
        block = _Block(Grid(header, line.number, separator=separator), line.text)
        is_plain = separator == ALIGNED and not _GAP.search(line.text.strip())  # may be a sentence
        if (not is_plain or _is_narrow_table(header, below.text)) and block.fits(below.text):
            return block
        if not is_plain and (is_ruled or _has_unit(header) or _SECTION.fullmatch(below.text)):
            waiting = waiting or block
        elif separator == ALIGNED and _is_unit_line(below.text):
            return block
    return waiting


def _may_be_header(header: Sequence[str], separator: str, *, may_hold_figures: bool) -> bool:
    named = [cell for cell in header if cell]
    is_single = len(header) == 1 and separator == ALIGNED and _has_unit(header)
    if len(named) < 2 and not (is_single or (named and len(header) == 2 and not header[0])):
        return False
    if separator in ",;" and any(_GAP.search(cell) or _has_open_bracket(cell) for cell in named):
        return False
    if separator in (",", ";", ALIGNED) and any(map(_NO_NAME.search, named)):
        return False
    return max(map(len, named)) <= _LONGEST_HEADER_CELL and (may_hold_figures or not any(map(figure, named)))


def _has_open_bracket(cell: str) -> bool:
    return cell.count("(") != cell.count(")") or cell.count("[") != cell.count("]")


def _is_narrow_table(header: Sequence[str], row: str) -> bool:
    """Whether words that are one space apart are a header, by the row below them."""
    has_unit = _has_unit(header)
    if not has_unit and not re.search(r"(?i)time|latency|bandwidth", " ".join(header[1:])):
        return False
    cells = _cut(row, ALIGNED)
    return len(cells) == len(header) and not cells[0].endswith(":") and (has_unit or any(map(has_fraction, cells)))


def _is_unit_line(text: str) -> bool:
    words = text.removeprefix("#").split()
    return all(word[0] + word[-1] in ("()", "[]") for word in words) and _has_unit(words)


def _unheaded(line: _Line, below: _Line) -> "_Block | None":
    """Two like lines of measured figures, with few words."""
    if not (_MEASURED.search(line.text) and _MEASURED.search(below.text)):
        return None
    for separator in _SEPARATORS:
        first = _cut(line.text, separator)
        words = sum(not figure(cell) for cell in first)
        if len(first) < 2 or words > (1 if separator == ALIGNED and "  " not in line.text.strip() else 3):
            continue
        second = _cut(below.text, separator)
        if len(first) != len(second) or any(cell.endswith((":", "=", ",")) for cell in first):
            continue
        pairs = list(zip(first, second, strict=True))
        is_alike = all(bool(figure(a)) == bool(figure(b)) for a, b in pairs)
        if is_alike and any(has_fraction(a) and has_fraction(b) for a, b in pairs):
            names = [str(at) for at in range(1, len(first) + 1)]
            block = _Block(Grid(names, line.number, separator=separator, has_header=False), line.text)
            block.take_row(line)
            return block
    return None


class _Block:
    """A table while its lines are gathered."""

    def __init__(self, grid: Grid, head: str) -> None:
        self.grid, self._head = grid, head
        self._unit_line = ""
        self._texts: list[str] = []  # of aligned rows
        self._figures: list[int] = []  # the cells of the first row that hold one
        self._edges: list[tuple[int, int]] = []  # where those begin and end, in an aligned row
        self._section, self._sections = "", list[str]()
        self._is_current = True  # whether the last line was its own

    @property
    def is_table(self) -> bool:
        grid = self.grid
        if not grid.rows:  # a benchmark that stopped after its header
            is_delimited = grid.separator != ALIGNED and not re.search(r"[,;] ", self._head)
            sure = [cell for cell in grid.header if is_delimited or cell.endswith((")", "]"))]
            return bool(grid.fault) or _has_unit(sure)
        is_prose = grid.separator == "," and ", " in self._head and len(grid.rows) == 1 and not _has_unit(grid.header)
        if is_prose and not any(map(has_fraction, grid.rows[0])):
            return False
        has_units = any(found and found.unit for found in map(figure, grid.rows[0]))
        return grid.has_header or len(grid.rows) >= (2 if has_units or grid.separator != ALIGNED else 3)

    def take(self, line: _Line, below: _Line) -> bool:
        """Whether the line belongs to this table, which is the latest."""
        grid = self.grid
        if not grid.rows and line.number > grid.line + _FIRST_ROW_WITHIN_LINES:
            return False
        if section := _SECTION.fullmatch(line.text):
            self._section = section[1]
        elif grid.has_header and line.text == self._head:
            return self._is_current  # a further run, unless a title stands between
        elif not grid.rows and grid.separator == ALIGNED and _is_unit_line(line.text):
            self._unit_line = line.text
        elif grid.separator == ALIGNED and _ELLIPSIS.fullmatch(line.text):
            grid.fault = _shortened(line.number)
        elif self._is_new_header(line, below):
            return False
        else:
            return self.take_row(line) or (not grid.has_header and self._is_cut_row(line))
        return True

    def _is_new_header(self, line: _Line, below: _Line) -> bool:
        """A Markdown header may hold figures, as a row does."""
        return self.grid.separator == "|" and below.is_below_rule and line.is_below_blank and bool(self.grid.rows)

    def take_row(self, line: _Line) -> bool:
        if not (cells := self.fits(line.text)):
            return False
        grid = self.grid
        if not self._figures:
            self._figures = [at for at, cell in enumerate(cells) if figure(cell)]
            self._edges = _figure_edges(line.text) if grid.separator == ALIGNED else []
        grid.rows.append(cells)
        grid.lines.append(line.number)
        self._sections.append(self._section)
        if grid.separator == ALIGNED:
            self._texts.append(line.text)
        grid.footnote, self._is_current = "", True
        return True

    def fits(self, text: str) -> list[str]:
        """The line's cells, if it is a row of this table."""
        grid, width = self.grid, len(self.grid.header)
        cells = _cut(text, grid.separator)
        if grid.separator == ALIGNED:
            return cells if self._fits_aligned(text, cells) else []
        if grid.separator == "\t" and any(cells[width:]):  # several tabs that line a column up
            cells = cells[:1] + list(filter(None, cells[1:]))
        if len(cells) < width or any(cells[width:]):
            return []
        if grid.separator == "|" and _is_boxed(text) != _is_boxed(self._head):
            return []
        is_row = any(map(figure, cells)) or any(cell and is_absent(cell) for cell in cells[1:])
        return cells[:width] if is_row else []

    def _fits_aligned(self, text: str, cells: Sequence[str]) -> bool:
        is_label = bool(cells) and cells[0].endswith(":")  # "Driver: 12.4" is a row only in a table with units
        if not cells or (is_label and not (len(cells) == len(self.grid.header) and _has_unit(self.grid.header))):
            return False
        if not self._figures:
            return self._fits_header(text, cells)
        first = self.grid.rows[0]
        is_alike = len(cells) == len(first) and all(figure(cells[at]) or is_absent(cells[at]) for at in self._figures)
        if is_alike and (self._is_current or "  " in text.strip()):
            return True
        edges = _figure_edges(text)
        starts, ends = {start for start, _ in edges}, {end for _, end in edges}
        in_line = sum(start in starts or end in ends for start, end in self._edges)
        return "  " in text.strip() and in_line * 2 > len(self._edges) and self._fits_header(text, cells)

    def _fits_header(self, text: str, cells: Sequence[str]) -> bool:
        """It has a figure, and about as many cells as the header."""
        if not any(map(figure, cells)) or "|" in text:
            return False
        most = len(_header_words(self._head)) + 1
        if len(self.grid.header) <= len(cells) <= most:
            return len(self.grid.header) == len(cells) or "  " in text.strip()
        return 1 < len(_GAP.split(text.strip())) <= most and len(self.grid.header) > 1

    def _is_cut_row(self, line: _Line) -> bool:
        """Whether a line that does not fit is still more like a row than like a log."""
        separator = self.grid.separator
        cells = [cell for cell in _cut(line.text, separator) if cell]
        figures = sum(bool(figure(cell)) for cell in cells)
        if separator == "|" and _is_boxed(self._head):
            is_cut = line.text.lstrip().startswith("|") and (figures > 0 or not _is_boxed(line.text))
        elif separator == ALIGNED:
            is_cut = bool(self.grid.rows) and len(cells) > 1 and figures >= len(cells) - 1 and "  " in line.text.strip()
        else:
            is_cut = figures > 0 and (figures * 2 >= len(cells) or not self.grid.rows)
        if is_cut := is_cut and self._is_current and not _SUMMARY.match(line.text):
            advice = f'. Quote a cell that holds a "{separator}"' if separator in ",;" else ""
            fault = f"line {line.number} is cut off, or has other columns than the header{advice}"
            self.grid.fault = self.grid.fault or fault
        return is_cut

    def take_other(self, line: _Line) -> None:
        """A line that is neither a row nor a header."""
        if self._is_current and not self._is_cut_row(line):
            self.grid.footnote = line.text.strip()
        self._is_current = False

    def finish(self) -> Grid:
        grid = self.grid
        if grid.separator == ALIGNED and grid.rows and grid.has_header:
            if "..." in self._head.split() or self._head.endswith("\\"):
                grid.fault = _shortened(grid.line)
            else:
                self._align()
        elif any(len(row) != len(grid.header) for row in grid.rows):
            grid.fault = grid.fault or f"the rows from line {grid.line} on have different numbers of cells"
        if self._section:
            grid.header = ["section", *grid.header]
            grid.rows = [[section, *row] for section, row in zip(self._sections, _grouped(grid.rows), strict=True)]
        return grid

    def _align(self) -> None:
        """Match cells and header by their number where that works, and otherwise by their places."""
        grid, head = self.grid, _uncommented(self._head)
        first_word = re.match(r"\s*\S+", self._texts[0])
        has_index = bool(first_word and not head[: first_word.end()].strip())
        at_gaps = [_GAP.split(text.expandtabs().strip()) for text in self._texts]
        for header, rows in (grid.header, at_gaps), (grid.header, grid.rows), (_header_words(head), grid.rows):
            widths = {len(row) for row in rows}
            is_whole = rows is grid.rows or not any(map(_begins_with_a_figure, rows[0]))
            if is_whole and not self._unit_line and widths == {len(header) + has_index}:
                grid.header, grid.rows = [""] * has_index + header, rows
                return
        grid.header, grid.rows = _by_position(head, _uncommented(self._unit_line), self._texts)
        for number, row in zip(grid.lines, grid.rows, strict=True):
            if any(map(_holds_two_figures, row)):
                grid.fault = grid.fault or f"the cells of line {number} do not stand under the header's columns"


def _begins_with_a_figure(cell: str) -> bool:
    """And goes on, so that it may be two cells that stand one space apart."""
    first, *rest = _cut(cell, ALIGNED)
    return bool(rest and (figure(first) or is_absent(first)))


def _holds_two_figures(cell: str) -> bool:
    return " " in cell and any(has_fraction(b) and figure(a) for a, b in pairwise(_cut(cell, ALIGNED)))


def _shortened(line: int) -> str:
    return f"pandas shortened or wrapped it at line {line}. Print it with to_string()"


def _figure_edges(text: str) -> list[tuple[int, int]]:
    words = re.finditer(r"\S+", _glued(text))
    return [word.span() for word in words if figure(_unglued(word[0])) or is_absent(word[0])]


def _grouped(rows: Sequence[list[str]]) -> Iterator[list[str]]:
    """A first cell such as "(old)  add" opens a group, to which the rows below it belong."""
    group = ""
    for first, *rest in rows:
        if opened := re.match(r"(\([^()]*\))\s{2,}", first):
            group, first = opened[1], first[opened.end() :]
        yield [f"{group} {first}".strip(), *rest]


def _by_position(head: str, unit_line: str, texts: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """pandas finds the strips of text between blank columns. A strip with no header, or no cells, joins a neighbour."""
    import pandas  # slow to import

    lines = [head, unit_line or head, *map(_glued, texts)]
    source = io.StringIO("\n".join(lines))
    frame = pandas.read_fwf(source, header=None, dtype=str, keep_default_na=False, infer_nrows=len(lines))
    strips: list[list[str]] = frame.fillna("").T.to_numpy().tolist()
    joined = set(pairwise(head.split())) - {
        (a.split()[-1], b.split()[0]) for a, b in pairwise(_GAP.split(head.strip()))
    }
    columns: list[list[str]] = []
    for strip, following in pairwise([*strips, None]):
        assert strip is not None
        if columns and _belongs_left(columns[-1], strip, following, joined, is_first=len(columns) == 1):
            columns[-1] = [f"{a} {b}".strip() for a, b in zip(columns[-1], strip, strict=True)]
        else:
            columns.append(strip)
    header = [f"{name} {unit}".strip() if unit_line else name for name, unit, *_ in columns]
    return header, [list(map(_unglued, row)) for row in zip(*(column[2:] for column in columns), strict=True)]


def _belongs_left(
    left: list[str], strip: list[str], following: list[str] | None, joined: set[tuple[str, str]], *, is_first: bool
) -> bool:
    """A strip is a header, a unit and cells. `joined` has the header's words that are one space apart."""

    def is_one_name(a: list[str], b: list[str] | None) -> bool:
        return bool(a[0] and b and b[0]) and b is not None and (a[0].split()[-1], b[0].split()[0]) in joined

    def has_words(column: list[str]) -> bool:
        return any(cell and not figure(_unglued(cell)) and not is_absent(cell) for cell in column[2:])

    if not any(left[2:]):
        return is_one_name(left, strip) or not strip[0]
    if not left[0] and not is_first:
        return has_words(left)
    if not any(strip[2:]):
        is_unit = not label_and_unit(strip[0])[0]
        return is_one_name(left, strip) and (is_unit or not is_one_name(strip, following))
    return not strip[0] and has_words(left)
