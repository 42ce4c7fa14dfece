"""Any table whose headers or cells give units, as benchmarks. docs/tables.md has the rules."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import PurePath

from kernelgate.config.stages import TableHint
from kernelgate.evidence.cases import Results
from kernelgate.evidence.rows import Benchmark, Spread
from kernelgate.evidence.units import Unit, find_unit
from kernelgate.formats import llama_bench
from kernelgate.formats.benchmarks import Reading, of_readings, with_quantity
from kernelgate.formats.cells import Figure, is_absent, label_and_unit, names_units
from kernelgate.formats.columns import Column, Roles, Unclear, columns_of, roles_of
from kernelgate.formats.document import Document, Malformed, decimal_mark, number
from kernelgate.formats.grids import Grid, find_grids
from kernelgate.formats.records import json_tables, labelled_lists

MAX_CHARACTERS = 64 << 20  # of a text that is searched for tables
MAX_LOG_CHARACTERS = 4 << 20  # of a file in a folder that is not called CSV, since it is most likely a log
MAX_FIGURES = 1_000_000
MAX_COLUMNS = 2_000  # of one table, or labels of one list
_SAMPLED_CHARACTERS = 1 << 18  # from each end of a longer text, to tell whether it holds a table
_RUNS_OF_A_DEVIATION = 3  # "1.0 ± 0.1" does not say of how many runs, so take few
_LOG_PREFIX = re.compile(r"^(?:(?:\[[^\]]{0,60}\]|[\d:,./T-]{5,}|INFO|DEBUG|WARNING)[\s:-]+)+")


class Origin(Enum):
    """Where a text comes from, which decides how sure a table must be, and what becomes of an unreadable one."""

    FILE = auto()  # a file that the user named: anything like a table is read, or is an error
    OUTPUT = auto()  # a benchmark's standard output: the same, but the table of a hint may be in its log
    LOG = auto()  # a benchmark's standard error: only a table of speeds counts
    FOLDER = auto()  # a file that lay in a folder: as a log, but nothing in it is an error


@dataclass(frozen=True)
class Search:
    hint: TableHint = field(default_factory=TableHint)
    origin: Origin = Origin.FILE

    @property
    def is_result(self) -> bool:
        return self.origin in (Origin.FILE, Origin.OUTPUT)


@dataclass
class _Table:
    grid: Grid
    benchmarks: list[Benchmark]
    gaps: int  # cells with no figure


def is_hinted(document: Document, search: Search) -> bool:
    """Whether a table here has a column that the hint names."""
    names = [*search.hint.keys, *search.hint.values]
    grids = _grids(document, search) if names and len(document.text) <= MAX_CHARACTERS else []
    return any(_has(columns_of(grid), names) for grid in grids if grid.rows and not grid.fault)


def read(document: Document, file: str, search: Search) -> Results | None:
    """None if there is no table. Raises Malformed for one that cannot be read, unless the file lay in a folder."""
    is_log = search.origin is Origin.FOLDER and not file.lower().endswith((".csv", ".tsv"))
    limit = MAX_LOG_CHARACTERS if is_log else MAX_CHARACTERS
    if len(text := document.text) <= limit:
        tables, troubles = _tables(document, search)
    else:
        ends = f"{text[:_SAMPLED_CHARACTERS]}\n{text[-_SAMPLED_CHARACTERS:]}"
        has_table = search.hint != TableHint() or any(grid.rows for grid in find_grids(ends))
        tables, troubles = [], [f"tables are read from at most {limit >> 20} MiB of such a text"] * has_table
    if troubles and search.origin is not Origin.FOLDER:
        raise Malformed(troubles[0])
    shown = PurePath(file).name
    results = Results(not_measured=[f"a table in {shown}: {trouble}" for trouble in troubles[:1]])
    for found in _told_apart(tables):
        if found.error and search.origin is Origin.FOLDER:
            results.not_measured.append(f"{found.name} in {shown}: {found.error}")
        else:
            results.benchmarks.append(replace(found, table_file=file))
    if gaps := sum(table.gaps for table in tables):
        results.not_measured.append(f"{gaps:,} of the cells in {shown}, which hold no figure in a known unit")
    return results if tables or troubles else None


def beside_llama_bench(document: Document, file: str) -> Results:
    """The tables of other tools that stand between those of llama-bench's Markdown."""
    is_markdown = not document.records and not document.table("avg_ns", "n_prompt")
    return (read(document, file, Search(origin=Origin.FOLDER)) if is_markdown else None) or Results()


