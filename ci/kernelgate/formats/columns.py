"""What each column of a table is: a key that names the row, a value to compare, or neither.

A row's name must be the same in every run. So a column is judged by its name and place first, and its cells last.
"""

import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from kernelgate.config.stages import TableHint
from kernelgate.evidence.units import Unit, find_unit, read_unit
from kernelgate.formats.cells import Figure, figure, has_fraction, is_absent, label_and_unit, names_units, unit_in_note
from kernelgate.formats.document import Malformed
from kernelgate.formats.grids import Grid


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SPEED = _words(
    "time times runtime latency duration elapsed bandwidth bw algbw busbw throughput speed perf flops cycles"
)
_CENTRE = _words("median 50 p50 mean avg average value values result score")
_EXTREME = _words("min max minimum maximum")
_SPREAD = _words("std stdev stddev sd deviation var variance iqr sem ci cv noise")
# Found by a run, but no speed.
_OUTCOME = _words(
    "err errs error errors diff delta mismatch wrong speedup ratio uplift gain vs pct percent util utilization"
    " efficiency mfu accuracy acc loss cos cosine sim similarity snr psnr mse rmse atol rtol checksum status result"
    " pass passed ok check correct valid failed completed best winner fastest iterations iters outliers rounds"
    " temperature power version commit sha host hostname"
)
_REPETITION = _words("run rep repeat repetition trial sample iteration iter round")
_SETTING = _words(
    "size sizes len length shape dim dims batch bs seq seqlen block chunk params model config dtype layout threads"
    " thread heads m n k timeout interval limit configured"
)
_SURE_SETTING = _words("config shape dtype layout batch bs seqlen m n k x")
_MEMORY = _words("mem memory peak alloc allocated reserved rss vram usage used footprint")
_DEVICE_COLUMN = re.compile(r"(?i)gpu|(gpu|device)[_ ](name|info)")
_MOMENT = re.compile(r"\d{4}-?\d\d-?\d\d[-T ]\d\d|\d\d:\d\d:\d\d")


@dataclass(eq=False)
class Column:
    header: str
    cells: Sequence[str]
    place: int
    label: str  # the header without its unit
    unit: Unit | None

    @cached_property
    def words(self) -> frozenset[str]:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.label).lower().replace("speed-up", "speedup")
        return frozenset(re.findall(r"[a-z]+\d*|\d+", spaced))

    @cached_property
    def figures(self) -> list[Figure | None]:
        return list(map(figure, self.cells))

    @cached_property
    def is_numeric(self) -> bool:
        """Words such as "OOM" may stand for some of its figures."""
        words = sum(not found and not is_absent(cell) for cell, found in zip(self.cells, self.figures, strict=True))
        return words <= sum(map(bool, self.figures))

    @cached_property
    def has_figures(self) -> bool:
        return self.is_numeric and any(self.figures)

    @cached_property
    def is_whole(self) -> bool:
        """Whether none of its cells has a fraction. 256.000 has none."""
        numbers = (found.number for found in self.figures if found)
        return not any(has_fraction(text) and not re.search(r"[.,]0*$", text) for text in numbers)

    @cached_property
    def any_unit(self) -> Unit | None:
        return self.unit or next((found.unit for found in self.figures if found and found.unit), None)

    @property
    def tells_the_run(self) -> bool:
        """Whether it counts repetitions, or says when they were made."""
        is_counter = self.is_numeric and bool(self.words) and self.words <= _REPETITION
        return is_counter or bool(self.words & {"timestamp", "date", "datetime", "pid"} or _MOMENT.match(self.cells[0]))

    @property
    def is_outcome(self) -> bool:
        """Whether a run finds it out, as far as its name or its marks tell."""
        first = self.figures[0]
        is_marked = "%" in self.header or bool(first and first.is_share) or self.tells_the_run
        if is_marked or (self.words & _OUTCOME and not self.words & {"size", "type", "dtype"}):
            return True
        is_statistic = bool(self.words) and self.words <= (_CENTRE | _EXTREME | _SPREAD)
        return self.is_numeric and (is_statistic or bool(self.words & (_SPEED | _SPREAD)))

    def is_called(self, name: str) -> bool:
        return " ".join(name.lower().split()) in (" ".join(self.header.lower().split()), self.label.lower() or None)


@dataclass(frozen=True)
class Roles:
    keys: list[Column]
    values: dict[Column, Unit | None]  # None: each row or cell gives the unit
    units: Column | None = None  # the column that gives each row's unit
    device: Column | None = None


