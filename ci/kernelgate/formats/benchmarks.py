"""Readers of the general benchmark formats. A reader returns None for a file of another format.

All of them make their results with `benchmark`, so that no format can pass off a zero or a NaN as a time.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import Any, Literal

from kernelgate.evidence.cases import Results
from kernelgate.evidence.cell import Record
from kernelgate.evidence.rows import Benchmark, Row, Spread
from kernelgate.evidence.units import SECONDS, Unit, read_unit
from kernelgate.formats.document import Document, Malformed, Table, decimal_mark, number


def benchmark(
    name: object,
    *,
    samples: Sequence[object] = (),
    centre: object = None,
    deviation: object = None,
    count: object = None,
    scale: float = 1.0,
    error: object = "",
    rate: str = "",
    device: object = "",
) -> Benchmark:
    """`centre` is the file's own median or mean, and `deviation` its standard deviation. `scale` makes them seconds."""
    if not isinstance(name, str) or not (name := " ".join(name.split())):
        raise Malformed("a benchmark has no name")
    times = tuple(_float(sample) * scale for sample in samples)
    seconds = _float(centre) * scale if centre is not None else median(times) if times else math.nan
    if error or not all(0 < time < math.inf for time in (seconds, *times)):
        return Benchmark(name, None, error=str(error or "it has no positive, finite time"), device=str(device or ""))
    relative, runs = _float(deviation) * scale / seconds, _float(count)
    spread = Spread(relative, int(runs)) if 0 < relative < math.inf and 1 < runs < math.inf else None
    return Benchmark(name, seconds, times, spread, rate, device=str(device or ""))


Reading = tuple[float, Unit]  # a figure as it was written


def of_readings(name: str, readings: Sequence[Reading], *, device: str = "") -> Benchmark:
    """One benchmark from its samples, which all measure the same quantity."""
    costs = [unit.cost(amount) for amount, unit in readings]
    middle = median(costs)
    amount, unit = min(zip(costs, readings, strict=True), key=lambda pair: abs(pair[0] - middle))[1]
    rate = f"{amount:g} {unit.text}" if unit.kind == "rate" else ""
    return replace(benchmark(name, samples=costs, rate=rate, device=device), measured_in=unit.text)


def with_quantity(names: Iterable[tuple[str, str]]) -> list[str]:
    """From distinct pairs of a name and a quantity. Where a name has several, all but its time say which they are."""
    pairs = list(names)
    uses = Counter(name for name, _ in pairs)
    return [f"{name} ({quantity})" if uses[name] > 1 and quantity != "time" else name for name, quantity in pairs]


def told_apart(benchmarks: Sequence[Benchmark], longer_names: Sequence[str]) -> list[Benchmark]:
    """Short names where they are unique in the file, and otherwise the longer ones."""
    uses = Counter(measured.name for measured in benchmarks)
    return [replace(b, name=long) if uses[b.name] > 1 else b for b, long in zip(benchmarks, longer_names, strict=True)]


def _float(value: object) -> float:
    try:
        return float(value) if isinstance(value, int | float | str) and not isinstance(value, bool) else math.nan
    except (ValueError, OverflowError):
        return math.nan


class SamplesFile(Record):
    format: Literal[1] = 1
    name: str  # of its arch and suite
    device: str = ""
    rows: tuple[Row, ...]


def read_samples(document: Document) -> Results | None:
    """Our own samples.json, which keeps every raw sample of a throughput stage."""
    records = (record for record in document.records if record.keys() >= {"format", "name", "rows"})
    files = list(map(SamplesFile.model_validate, records))
    found = [measured for file in files for measured in as_benchmarks(file.name, file.device, file.rows)]
    return Results(benchmarks=found) if files else None


