"""The console output of llama.cpp's test-backend-ops, in its test and perf modes."""

import re
from dataclasses import dataclass, field

from kernelgate.evidence.cases import Case, CaseGroup, Result, Results
from kernelgate.evidence.cell import Problem
from kernelgate.formats.benchmarks import benchmark, told_apart
from kernelgate.formats.document import Document

_SIGNS = re.compile(r"(?m)^\s*(Backend \d+/\d+[: ]|\d+/\d+ (tests|backends) passed\s*$)| runs - +[\d.]+ us/run")
_BACKEND = re.compile(r"Backend \d+/\d+(?:: (.+)| \((.+)\))")
# What a failed comparison prints may stand before the operation's name, or after it.
_OPERATION = re.compile(r"(?:^|\s)([A-Z][A-Z0-9_]*\(\S*\)): ?(.*)")
_TIMING = re.compile(r"\d+ runs - +([\d.]+) us/run(?: - .*?([\d.]+ \S+)\s*$)?")
_TALLY = re.compile(r"(\d+)/(\d+) (tests|backends) passed")
_TOOL = "test-backend-ops"


def read(document: Document) -> Results | None:
    if table := document.table("backend_name", "op_name", "test_mode"):
        message = (
            f"{len(table.lines)} rows of {_TOOL} CSV, which holds neither verdicts nor times: keep its console output"
        )
        return Results(not_measured=[message])
    if not _SIGNS.search(document.text):
        return None
    log = _Log()
    for line in document.text.split("\n"):
        log.take(line.strip())
    return log.finish()


@dataclass
class _Log:
    results: Results = field(default_factory=Results)
    cases: dict[str, list[Case]] = field(default_factory=dict)
    backends_of_timings: list[str] = field(default_factory=list)
    backend: str = ""
    device: str = ""
    operation: str | None = None  # one whose verdict is still to come: a back end's log can split its line
    said: str = ""
    is_unfinished: bool = False
    saw_failure: bool = False

    def take(self, line: str) -> None:
        if found := _BACKEND.fullmatch(line):
            self._close()
            self.backend, self.device, self.is_unfinished = found[1] or found[2], "", True
        elif line.startswith("Device description: "):
            self.device = line.partition(": ")[2]
        elif found := _TALLY.fullmatch(line):
            self._close()
            self._tally(int(found[1]), int(found[2]), found[3])
        elif found := _OPERATION.search(line):
            self._close()
            self.operation, self.said = found[1], line[: found.start()]
            self._hear(found[2])
        elif self.operation:
            self._hear(line)

    def finish(self) -> Results:
        self._close()
        results = self.results
        results.groups = [CaseGroup(f"{_TOOL} {backend}".strip(), cases) for backend, cases in self.cases.items()]
        timings = zip(self.backends_of_timings, results.benchmarks, strict=True)
        longer = [f"{backend} {timing.name}" for backend, timing in timings]
        results.benchmarks = told_apart(results.benchmarks, longer)
        if self.is_unfinished:
            self._problem("cut-off", "its output ends before its last tally")
        if not results.problems and not results.benchmarks and all(c.result is Result.SKIPPED for c in results.cases):
            self._problem("no-cases", "it tested nothing: every back end or operation was skipped")
        return results

    def _hear(self, words: str) -> None:
        self.said = f"{self.said} {words}".strip()
        if timing := _TIMING.search(words):
            self.results.benchmarks.append(
                benchmark(self.operation, centre=timing[1], scale=1e-6, rate=timing[2] or "", device=self.device)
            )
            self.backends_of_timings.append(self.backend)
            self.operation = None
        elif re.search(r"not supported|skipping large tensors", words):
            self._add(Result.SKIPPED)
        elif verdict := re.search(r"\b(OK|FAIL)$", words):
            self._add(Result.PASSED if verdict[1] == "OK" else Result.FAILED)

    def _close(self) -> None:
        if self.operation:
            self.said = f"it gave no verdict. {self.said[:2000]}"
            self._add(Result.ERROR)

    def _add(self, result: Result) -> None:
        case = Case(
            self.operation or "", self.backend, result, message="" if result is Result.PASSED else self.said.strip()
        )
        self.cases.setdefault(self.backend, []).append(case)
        self.operation, self.saw_failure = None, self.saw_failure or case.is_red

    def _tally(self, passed: int, total: int, what: str) -> None:
        self.is_unfinished = False
        if total == 0:
            self._problem("no-cases", f"0/0 {what} passed")
        elif passed < total and not self.saw_failure:
            self._problem("case-failed", f"only {passed}/{total} {what} passed")

    def _problem(self, code: str, message: str) -> None:
        self.results.problems.append(Problem(code=code, message=f"{_TOOL} {self.backend}".strip() + f": {message}."))