class Unclear(Malformed):
    """A table needs a hint."""

    def __init__(self, cause: str, columns: Sequence[Column], values: Sequence[Column], *, may_hold_speed: bool = True):
        self.may_hold_speed = may_hold_speed
        first = min((column.place for column in values), default=len(columns))
        keys = [c.header for c in columns if c.header and c not in values and c.place < first and not c.is_outcome]
        units = {column.header: (column.any_unit.text if column.any_unit else "UNIT") for column in values}
        setting = ", ".join(f"{_yaml(name)}: {unit}" for name, unit in units.items()) or "COLUMN: UNIT"
        flags = [f"--key {shlex.quote(name)}" for name in keys]
        flags += [f"--value {shlex.quote(f'{name}={unit}')}" for name, unit in (units or {"COLUMN": "UNIT"}).items()]
        super().__init__(
            f"{cause}. Its columns are {', '.join(column.header for column in columns if column.header)}. "
            "Say which name a row and which are compared, in a unit such as s, us, GB/s or MiB. In kernelgate.yml, add "
            f"`table: {{keys: [{', '.join(map(_yaml, keys))}], values: {{{setting}}}}}` to the throughput stage; "
            f"with ab or compare, add `{' '.join(flags)}`"
        )


def _yaml(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name) else json.dumps(name, ensure_ascii=False)


def columns_of(grid: Grid) -> list[Column]:
    """Without empty columns, and without the row numbers that pandas adds."""
    columns: list[Column] = []
    for place, (header, cells) in enumerate(zip(grid.header, zip(*grid.rows, strict=True), strict=True)):
        is_unnamed = header in ("", "Unnamed: 0")
        is_index = place == 0 and is_unnamed and len(grid.header) > 2 and all(cell.isdigit() for cell in cells)
        is_numbered = is_index and (grid.separator == " " or cells[0] == "0")
        if not is_numbered and (any(cells) or not is_unnamed):
            label, unit = label_and_unit(header) if grid.has_header else ("", None)
            columns.append(Column(header, cells, len(columns), label, unit))
    return columns


def roles_of(grid: Grid, columns: Sequence[Column], hint: TableHint) -> Roles:
    """Raises Unclear."""
    texts = [column for column in columns if not column.is_numeric]
    units = next((c for c in texts if names_units(c.header) and any(map(find_unit, set(c.cells)))), None)
    device = next((column for column in texts if _DEVICE_COLUMN.fullmatch(column.header)), None)
    keys = [column for name in hint.keys for column in columns if column.is_called(name)]
    free = [column for column in columns if column not in (*keys, units, device)]
    values: dict[Column, Unit | None]
    if hint.values:
        values = {c: read_unit(unit) for name, unit in hint.values.items() for c in free if c.is_called(name)}
    else:
        values = _values(grid, free, columns, has_unit_column=units is not None)
    if not keys and not grid.is_record:
        keys = _keys([column for column in free if column not in values], list(values), columns, [units, device])
    return Roles(keys, values, units, device)


def _values(
    grid: Grid, free: Sequence[Column], columns: Sequence[Column], *, has_unit_column: bool
) -> dict[Column, Unit | None]:
    # A column with a unit stays a value even if its figures are unreadable, so that it is not dropped in silence.
    numeric = [c for c in free if c.is_numeric or (c.unit and c.place and any(cell[:1].isdigit() for cell in c.cells))]
    if found := _central([column for column in numeric if _is_value(column, is_record=grid.is_record)]):
        unnamed = [column for column in numeric if not column.any_unit and column.words & _SPEED and column.has_figures]
        if unnamed and all(column.any_unit and column.any_unit.kind == "memory" for column in found):
            raise Unclear(f"gives no unit for {unnamed[0].header}", columns, [*unnamed, *found])
        return {column: column.unit for column in found}

    note = unit_in_note(grid.footnote) or unit_in_note(grid.title)
    row_labels = [column for column in columns if not column.header]
    if note and row_labels and (found := [column for column in numeric if column.place > row_labels[0].place]):
        return dict.fromkeys(found, note)
    open_columns = [c for c in numeric if c.has_figures and c.place and c.header and not c.any_unit]
    likely = [c for c in open_columns if not c.words & ((_OUTCOME - _CENTRE) | _SETTING | _REPETITION)]
    if has_unit_column:
        return {_only_value(likely, columns): None}
    if likely and not columns[0].is_numeric and any(label_and_unit(cell)[1] for cell in columns[0].cells):
        return dict.fromkeys(_central(likely) or likely)  # each row's label gives its unit
    if likely and (note := note or (None if columns[0].unit else unit_in_note(columns[0].header))):
        return dict.fromkeys(_central(likely) or likely, note)
    named = [c for c in likely if c.words & _SPEED or c.words & _CENTRE]
    measured = [c for c in likely if any(map(has_fraction, c.cells)) and c.words != {"value"}]
    may_hold_speed = bool(grid.has_header and measured) or any(c.words & _SPEED for c in likely)
    suggested = _central(named or [c for c in likely if not c.is_whole] or likely or numeric[-1:])
    raise Unclear("gives no unit", columns, suggested, may_hold_speed=may_hold_speed)


