"""The pytest hooks that tell the harness what was collected, and how each case ended."""

import warnings
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import pytest

from kernelgate.errors import KernelgateError, MachineFault
from kernelgate.evidence.cases import FULL_SIZE, Case, Property, Result
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.executors import triton
from kernelgate.executors.base import GpuFault
from kernelgate.harnesses import journal
from kernelgate.testing import record
from kernelgate.testing.inspection import uncollected

IS_TOO_LARGE = pytest.StashKey[bool]()  # for the simulator or the sanitizer
_MOST_OUTPUT = 1 << 20  # characters of one case. Its middle is dropped
Report = pytest.TestReport | pytest.CollectReport


class Journaling:
    """Writes each case into the journal as it starts and as it ends."""

    def __init__(self, path: Path, assignment: journal.Assignment) -> None:
        self.path = path
        self._done, self._sanitizer = assignment.done, assignment.job.sanitizer
        self._left_out = assignment.done | assignment.job.reused
        self._sanitizer_log_end = 0
        self._collected: list[pytest.Item] = []
        self._deselected: set[pytest.Item] = set()
        self._broken_files: set[Path] = set()  # each is a case of its own
        self._ignored: list[Path] = []
        self._too_large = 0
        # Of the running case: what its earlier tries came to, and this try so far.
        self._ended: journal.Ended | None = None
        self._reports: list[Report] = []
        self._error: BaseException | None = None

    @property
    def has_passed(self) -> bool:
        """Whether the running case has, so far."""
        return bool(self._ended and self._ended.case.result is Result.PASSED)

    def refuse(self, error: KernelgateError) -> None:
        journal.append(self.path, journal.Refused(problem=Problem.of(error)))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        triton.begin(run := triton.CaseRun())
        report = yield
        if not report.passed and collector.path not in self._broken_files:
            self._broken_files.add(collector.path)
            case = _interpreted(_case([report], None, []), run)
            journal.append(self.path, journal.Ended(id=report.nodeid, case=case))
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, bool | None, bool | None]:
        is_ignored = yield
        self._ignored += [collection_path] if is_ignored else []
        return is_ignored

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._deselected.update(items)
        self._too_large += sum(item.stash.get(IS_TOO_LARGE, False) for item in items)

    @pytest.hookimpl(tryfirst=True)  # before an xdist worker reports its cases
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        files = sorted({item.path for item in self._collected} | self._broken_files)
        named = (session.config.invocation_params.dir / word.partition("::")[0] for word in session.config.args)
        collected = journal.Collected(
            ids=[item.nodeid for item in session.items],
            too_large=self._too_large,
            files=files,
            named=[path for path in named if path.exists()],
            ignored=self._ignored,
            doubts=[] if self._done else list(self._doubts(session, files)),
        )
        journal.append(self.path, collected)
        session.items[:] = [item for item in session.items if item.nodeid not in self._left_out]

    def _doubts(self, session: pytest.Session, files: Sequence[Path]) -> Iterator[Doubt]:
        names = {getattr(item, "originalname", item.name) for item in self._collected}
        folder = session.config.invocation_params.dir
        in_part = {folder / word.partition("::")[0] for word in session.config.args if "::" in word}
        for file in (file for file in files if file not in self._broken_files and file not in in_part):
            yield from uncollected(file, names)
        kept = self._deselected.union(session.items)
        for item in (item for item in self._collected if item not in kept):
            yield Doubt(code=Kind.UNCOLLECTED_TEST, message="a pytest hook dropped it.", case=item.name)

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        if "assertion is always true" in str(warning_message.message):
            place = f"{Path(warning_message.filename).name}:{warning_message.lineno}"
            doubt = Doubt(code=Kind.NO_COMPARISON, message=f"{place} asserts a tuple, which is always true.")
            journal.append(self.path, journal.Doubted(doubt=doubt))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """A case can have several tries: by a plugin that reruns failures, or one for each autotune configuration."""
        self._ended = None
        result = yield
        if self._ended:
            journal.append(self.path, self._ended)
        return result

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str) -> None:
        """xdist starts a new worker by itself."""
        case = Case(*journal.case_names(crashitem), Result.ERROR, message="its process crashed.")
        journal.append(self.path, journal.Ended(id=crashitem, case=case.with_properties([(Property.CAUSE, "crash")])))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._reports, self._error = [], None
        journal.append(self.path, journal.Started(id=item.nodeid, full_size=bool(item.get_closest_marker(FULL_SIZE))))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if call.excinfo else None
        if isinstance(error, triton.NotMeasured):  # perhaps by a fixture that an earlier case has set up
            triton.current().unmeasured = error.reason
        if report.failed and (reason := triton.current().unmeasured):  # the test caught it, and went on
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, reason)
        if report.passed and hasattr(report, "wasxfail") and (run := triton.current()).limits:
            run.unmeasured = run.unmeasured or "it is marked xfail, so only a GPU can show that it passes"
        self._reports.append(report)
        self._error = self._error or error
        if call.when == "teardown":
            self._finish(item)
        return report

    def _finish(self, item: pytest.Item) -> None:
        if isinstance(self._error, MachineFault):
            self.refuse(self._error)
        else:
            ended = self._this_try(item)
            self._ended = _merged(self._ended, ended, triton.current().configuration) if self._ended else ended
        if isinstance(self._error, MachineFault | GpuFault):
            item.session.shouldstop = "this process can no longer use the GPU"

    def _this_try(self, item: pytest.Item) -> journal.Ended:
        case = _interpreted(_case(self._reports, self._error, item.user_properties), triton.current())
        if self._error and case.result is Result.PASSED:
            case = case.failed(Problem(code="hidden-failure", message=f"a pytest hook hid {self._error!r:.500}"))
        if self._sanitizer:
            finding, self._sanitizer_log_end = self._sanitizer.findings(self._sanitizer_log_end)
            case = case.failed(finding) if finding else case
        shown = record.current() if case.result is Result.PASSED else record.CaseRecord()
        return journal.Ended(
            id=item.nodeid,
            case=case,
            timed=shown.timed,
            doubts=[doubt.of_case(case.full_name) for doubt in shown.doubts],
            launches=[launches.model_copy(update={"case": case.name}) for launches in shown.launches],
            not_measured=[*triton.current().notes, *shown.not_measured],
        )


