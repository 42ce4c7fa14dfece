"""The pytest side of a stage: each case goes into the journal as it starts and as it ends."""

from collections.abc import Generator, Sequence
from pathlib import Path

import pytest

from kernelgate.devices.base import GpuFault
from kernelgate.errors import KernelgateError, MachineFault
from kernelgate.evidence.cases import FULL_SIZE, Case, Property, Result
from kernelgate.evidence.cell import Problem
from kernelgate.suites import journal
from kernelgate.testing import record

Report = pytest.TestReport | pytest.CollectReport


class Journaling:
    def __init__(self, path: Path, done: frozenset[str]) -> None:
        self._path = path
        self._done = done
        self._too_large = 0
        self._reports: list[Report] = []
        self._error: BaseException | None = None

    def refuse(self, error: KernelgateError) -> None:
        journal.append(self._path, journal.Refused(problem=Problem.of(error)))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            journal.append(self._path, journal.Finished(id=report.nodeid, case=_case([report], None, [])))

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._too_large += sum((Property.SIZE, FULL_SIZE) in item.user_properties for item in items)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        ids = [item.nodeid for item in session.items]
        journal.append(self._path, journal.Collected(ids=ids, too_large=self._too_large))
        session.items[:] = [item for item in session.items if item.nodeid not in self._done]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._reports, self._error = [], None
        journal.append(self._path, journal.Started(id=item.nodeid, full_size=bool(item.get_closest_marker(FULL_SIZE))))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._reports.append(report)
        self._error = self._error or (call.excinfo.value if call.excinfo else None)
        if call.when == "teardown":
            self._finish(item)
        return report

    def _finish(self, item: pytest.Item) -> None:
        if isinstance(self._error, MachineFault):
            self.refuse(self._error)
        else:
            case = _case(self._reports, self._error, item.user_properties)
            timed = record.current().timed if case.result is Result.PASSED else []
            journal.append(self._path, journal.Finished(id=item.nodeid, case=case, timed=timed))
        if isinstance(self._error, MachineFault | GpuFault):
            item.session.shouldstop = "this process can no longer use the GPU"


def _case(reports: Sequence[Report], error: BaseException | None, properties: Sequence[tuple[str, object]]) -> Case:
    telling = next((each for each in reports if each.failed), None) or next((e for e in reports if e.skipped), None)
    result, message, details = Result.PASSED, "", ""
    if telling and telling.skipped:
        result = Result.SKIPPED
        reason = (
            telling.longrepr[2] if isinstance(telling.longrepr, tuple) else f"xfail: {getattr(telling, 'wasxfail', '')}"
        )
        message = reason.removeprefix("Skipped: ")
    elif telling:
        result, details = Result.FAILED if telling.when == "call" else Result.ERROR, telling.longreprtext
        message = (
            f"{type(error).__name__}: {error}" if error else details.strip().rpartition("\n")[2].removeprefix("E ")
        )
        if isinstance(error, KernelgateError):
            message, properties = str(error), [*properties, (Property.CAUSE.value, error.code)]
    return Case(
        *journal.case_names(reports[0].nodeid),
        result=result,
        seconds=sum(getattr(each, "duration", 0.0) for each in reports),
        message=_printable(message.strip()),
        details=_printable(details),
        output=_printable(reports[-1].capstdout + reports[-1].capstderr),
        properties=tuple((str(name), _printable(str(value))) for name, value in properties),
    )


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