def _is_value(column: Column, *, is_record: bool) -> bool:
    if not (unit := column.any_unit) or column.words & {"timeout", "interval", "limit", "configured"}:
        return False
    if unit.kind != "memory" or column.words & _MEMORY:
        return not (unit.text == "s" and column.words & _SETTING and not column.words & _SPEED and column.place == 0)
    # An amount of bytes is as often the size of the problem.
    is_size = column.place == 0 or column.words & _SETTING or unit.text.lower() in ("b", "bytes")
    return not is_size and not is_record


def _central(columns: Sequence[Column]) -> list[Column]:
    """Never a spread or a difference. An extreme only where the table has nothing steadier, or it is peak memory."""

    def is_memory(column: Column) -> bool:
        return bool(column.any_unit and column.any_unit.kind == "memory")

    def is_statistic(column: Column, names: frozenset[str]) -> bool:
        """Such as "Min", "min_runtime" or "Triton-min" beside "Triton", but not "max_pool"."""
        rest = column.words - names - _SPEED - _CENTRE - {"dev"}
        plain = (other for other in columns if other.words.isdisjoint(names))
        return bool(column.words & names) and (not rest or any(rest <= other.words for other in plain))

    kept = [c for c in columns if not is_statistic(c, _SPREAD | {"diff", "delta", "error"}) and "±" not in c.header]
    extremes = {c for c in kept if is_statistic(c, _EXTREME) and not is_memory(c)}
    has_steadier = any(c not in extremes and not is_memory(c) for c in kept)
    return [column for column in kept if not (has_steadier and column in extremes)]


def _only_value(likely: Sequence[Column], columns: Sequence[Column]) -> Column:
    """The column that a column of units describes."""
    likely = [column for column in _central(likely) if "x" not in column.words]
    for words in {"median", "50", "p50"}, {"mean", "avg", "average"}, _CENTRE | _SPEED:
        if len(found := [column for column in likely if column.words & words]) == 1:
            return found[0]
    if len(likely) != 1:
        raise Unclear("has a column of units, but several columns that it may describe", columns, likely)
    return likely[0]


def _keys(
    others: Sequence[Column], values: Sequence[Column], columns: Sequence[Column], marks: Sequence[Column | None]
) -> list[Column]:
    """The settings before the first value. Later columns count only by their name, or to tell equal rows apart.

    Rows that differ in one of `marks`, their unit or their device, are not equal.
    """
    first_value = min(column.place for column in values)

    def is_early(column: Column) -> bool:
        return column.place < first_value or first_value == 0

    def is_setting(column: Column) -> bool:
        if column.is_outcome or (column.has_figures and column.any_unit and column.place):
            return not column.is_outcome and _is_size(column)
        if column.place == 0 or not column.header or column.words & _SURE_SETTING:
            return True
        return is_early(column) and (column.is_whole or not column.is_numeric)

    def distinct(keys: Sequence[Column]) -> int:
        return len(set(zip(*(column.cells for column in (*keys, *marks) if column), strict=True))) or 1

    keys = list(filter(is_setting, others))
    rest = [column for column in others if column not in keys and not column.tells_the_run]
    for column in sorted(rest, key=lambda column: (column.is_numeric, column.is_outcome)):
        if (apart := distinct(keys)) == len(column.cells):
            break
        if distinct([*keys, column]) == apart:
            continue
        if not column.is_numeric:
            keys.append(column)
        elif is_early(column) or not (column.is_outcome or column.any_unit):  # otherwise equal rows are samples
            cause = f"has rows that differ only in {column.header}, which may be a setting or a result"
            raise Unclear(cause, columns, values)
    return sorted(keys, key=lambda column: column.place)


def _is_size(column: Column) -> bool:
    return bool(column.words & _SETTING) or column.header.lower() == "bytes"
