"""The harness for pytest files. A hang or a crash costs one case: the rest go on in a fresh process."""

import atexit
import os
import shutil
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelgate import processes
from kernelgate.config.section import expand
from kernelgate.config.stages import Tests
from kernelgate.errors import GateError
from kernelgate.evidence.cases import FULL_SIZE, Case, Property, Result
from kernelgate.evidence.cell import Problem, Side
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.outcome import Outcome
from kernelgate.evidence.rows import Mode, Row, Turn
from kernelgate.files import files_under
from kernelgate.gates.cases import NO_ASSERTIONS, forbidden_output, is_unexpected, with_known_failures
from kernelgate.gates.conduct import still_running
from kernelgate.harnesses import journal
from kernelgate.harnesses.base import Job, PeerTerms, Timer
from kernelgate.harnesses.observer import Observer, isolated
from kernelgate.processes import Progress

_POLL_SECONDS = 0.02
_START_SECONDS = 120  # the least time allowed outside a case: for imports, collection and opening the GPU
_LOG_TAIL = 4000
_TESTS_FAILED, _INTERRUPTED, _NO_TESTS = 1, 2, 5  # pytest's exit statuses
# `python -m pytest`, with our imports hidden from the garbage collector. Going through them, above all at the exit,
# would take a quarter of a short process, and a timed stage starts dozens.
_LAUNCHER = """import gc, runpy
gc.disable()
import pytest, kernelgate.testing.session
gc.freeze()
gc.enable()
runpy.run_module("pytest", run_name="__main__", alter_sys=True)"""
# Only the suite's own folder decides what runs. No ini file, installed plugin or variable can drop or repeat a case.
_PYTEST = ["-P", "-c", _LAUNCHER, "-p", "kernelgate.testing.plugin", "-p", "no:cacheprovider", "-c", os.devnull]
_PYTEST += ["-p", "no:unraisableexception"]  # whose garbage collections would add a tenth to each timed process
_OPTIONS = ["--rootdir=.", "--confcutdir=.", "--continue-on-collection-errors", "--capture=sys", "--tb=short", "-q"]
_ENVIRONMENT = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": None, "PYTEST_PLUGINS": None}


@dataclass
class _Ran:
    """What came of one assignment."""

    outcome: Outcome = field(default_factory=Outcome)
    cases: dict[str, Case] = field(default_factory=dict)  # the outcome's cases, by pytest's id
    rows: list[tuple[str, journal.Timed]] = field(default_factory=list)  # each with its case's id