def as_benchmarks(prefix: str, device: str, rows: Iterable[Row]) -> Iterator[Benchmark]:
    for row in rows:
        for role, arm in (("baseline", row.baseline), ("candidate", row.candidate)):
            if arm:
                name = f"{prefix}/{row.title}/{role}"
                samples, mode = tuple(arm.by_round), row.mode or ""
                yield Benchmark(name, arm.median, samples, device=device, mode=mode, measured_in=row.measured_in)


_COLUMNS = ("name", "value", "unit")
_FIRST_TOKEN = "first_token_seconds"  # becomes a row of its own, with its own verdict
Entries = Iterator[tuple[str, dict[str, Any]]]  # each with its place in the file


def read_plain(document: Document) -> Results | None:
    """A CSV table or JSON list of name, value and unit. Rows with the same name are its samples."""
    records = [item for record in document.records for item in _listed(record) if isinstance(item, dict)]
    mark: str | None = "."
    if any(record.keys() >= set(_COLUMNS) for record in records):
        entries: Entries = ((f"entry {at}", record) for at, record in enumerate(records, 1))
    elif table := document.table(*_COLUMNS):
        entries, mark = _lines(table), decimal_mark((line.cells["value"] for line in table.lines), table.delimiter)
    else:
        return None

    found: dict[tuple[str, str], list[Reading]] = {}
    for place, entry in entries:
        try:
            name, value, written = (_filled(entry, column) for column in _COLUMNS)
            amount, unit = _amount(value, mark), read_unit(str(written))
            first_token = [_amount(entry[_FIRST_TOKEN], mark)] if entry.get(_FIRST_TOKEN) not in (None, "") else []
        except (Malformed, ValueError) as error:
            raise Malformed(f"{place}: {error}") from None
        found.setdefault((str(name), unit.quantity), []).append((amount, unit))
        for waited in first_token:
            found.setdefault((f"{name}, to first token", SECONDS.quantity), []).append((waited, SECONDS))
    return Results(benchmarks=list(map(of_readings, with_quantity(found), found.values())))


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


def read_hyperfine(document: Document) -> Results | None:
    lists = [record["results"] for record in document.records if isinstance(record.get("results"), list)]
    entries = [
        entry for listed in lists if any(isinstance(e, dict) and "command" in e for e in listed) for entry in listed
    ]
    found = [
        benchmark(
            entry["command"],
            samples=entry.get("times") or (),
            centre=entry.get("median", entry.get("mean")),
            error="the command failed" if any(str(code) != "0" for code in entry.get("exit_codes", ())) else "",
        )
        for entry in entries
    ]
    return Results(benchmarks=found) if found else None


def read_pytest_benchmark(document: Document) -> Results | None:
    files = [record for record in document.records if "benchmarks" in record and "machine_info" in record]
    if not files:
        return None
    found, full_names = [], []
    for file in files:
        cpu = file["machine_info"].get("cpu") or {}
        for entry in file["benchmarks"]:
            stats = entry["stats"]
            data = stats.get("data") or ()
            found.append(
                benchmark(
                    entry["name"],
                    samples=data if len(data) == stats.get("rounds") else (),
                    centre=stats.get("median", stats.get("mean")),
                    deviation=stats.get("stddev"),
                    count=stats.get("rounds"),
                    device=cpu.get("brand_raw") or cpu.get("brand"),
                )
            )
            full_names.append(str(entry.get("fullname", entry["name"])))
    return Results(benchmarks=told_apart(found, full_names))


# In order of preference. "cold" is nvbench's word for single launches with flushed caches.
_TIMERS = ("nv/cold/time/gpu", "nv/cpu_only/time/cpu", "nv/batch/time/gpu")