def _interpreted(case: Case, run: triton.CaseRun) -> Case:
    """What the interpreter raised counts, even if the test caught it."""
    if run.finding:
        return case.failed(Problem.of(run.finding))
    return case.unmeasured(run.unmeasured) if run.unmeasured else case


def _merged(earlier: journal.Ended, later: journal.Ended, configuration: int) -> journal.Ended:
    """A rerun replaces the failure. With autotune configurations, the first that does not pass decides."""
    if not configuration:
        return later.model_copy(update={"case": later.case.after_failing() if earlier.case.is_red else later.case})
    notes = list(dict.fromkeys([*earlier.not_measured, *later.not_measured]))
    if later.case.result is Result.PASSED:
        case = earlier.case._replace(seconds=earlier.case.seconds + later.case.seconds)
        return earlier.model_copy(update={"case": case, "not_measured": notes})
    case = later.case._replace(message=f"with autotune configuration {configuration + 1}: {later.case.message}")
    return later.model_copy(update={"case": case, "not_measured": notes})


def _case(reports: Sequence[Report], error: BaseException | None, properties: Sequence[tuple[str, object]]) -> Case:
    decisive = next((r for r in reports if r.failed), None) or next((r for r in reports if r.skipped), None)
    result, message, details = Result.PASSED, "", ""
    if decisive and decisive.skipped:
        result = Result.SKIPPED
        xfail = f"xfail: {getattr(decisive, 'wasxfail', '')}"
        reason = decisive.longrepr[2] if isinstance(decisive.longrepr, tuple) else xfail
        message = reason.removeprefix("Skipped: ")
    elif decisive:
        result, details = Result.FAILED if decisive.when == "call" else Result.ERROR, decisive.longreprtext
        last_line = details.strip().rpartition("\n")[2].removeprefix("E ")
        message = f"{type(error).__name__}: {error}" if error else last_line
        if isinstance(error, KernelgateError):
            message, properties = str(error), [*properties, (Property.CAUSE.value, error.code)]
    return Case(
        *journal.case_names(reports[0].nodeid),
        result=result,
        seconds=sum(getattr(report, "duration", 0.0) for report in reports),
        message=_printable(message.strip()),
        details=_printable(details),
        output=_printable(reports[-1].capstdout + reports[-1].capstderr),
        properties=tuple((str(name), _printable(str(value))) for name, value in properties),
    )


def _printable(text: str) -> str:
    if len(text) > _MOST_OUTPUT:
        text = f"{text[: _MOST_OUTPUT // 2]}\n[...]\n{text[-_MOST_OUTPUT // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