class PytestHarness:
    def __init__(self, section: Tests, folder: Path, job: Job) -> None:
        self.section, self.folder, self.job = section, folder, job
        self.deadline = 0.0
        # Python would take bytecode beside the sources for current after an edit within the same second.
        self.bytecode: dict[str, str | None] = {"PYTHONDONTWRITEBYTECODE": "1"}

    def claimed(self, on_wait: Progress) -> AbstractContextManager[None]:
        return nullcontext()

    def run(self, progress: Progress) -> Outcome:
        self.deadline = time.monotonic() + self.section.stage_seconds
        ran = _Supervisor(self, journal.Assignment(job=self.job), progress).run()
        for _ in range(self.section.retries):
            failed = {case_id for case_id, case in ran.cases.items() if self.is_unexpected(case)}
            if failed and not ran.outcome.problems:
                retry = journal.Assignment(job=self.job, done=frozenset(ran.cases.keys() - failed))
                again = _Supervisor(self, retry, progress).run()
                ran.cases |= {
                    case_id: case.after_failing() for case_id, case in again.cases.items() if case_id in failed
                }
                ran.outcome.add([*again.outcome.problems, *again.outcome.doubts])
                ran.outcome.log += again.outcome.log
        ran.outcome.cases = with_known_failures(list(ran.cases.values()), self.section, self.job.arch)
        return ran.outcome

    def is_unexpected(self, case: Case) -> bool:
        return is_unexpected(case, self.section, self.job.arch)

    def timer(self) -> Timer:
        self.deadline = time.monotonic() + self.section.stage_seconds
        if self.job.build.packages:  # every turn imports PyTorch, which takes many seconds where it has no bytecode
            atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(), ignore_errors=True)
            self.bytecode = {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": None}
        return _PytestTimer(self)


@dataclass
class _Supervisor:
    """Starts pytest processes until every case of an assignment has a result."""

    harness: PytestHarness
    assignment: journal.Assignment
    progress: Progress = lambda _: None
    ran: _Ran = field(default_factory=_Ran)
    collected: list[str] | None = None
    running: journal.Started | None = None
    last_event: float = 0

    def run(self) -> _Ran:
        while self._run_process():
            pass
        return self.ran

    @property
    def _done(self) -> frozenset[str]:
        return self.assignment.done.union(self.ran.cases)

    @property
    def _remaining(self) -> int:
        return len(set(self.collected or ()) - self._done)

    def _run_process(self) -> bool:
        """Run the remaining cases until the process ends. Return whether a fresh process should go on."""
        done_before, outcome = len(self._done), self.ran.outcome
        first_case = len(outcome.cases)
        status, log = self._watch_process()
        outcome.log += log
        if outcome.is_cut_short:
            return False
        if self.running:
            self._blame(self.running, status, log)
        if status is None and time.monotonic() >= self.harness.deadline:
            limit = f"the stage's {self.harness.section.stage_seconds:g} s are over"
            outcome.add([Problem(code="stage-timeout", message=f"{limit}, and {self._remaining} cases did not run.")])
        if not outcome.problems and (self.collected is None or (self._remaining and len(self._done) == done_before)):
            ending = "hung" if status is None else processes.describe_status(status)
            message = f"pytest {ending} before it ran a case:\n{log[-_LOG_TAIL:].strip()}"
            outcome.add([Problem(code="no-start", message=message)])
        if not outcome.problems:
            outcome.add(self._judge_process(status, log, outcome.cases[first_case:]))
        return bool(self._remaining) and not (outcome.problems or outcome.is_cut_short)

    def _judge_process(self, status: int | None, log: str, cases: Sequence[Case]) -> Iterator[Problem]:
        """What is wrong with a process although none of its cases says so."""
        if any(case.is_red for case in cases):
            is_explained = status in (0, _TESTS_FAILED, _INTERRUPTED) or cases[-1].result is Result.ERROR
        else:
            is_explained = status == 0 or (status == _NO_TESTS and all(c.result is Result.SKIPPED for c in cases))
            sanitizer = self.assignment.job.sanitizer
            yield from filter(
                None, [sanitizer and sanitizer.findings()[0], forbidden_output(log, self.harness.section)]
            )
        if not is_explained:
            ending = "hung" if status is None else processes.describe_status(status)
            message = f"pytest {ending} after its last case:\n{log[-_LOG_TAIL:].strip()}"
            yield Problem(code="exit-status", message=message)

    def _judge_files(self, with_cases: Sequence[Path]) -> Iterator[Problem | Doubt]:
        folder = self.harness.folder
        fruitful = {place for file in with_cases for place in (file.resolve(), *file.resolve().parents)}
        for pattern in self.harness.section.tests:
            paths = expand(folder, [pattern])
            if fruitful.isdisjoint(path.resolve() for path in paths):
                yield Problem(code="no-cases", message=f'"tests" names {pattern}, which gave no case.')
                continue
            for file in (file for path in paths for file in files_under(path) if file.match("test_*.py")):
                if file.resolve() not in fruitful:
                    yield Doubt(code=Kind.UNCOLLECTED_TEST, message=f"{os.path.relpath(file, folder)} gave no case.")

    def _watch_process(self) -> tuple[int | None, str]:
        """Return the process's exit status, or None if it ran out of time, and its output."""
        job, folder = self.assignment.job, self.harness.folder
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
            file, observer = Path(scratch, "assignment.json"), Observer(Path(scratch, "reads"))
            file.write_text(self.assignment.model_copy(update={"done": self._done}).model_dump_json(), encoding="utf-8")
            command = [
                *(job.sanitizer.prefix if job.sanitizer else ()),
                sys.executable,
                *_PYTEST,
                *_OPTIONS,
                f"--kernelgate-assignment={file}",
            ]
            command += [f"-k={job.selection}"] if job.selection else []
            # Relative, because pytest takes a [ anywhere in a path for the start of a case's parameters.
            command += [f"./{os.path.relpath(path, folder)}" for path in expand(folder, self.harness.section.tests)]
            env = {**job.env, **self.assignment.env, **_ENVIRONMENT, **self.harness.bytecode}
            env = isolated(env | processes.package_on_path(env), job.tops)
            env |= job.sanitizer.variables if job.sanitizer else {}
            if not self.assignment.side:  # nothing may slow a timed process
                env = observer.added_to(job.witness | env)
            self.last_event = time.monotonic()
            with (
                journal.journal_path(file).open("a+b") as events,
                processes.started(command, log, log, cwd=folder, env=env) as child,
            ):
                while True:
                    has_ended = child.wait(_POLL_SECONDS) is not None  # asked first, so that no event is missed
                    for event in journal.new_events(events):
                        self._handle(event)
                    processes.require_within_limit(log)
                    if has_ended or self._is_overdue() or self.ran.outcome.is_cut_short:
                        break
                self.ran.outcome.add(still_running(child.survivors() if has_ended and not job.sanitizer else ()))
                status = child.end()
            seen = observer.take()
            self.ran.outcome.read |= seen.read
            self.ran.outcome.listed |= seen.listed
            self.ran.outcome.problems += [NO_ASSERTIONS] * seen.lacks_assertions
            log.seek(0)
            return status if has_ended else None, log.read().decode(errors="replace")

    def _is_overdue(self) -> bool:
        case_seconds = self.harness.section.case_seconds
        allowed = case_seconds if self.running else max(case_seconds, _START_SECONDS)
        return time.monotonic() >= min(self.last_event + allowed, self.harness.deadline)

    def _handle(self, event: journal.Event) -> None:
        self.last_event = time.monotonic()
        match event:
            case journal.Collected() if self.collected is None:
                self.collected = event.ids
                self.ran.outcome.add([*event.doubts, *self._judge_files(event.files)])
                if event.too_large:
                    self.ran.outcome.lacks_full_size = True
                    self.ran.outcome.not_measured.append(f"{event.too_large} full-size cases, which need a GPU")
            case journal.Started():
                self.running = event
                name, _ = journal.case_names(event.id)
                self.progress(f"{len(self.ran.cases) + 1}/{len(self.collected or ())} {name}")
            case journal.Ended() if event.id not in self.ran.cases and event.id not in self.assignment.done:
                self._finish(event.id, event.case)
                self.ran.outcome.doubts += event.doubts
                self.ran.rows += [(event.id, row) for row in event.timed]
            case journal.Doubted():
                self.ran.outcome.doubts.append(event.doubt)
            case journal.Refused():
                self.ran.outcome.problems.append(event.problem)
                self.running = None

    def _blame(self, running: journal.Started, status: int | None, log: str) -> None:
        """The process ended in the middle of this case."""
        seconds = time.monotonic() - self.last_event
        if status is None:
            limit = min(seconds, self.harness.section.case_seconds)
            cause, message = "hang", f"no result within {limit:.3g} s: it was killed."
        else:
            cause, message = "crash", f"its process {processes.describe_status(status)}."
        properties = ((Property.CAUSE, cause), *([(Property.SIZE, FULL_SIZE)] if running.full_size else []))
        case = Case(*journal.case_names(running.id), Result.ERROR, seconds, message, log[-_LOG_TAIL:], "", properties)
        self._finish(running.id, case)

    def _finish(self, case_id: str, case: Case) -> None:
        if case.result is Result.PASSED and (problem := forbidden_output(case.output, self.harness.section)):
            case = case.failed(problem)
        self.ran.cases[case_id] = case
        self.ran.outcome.cases.append(case)
        if self.assignment.job.fails_fast and not self.harness.section.retries and self.harness.is_unexpected(case):
            self.ran.outcome.is_cut_short = True
        self.running = None


class _PytestTimer:
    """Each turn of an arm is a fresh process, because a flag is often read only once in a process."""

    def __init__(self, harness: PytestHarness) -> None:
        self._harness = harness
        # A first process only lists the rows, since the tests declare their arms' environments.
        listing = self._run(journal.Assignment(job=harness.job, lists_rows=True))
        self._listing, self._cases, self._rows = listing.outcome, dict(listing.cases), listing.rows
        self._merged: set[tuple[str, Side]] = set()
        self._missing_packages: set[str] = set()
        if self.has_peers and harness.job.timing.mode is Mode.COLD:
            raise GateError("usage", "peers share a process with the candidate, so they cannot be timed in cold mode.")
        for name, times in Counter(row.name for _, row in self._rows).items():
            if times > 1:
                raise GateError("duplicate-row", f'{times} rows are named "{name}". Give each its own name.')

    @property
    def outcome(self) -> Outcome:
        return replace(self._listing, cases=list(self._cases.values()), missing_packages=self._missing_packages)

    @property
    def has_peers(self) -> bool:
        return any(row.has_peers for _, row in self._rows)

    @property
    def has_baseline(self) -> bool:
        return any("baseline" in row.envs for _, row in self._rows)

    @property
    def failed_rows(self) -> set[str]:
        return {row.name for case_id, row in self._rows if self._cases[case_id].is_red}

    def take(self, side: Side) -> Mapping[str, Turn]:
        turns: dict[str, Turn] = {}
        for ran in self._processes(side, self._rows):
            for case_id, case in ran.cases.items():
                self._merge(case_id, case, side)
            self._listing.doubts += [doubt for doubt in ran.outcome.doubts if doubt not in self._listing.doubts]
            turns |= {row.name: row.turn for _, row in ran.rows if row.turn}
        return turns

    def against_peers(self, terms: PeerTerms) -> Sequence[Row]:
        """A green case keeps its properties, since a peer's errors and launches are not the suite's."""
        with_peers, rows = [(case_id, row) for case_id, row in self._rows if row.has_peers], list[Row]()
        terms_of_row = terms.model_copy(update={"error_rate": terms.error_rate / max(1, len(with_peers))})
        for ran in self._processes("candidate", with_peers, terms_of_row):
            self._cases |= {case_id: case for case_id, case in ran.cases.items() if case.result is not Result.PASSED}
            self._missing_packages |= {row.missing_package for _, row in ran.rows if row.missing_package}
            rows += [peer_row for _, row in ran.rows for peer_row in row.peer_rows]
        return rows

    def _processes(
        self, side: Side, rows: Sequence[tuple[str, journal.Timed]], peers: PeerTerms | None = None
    ) -> Iterator[_Ran]:
        """Run one process for each environment that the side's arms have."""
        cases_by_env: dict[frozenset[tuple[str, str | None]], set[str]] = defaultdict(set)
        for case_id, row in rows:
            if side in row.envs and not self._cases[case_id].is_red:
                cases_by_env[frozenset(row.envs[side].items())].add(case_id)
        for env, own in cases_by_env.items():
            done = frozenset(self._cases.keys() - own)
            yield self._run(journal.Assignment(job=self._harness.job, side=side, env=dict(env), done=done, peers=peers))

    def _run(self, assignment: journal.Assignment) -> _Ran:
        ran = _Supervisor(self._harness, assignment).run()
        for problem in ran.outcome.problems:
            raise problem.as_error()
        return ran

    def _merge(self, case_id: str, case: Case, side: Side) -> None:
        """One case stands for all its processes. It is red if one was, and has the properties of each side's first."""
        if case.is_red or case_id not in self._cases:
            self._cases[case_id] = case
        elif (case_id, side) not in self._merged:
            self._merged.add((case_id, side))
            self._cases[case_id] = self._cases[case_id].with_properties(case.properties)
