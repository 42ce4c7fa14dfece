"""The output of llama.cpp's test-backend-ops: console, CSV or SQL, in any of its modes."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median

from kernelgate.evidence.cases import Case, CaseGroup, Result, Results
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.rows import Benchmark
from kernelgate.formats.benchmarks import benchmark, told_apart
from kernelgate.formats.document import Document, Malformed, decimal_mark, number

ALL_SKIPPED = "every back end or operation was skipped"
_TOOL = "test-backend-ops"
_SIGNS = re.compile(r"(?m)^[ \t]*(Backend \d+/\d+[: ]|\d+/\d+ (tests|backends) passed\s*$)| runs - +[\d.]+ us/run")
_BACKEND = re.compile(r"Backend (\d+)/(\d+)(?:: (.+)| \((.+)\))")
_SKIPPED_BACKEND = re.compile(r"Backend (\d+)/(\d+)[: ].*\n\s*Skipping\b")
# What a failed comparison prints may stand before the operation's name, or after it.
_NAME = r"[A-Z][A-Z0-9_]*\((?:\S*|\w+=.*?)\)"
_OPERATION = re.compile(rf"(?:^|\s)({_NAME}): ?(.*)")
_TIMING = re.compile(r"\d+ runs - +([\d.]+) us/run(?: - .*?([\d.]+ \S+)\s*$)?")
_SKIP = re.compile(r"(?:not supported|skipping large tensors).*")
_TALLY = re.compile(r"(\d+)/(\d+) (tests|backends) passed")
# A case that could not run prints only this, in every format, with no name and often with no line end.
# In perf mode the program then still says OK and exits 0.
_COULD_NOT_RUN = re.compile(
    r"(failed to allocate (?:weight )?tensors(?: \[[^]\n]*\])?|ggml_backend_graph_compute failed\. status=.*)"
)
_UNNAMED = "an unnamed operation"
_NOT_SUPPORTED = "not supported"

_CSV_COLUMNS = ("backend_name", "op_name", "test_mode")
_BEFORE_CSV_ROW = re.compile(r'([^"]* )("[^"]*","[A-Z].*)')
_PART_OF_CSV_ROW = re.compile(r'^"|[A-Z_]"?[,;\t]"?\w+=')
_SQL_SIGNS = ("CREATE TABLE IF NOT EXISTS test_backend_ops", "INSERT INTO test_backend_ops")
_INSERT = re.compile(r"(.*?)INSERT INTO test_backend_ops \((.*?)\) VALUES \((.*)\);\s*")


def read(document: Document) -> Results | None:
    if any(sign in document.text for sign in _SQL_SIGNS):
        return _read_sql(document.text)
    if document.table(*_CSV_COLUMNS):
        return _read_csv(document.text)
    return _read_console(document.text) if _SIGNS.search(document.text) else None


def has_tested(text: str, *, is_cut: bool) -> bool | None:
    """Whether a console log tested anything. None if it does not tell, or is the log of another program."""
    if not _SIGNS.search(text):
        return None
    results = _read_console(text)
    if (
        results is None
        or _ran(results)
        or any(int(total) for _, total, what in _TALLY.findall(text) if what == "tests")
    ):
        return True
    if not is_cut:
        return False if _TALLY.search(text) else None
    skipped = _SKIPPED_BACKEND.findall(text)
    return False if skipped and len(set(skipped)) == int(skipped[0][1]) else None


def _ran(results: Results) -> bool:
    return bool(results.benchmarks) or any(case.result is not Result.SKIPPED for case in results.cases)


def _groups(cases: Iterable[Case]) -> list[CaseGroup]:
    by_backend: dict[str, list[Case]] = {}
    for case in cases:
        by_backend.setdefault(case.classname, []).append(case)
    return [CaseGroup(f"{_TOOL} {backend}".strip(), own) for backend, own in by_backend.items()]


def _problem(code: str, message: str, backend: str = "") -> Problem:
    return Problem(code=code, message=f"{_TOOL} {backend}".strip() + f": {message}.")


@dataclass(frozen=True)
class _Row:
    """A row of CSV or SQL."""

    cells: dict[str, str]
    said: str  # what a failed comparison printed before the row

    @property
    def name(self) -> str:
        return f"{self.cells['op_name']}({self.cells.get('op_params', '')})"

    def denies(self, column: str) -> bool:
        if (flag := self.cells.get(column, "1")).lower() not in ("0", "1", "false", "true"):
            raise Malformed(f'{self.name} has "{flag}" in the column {column}, and 0 or 1 was expected')
        return flag.lower() in ("0", "false")


def _read_sql(text: str) -> Results:
    """The program does not escape its values and prints messages between the rows, so SQLite could not load this."""
    rows, broken = [], []
    for at, line in enumerate(text.split("\n"), 1):
        found = _INSERT.fullmatch(line) if _SQL_SIGNS[1] in line else None
        columns = re.findall(r"\w+", found[2]) if found else []
        values = next(csv.reader([found[3]], quotechar="'", skipinitialspace=True)) if found else []
        if found and len(columns) == len(values):
            rows.append(_Row(dict(zip(columns, values, strict=True)), found[1]))
        elif _SQL_SIGNS[1] in line or (line and _SQL_SIGNS[1].startswith(line)):
            broken.append(at)
    return _of_rows(rows, broken, text, ".")


def _read_csv(text: str) -> Results:
    lines, said = text.split("\n"), {}
    for at, line in enumerate(lines, 1):
        if found := _BEFORE_CSV_ROW.fullmatch(line):
            said[at], lines[at - 1] = found.groups()
    table = Document("\n".join(lines)).table(*_CSV_COLUMNS)
    assert table  # the header is untouched
    rows = [_Row(line.cells, said.get(line.number, "")) for line in table.lines]
    broken = [at for at in table.strays if _PART_OF_CSV_ROW.search(lines[at - 1])]
    mark = decimal_mark((row.cells.get("time_us", "") for row in rows), table.delimiter)
    return _of_rows(rows, broken, text, mark)


def _of_rows(rows: Sequence[_Row], broken_lines: Sequence[int], text: str, mark: str | None) -> Results:
    cases, timed, idle = [], [], 0
    for row in rows:
        backend = row.cells["backend_name"].partition(", ")[0]  # a skip repeats it for each unsupported tensor
        mode, error = row.cells["test_mode"], row.cells.get("error_message", "")
        if mode == "support":
            idle += 1
        elif row.denies("supported"):
            cases.append(Case(row.name, backend, Result.SKIPPED, message=f"{_NOT_SUPPORTED} [{backend}]"))
        elif error or row.denies("passed"):
            said = f"{_COULD_NOT_RUN.sub('', row.said).strip()} {error or 'test failed'}"
            cases.append(Case(row.name, backend, Result.FAILED, message=said.strip()))
        elif mode != "perf":
            if not row.cells.keys() & {"passed", "error_message"}:
                raise Malformed("it has no verdicts: the columns passed and error_message are both missing")
            cases.append(Case(row.name, backend, Result.PASSED))
        elif "time_us" in row.cells:
            timed.append(row)
        else:
            idle += 1
    cases += [Case(_UNNAMED, "", Result.ERROR, message=said.strip()) for said in _COULD_NOT_RUN.findall(text)]
    results = Results(_groups(cases), _benchmarks(timed, mark))
    if broken_lines:
        results.problems.append(_problem("cut-off", f"the row on line {broken_lines[0]} is cut off or broken"))
    if idle:
        results.not_measured.append(
            f"{idle} rows of {_TOOL}, which hold neither verdicts nor times: keep its console or SQL output"
        )
    elif not results.problems and not _ran(results):
        results.problems.append(_problem("no-cases", f"it tested nothing: {ALL_SKIPPED}"))
    return results


def _benchmarks(rows: Sequence[_Row], mark: str | None) -> list[Benchmark]:
    """Runs of one commit that were appended to one file are samples."""
    runs: dict[tuple[str, str, str], list[_Row]] = {}
    for row in rows:
        runs.setdefault((row.cells.get("build_commit", ""), row.cells["backend_name"], row.name), []).append(row)
    found = []
    for (_, _, name), own in runs.items():
        times, flops, bandwidth = (
            [number(row.cells.get(column) or "0", mark) for row in own]
            for column in ("time_us", "flops", "bandwidth_gb_s")
        )
        rate = f"{median(flops) / 1e9:.2f} GFLOPS" if any(flops) else f"{median(bandwidth):.2f} GB/s"
        samples, device = times if len(times) > 1 else (), own[0].cells.get("device_description")
        found.append(benchmark(name, samples=samples, centre=median(times), scale=1e-6, rate=rate, device=device))
    found = told_apart(found, [f"{backend} {name}" for _, backend, name in runs])
    return told_apart(found, [" ".join(key) for key in runs])


def _read_console(text: str) -> Results | None:
    log = _Log()
    for line in text.split("\n"):
        for piece in _COULD_NOT_RUN.split(line):
            log.take(piece.strip())
    return log.finish()


@dataclass
class _Log:
    results: Results = field(default_factory=Results)
    cases: list[Case] = field(default_factory=list)
    backends_of_timings: list[str] = field(default_factory=list)
    backend: str = ""
    device: str = ""
    operation: str | None = None  # one whose verdict is still to come: a back end's log can split its line
    said: str = ""
    first_of_backend: int = 0  # an index into `cases`
    failing: list[str] | None = None  # the names under "Failing tests:"
    is_last_backend: bool = True
    is_unfinished: bool = False

    def take(self, line: str) -> None:
        if found := _BACKEND.fullmatch(line):
            self._close_backend()
            self.backend, self.device, self.is_unfinished = found[3] or found[4], "", True
            self.is_last_backend = found[1] == found[2]
        elif line.startswith("Device description: "):
            self.device = line.partition(": ")[2]
        elif found := _TALLY.fullmatch(line):
            self._close_operation()
            self._tally(int(found[1]), int(found[2]), found[3])
        elif _COULD_NOT_RUN.fullmatch(line):
            self.said = line
            self._add(Result.ERROR)
        elif line == "Failing tests:":
            self.failing = []
        elif self.failing is not None and re.fullmatch(_NAME, line):
            self.failing.append(line)
        elif found := _OPERATION.search(line):
            self._close_operation()
            self.operation, self.said = found[1], line[: found.start()]
            self._hear(found[2])
        elif self.operation:
            self._hear(line)

    def finish(self) -> Results | None:
        self._close_backend()
        results = self.results
        if not (self.backend or self.cases or results.benchmarks or results.problems):
            return None  # "12/12 tests passed", from another program
        results.groups = _groups(self.cases)
        timings = zip(self.backends_of_timings, results.benchmarks, strict=True)
        longer = [f"{backend} {timing.name}" for backend, timing in timings]
        results.benchmarks = told_apart(results.benchmarks, longer)
        if self.is_unfinished:
            self._complain("cut-off", "its output ends before its last tally")
        if not results.problems and not _ran(results):
            self._complain("no-cases", f"it tested nothing: {ALL_SKIPPED}")
        return results

    def _hear(self, words: str) -> None:
        self.said = f"{self.said} {words}".strip()
        if timing := _TIMING.search(words):
            self.results.benchmarks.append(
                benchmark(self.operation, centre=timing[1], scale=1e-6, rate=timing[2] or "", device=self.device)
            )
            self.backends_of_timings.append(self.backend)
            self.operation = None
        elif verdict := re.search(r"\b(OK|FAIL)$", words):
            self._add(Result.PASSED if verdict[1] == "OK" else Result.FAILED)
        elif skip := _SKIP.search(words):
            self.said = skip[0]
            self._add(Result.SKIPPED)
        elif words in ("SUPPORTED", "NOT SUPPORTED"):
            self.said = "support mode runs nothing" if words == "SUPPORTED" else _NOT_SUPPORTED
            self._add(Result.SKIPPED)

    def _close_operation(self) -> None:
        if self.operation:
            self.said = f"it gave no verdict. {self.said[:2000]}"
            self._add(Result.ERROR)

    def _close_backend(self) -> None:
        """A case that could not run is named only in the list of failing tests."""
        self._close_operation()
        red = {at: case.name for at, case in enumerate(self.cases) if at >= self.first_of_backend and case.is_red}
        named, unnamed = set(red.values()), [at for at, name in red.items() if name == _UNNAMED]
        names = [name for name in self.failing or () if name not in named]
        for at, name in zip(unnamed, names, strict=True) if len(unnamed) == len(names) else ():
            self.cases[at] = self.cases[at]._replace(name=name)
        self.first_of_backend, self.failing = len(self.cases), None

    def _add(self, result: Result) -> None:
        message = "" if result is Result.PASSED else self.said.strip()
        self.cases.append(Case(self.operation or _UNNAMED, self.backend, result, message=message))
        self.operation = None

    def _tally(self, passed: int, total: int, what: str) -> None:
        self.is_unfinished = what == "tests" and not self.is_last_backend
        shown = sum(case.is_red for case in self.cases[self.first_of_backend if what == "tests" else 0 :])
        if total == 0:
            self._complain("no-cases", f"0/0 {what} passed")
        elif total - passed > shown:
            self._complain("case-failed", f"only {passed}/{total} {what} passed")

    def _complain(self, code: str, message: str) -> None:
        self.results.problems.append(_problem(code, message, self.backend))