def _tables(document: Document, search: Search) -> tuple[list[_Table], list[str]]:
    """The tables that could be read, and why others could not."""
    hint, is_result = search.hint, search.is_result
    tables, troubles, lesser_troubles = list[_Table](), list[str](), list[str]()
    headers, unmatched, figures = dict[str, None](), {*hint.keys, *hint.values}, 0
    for grid in _grids(document, search):
        try:
            if len(grid.header) > MAX_COLUMNS:
                raise Malformed(f"has more than the limit of {MAX_COLUMNS:,} columns")
            columns = columns_of(grid) if grid.rows and not grid.fault else []
            headers |= dict.fromkeys(column.header for column in columns)
            unmatched = {name for name in unmatched if not _has(columns, [name])}
            if hint.values and columns and not _has(columns, list(hint.values)):
                continue
            if not columns:
                raise Malformed(f"is broken: {grid.fault}" if grid.fault else "has no rows")
            roles = roles_of(grid, columns, hint)
            if (figures := figures + len(grid.rows) * len(roles.values)) > MAX_FIGURES:
                return [], [f"its tables have more than the limit of {MAX_FIGURES:,} figures"]
            table = _table(grid, columns, roles)
            is_memory_log = grid.separator in " |" and all(found.is_memory for found in table.benchmarks)
            tables += [table] if is_result or hint.values or not is_memory_log else []
        except Malformed as error:
            is_speed = error.may_hold_speed if isinstance(error, Unclear) else _shows_units(grid, hint)
            (troubles if is_speed else lesser_troubles).append(f"the table at line {grid.line} {error}")
    if unmatched and not troubles and (headers or search.origin is Origin.FILE):
        found = f"The columns are {', '.join(filter(None, headers))}" if headers else "No table was found"
        troubles.append(f'no table has the column "{min(unmatched)}" that was asked for. {found}')
    return tables, troubles or (lesser_troubles if is_result and not tables else [])


def _grids(document: Document, search: Search) -> list[Grid]:
    only_benchmarks = not search.is_result and not search.hint.values
    try:
        records = document.records
    except Malformed:  # a line of a log that only begins like JSON
        records = []
    grids = list(json_tables(records, only_benchmarks=only_benchmarks))
    if not (records and document.text.lstrip()[0] + document.text.rstrip()[-1] in ("[]", "{}")):
        text = unicodedata.normalize("NFKC", document.text)
        grids += find_grids(text, needs_header=only_benchmarks)
        grids += labelled_lists(text, only_benchmarks=only_benchmarks or bool(grids))
    is_hint_given = search.hint != TableHint()
    return [grid for grid in grids if is_hint_given or not llama_bench.is_its_header(grid.header)]


def _has(columns: Sequence[Column], names: Sequence[str]) -> bool:
    return any(column.is_called(name) for column in columns for name in names)


def _shows_units(grid: Grid, hint: TableHint) -> bool:
    if hint.values:
        return not {name.lower() for name in hint.values}.isdisjoint(name.lower() for name in grid.header)
    return bool(grid.rows or grid.fault) and any(label_and_unit(name)[1] or names_units(name) for name in grid.header)


def _table(grid: Grid, columns: Sequence[Column], roles: Roles) -> _Table:
    mark = _decimal_mark(list(roles.values)) or _decimal_mark([c for c in columns if c.is_numeric])
    mark = mark or ("." if grid.separator == "," else None)
    labels = _labels(list(roles.values), roles)
    names, devices = _row_names(grid, roles, mark)
    found: dict[tuple[str, str], list[Reading]] = {}
    device_of, spread_of, gaps = dict[tuple[str, str], str](), dict[tuple[str, str], Spread | None](), 0
    for at, line in enumerate(grid.lines):
        try:
            cells = list(_readings(at, columns, roles, mark))
        except Malformed as error:
            raise Malformed(f"cannot be read at line {line}: {error}") from None
        # A zero beside real figures is a provider that did not run, or a rate that was rounded away.
        sound = [cell for cell in cells if cell[1][0] > 0 or (cell[1][0] == 0 and cell[1][1].kind == "memory")]
        gaps += len(roles.values) - len(sound or cells)
        for column, reading, spread in sound or cells:
            key = f"{names[at]} {labels[column]}".strip() or reading[1].quantity, reading[1].quantity
            found.setdefault(key, []).append(reading)
            device_of[key], spread_of[key] = devices[at], spread
    if not found:
        raise Unclear("has no figure in a known unit", columns, list(roles.values))
    benchmarks = [
        replace(of_readings(name, readings, device=device_of[key]), spread=spread_of[key])
        for name, (key, readings) in zip(with_quantity(found), found.items(), strict=True)
    ]
    return _Table(grid, benchmarks, gaps)