def read_nvbench(document: Document) -> Results | None:
    """One benchmark for each state that was measured."""
    files = [record for record in document.records if "benchmarks" in record and "devices" in record]
    if not files:
        return None
    results = Results()
    for file in files:
        devices = {device["id"]: device["name"] for device in file["devices"] or ()}
        for family in file["benchmarks"]:
            measured = [state for state in family["states"] if not state.get("is_skipped")]
            results.benchmarks += [
                _state(family["name"], state, devices.get(state.get("device"), "")) for state in measured
            ]
            for state in (state for state in family["states"] if state.get("is_skipped")):
                # nvbench turns an exception into a skip.
                if "Unexpected error" in (reason := state.get("skip_reason") or ""):
                    results.benchmarks.append(benchmark(f"{family['name']} {state['name']}", error=reason))
            if skipped := len(family["states"]) - len(measured):
                results.not_measured.append(f"{skipped} skipped states of {family['name']}")
    return results


def _state(family: str, state: dict[str, Any], device: str) -> Benchmark:
    values = {
        summary["tag"]: item["value"]
        for summary in state.get("summaries") or ()
        for item in summary.get("data") or ()
        if item["name"] == "value"
    }
    timer = next((timer for timer in _TIMERS if f"{timer}/mean" in values), _TIMERS[0])
    centre, relative = values.get(f"{timer}/median", values.get(f"{timer}/mean")), values.get(f"{timer}/stdev/relative")
    return benchmark(
        f"{family} {state['name']}",
        centre=centre,
        deviation=float(centre) * float(relative) if centre and relative else None,
        count=values.get(f"{timer.partition('/time')[0]}/sample_size"),
        device=device,
    )


_SUFFIX = re.compile(r"(.*)_(mean|median|stddev|cv|BigO|RMS)", re.DOTALL)
Entry = dict[str, Any]


def read_google(document: Document) -> Results | None:
    """Google Benchmark's JSON. Repetitions and aggregates fold into one benchmark."""
    files = [record for record in document.records if "benchmarks" in record and _is_googles(record)]
    if not files:
        return None
    results = Results()
    for file in files:
        device = file.get("context", {}).get("gpu_name", "")
        for name, kinds in _by_name(file["benchmarks"]).items():
            if any(entry.get("skipped") for entry in kinds[""]):
                results.not_measured.append(f"the skipped benchmark {name}")
            elif kinds[""] or kinds["median"] or kinds["mean"]:  # a complexity fit is no timing
                results.benchmarks.append(_fold_repetitions(name, kinds, device))
    return results


def _is_googles(record: Entry) -> bool:
    return "context" in record or any("real_time" in entry for entry in record["benchmarks"])


def _by_name(entries: Sequence[Entry]) -> dict[str, dict[str, list[Entry]]]:
    """Each benchmark's entries by aggregate, with "" for its repetitions."""
    names = {entry["name"] for entry in entries}
    found: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        name, kind, suffixed = entry["name"], "", _SUFFIX.fullmatch(entry["name"])
        if kind := entry.get("aggregate_name", ""):
            name = entry.get("run_name") or name.removesuffix(f"_{kind}")
        elif suffixed and entry.get("run_type") != "iteration":
            # Old versions mark an aggregate by its name alone, and a benchmark of its own may end in _mean too.
            has_kin = suffixed[1] in names or f"{suffixed[1]}_stddev" in names
            if has_kin or suffixed[2] not in ("mean", "median"):
                name, kind = suffixed.groups()
        found[name][kind].append(entry)
    return found


def _fold_repetitions(name: str, kinds: dict[str, list[Entry]], device: str) -> Benchmark:
    def seconds(entries: Sequence[Entry]) -> list[float]:
        return [read_unit(entry.get("time_unit", "ns")).cost(float(entry["real_time"])) for entry in entries]

    for entry in kinds[""]:
        if entry.get("error_occurred"):
            return benchmark(name, error=entry.get("error_message") or "it reported an error", device=device)
    if kinds[""]:
        return benchmark(name, samples=seconds(kinds[""]), device=device)
    central = kinds["median"] or kinds["mean"]
    deviation = next(iter(seconds(kinds["stddev"])), None)
    return benchmark(
        name, centre=seconds(central)[0], deviation=deviation, count=central[0].get("repetitions"), device=device
    )