def _decimal_mark(columns: Sequence[Column]) -> str | None:
    return decimal_mark((found.number for column in columns for found in column.figures if found), "")


def _readings(
    at: int, columns: Sequence[Column], roles: Roles, mark: str | None
) -> Iterator[tuple[Column, Reading, Spread | None]]:
    for column, unit in roles.values.items():
        if not (found := column.figures[at]):
            cell = column.cells[at]
            if cell[:1].isdigit() and not is_absent(cell):
                raise Malformed(f'"{cell}" is not a number in a known unit')
            continue
        of_row = find_unit(roles.units.cells[at]) if roles.units else unit or label_and_unit(columns[0].cells[at])[1]
        if (own := found.unit or of_row) and not found.is_share:
            amount = number(found.number, mark)
            yield column, (amount, own), _spread(found, amount, own, mark)


def _spread(found: Figure, amount: float, unit: Unit, mark: str | None) -> Spread | None:
    if not found.deviation or amount <= 0:
        return None
    relative = number(found.deviation, mark) * (found.deviation_unit or unit).scale / (amount * unit.scale)
    return Spread(relative, _RUNS_OF_A_DEVIATION) if 0 < relative < 1e6 else None


def _labels(values: Sequence[Column], roles: Roles) -> dict[Column, str]:
    """A label holds no unit, which a tool may choose anew in each run. Equal labels are numbered."""
    labels, uses = {}, Counter[tuple[str, str]]()
    for column in values:
        label = "" if len(values) == 1 and (roles.units or column.words == {"value"}) else column.label
        unit = roles.values[column] or column.any_unit
        uses[key := (label, unit.quantity if unit else "")] += 1
        labels[column] = f"{label} #{uses[key]}" if uses[key] > 1 else label
    return labels


def _row_names(grid: Grid, roles: Roles, mark: str | None) -> tuple[list[str], Sequence[str]]:
    """Each row's name and device. A device joins the name only where one row was measured on several."""
    parts = [[_key(column, at, mark) for at in range(len(grid.rows))] for column in roles.keys]
    names = [" ".join(filter(None, row)) for row in zip(*parts, strict=True)] or [""] * len(grid.rows)
    if not roles.device:
        return names, [""] * len(names)
    pairs = list(zip(names, roles.device.cells, strict=True))
    uses = Counter(name for name, _ in set(pairs))
    return [f"{name} on {device}" if uses[name] > 1 else name for name, device in pairs], roles.device.cells


def _key(column: Column, at: int, mark: str | None) -> str:
    """A word stands alone. A number gets its column's name, and one spelling: 256.000000 is 256."""
    cell, found = column.cells[at], column.figures[at]
    if found and found.number == cell:
        is_list = mark != "," and re.fullmatch(r"\d+(,\d+)+", cell) and not re.fullmatch(r"\d{1,3}(,\d{3})+", cell)
        try:
            cell = cell if is_list or cell.isdigit() else f"{number(cell, mark or '.'):.15g}"
        except Malformed:  # a version, or a list of sizes
            cell = column.cells[at]
    elif cell.lower() in ("true", "false"):
        cell = cell.capitalize()
    elif not is_absent(cell) and (column.header == "section" or cell[:1].isalpha() or cell[:1] == "{"):
        return cell
    return f"{column.label or column.header}={cell}" if cell and (column.label or column.unit) else cell


def _told_apart(tables: Sequence[_Table]) -> Iterator[Benchmark]:
    """Titles join the names only where tables share a row's name. So a title above a lone table changes nothing."""
    uses = Counter(found.name for table in tables for found in table.benchmarks)
    seen = Counter[str]()
    for table in tables:
        title = _title(table.grid) if any(uses[found.name] > 1 for found in table.benchmarks) else ""
        for found in table.benchmarks:
            name = f"{title}: {found.name}" if title else found.name
            seen[name] += 1
            yield replace(found, name=f"{name} #{seen[name]}" if seen[name] > 1 else name)


def _title(grid: Grid) -> str:
    """The line above, unless it may be a log line that changes from run to run."""
    line = grid.title[:200]
    is_marked = line.endswith(":") or line.startswith(("#", "[-", "==", "--", "**"))
    title = _LOG_PREFIX.sub("", line) if not line.startswith("[-") else line.strip("[]")
    return title.strip("#-=*: ") if is_marked or not re.search(r"\d", title) else ""
