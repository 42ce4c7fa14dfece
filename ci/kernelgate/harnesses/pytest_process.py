"""Starts and watches pytest. A hang or a crash costs one case: the rest go on in a fresh process."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate import processes
from kernelgate.config.section import expand
from kernelgate.config.stages import Tests
from kernelgate.evidence.cases import FULL_SIZE, Case, Property, Result
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.outcome import Outcome
from kernelgate.files import files_under
from kernelgate.gates.cases import NO_ASSERTIONS, forbidden_output, is_unexpected
from kernelgate.gates.conduct import still_running
from kernelgate.harnesses import journal
from kernelgate.harnesses.base import Job
from kernelgate.harnesses.observer import Observer, isolated
from kernelgate.processes import Changes, Progress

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
class PytestStage:
    """What all the pytest processes of one stage share."""

    section: Tests
    folder: Path
    job: Job
    deadline: float = 0
    # Python would take bytecode beside the sources for current after an edit within the same second.
    bytecode: Changes = field(default_factory=lambda: {"PYTHONDONTWRITEBYTECODE": "1"})

    def is_unexpected(self, case: Case) -> bool:
        return is_unexpected(case, self.section, self.job.arch)


@dataclass
class Ran:
    """What came of one assignment."""

    outcome: Outcome = field(default_factory=Outcome)
    cases: dict[str, Case] = field(default_factory=dict)  # the outcome's cases, by pytest's id
    rows: list[tuple[str, journal.Timed]] = field(default_factory=list)  # each with its case's id


@dataclass
class Supervisor:
    """Starts pytest processes until every case of an assignment has a result."""

    stage: PytestStage
    assignment: journal.Assignment
    progress: Progress = lambda _: None
    ran: Ran = field(default_factory=Ran)
    collected: list[str] | None = None
    running: journal.Started | None = None
    last_event: float = 0

    def run(self) -> Ran:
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
        if status is None and time.monotonic() >= self.stage.deadline:
            limit = f"the stage's {self.stage.section.stage_seconds:g} s are over"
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
            yield from filter(None, [sanitizer and sanitizer.findings()[0], forbidden_output(log, self.stage.section)])
        if not is_explained:
            ending = "hung" if status is None else processes.describe_status(status)
            message = f"pytest {ending} after its last case:\n{log[-_LOG_TAIL:].strip()}"
            yield Problem(code="exit-status", message=message)

    def _judge_files(self, with_cases: Sequence[Path]) -> Iterator[Problem | Doubt]:
        folder = self.stage.folder
        fruitful = {place for file in with_cases for place in (file.resolve(), *file.resolve().parents)}
        for pattern in self.stage.section.tests:
            paths = expand(folder, [pattern])
            if fruitful.isdisjoint(path.resolve() for path in paths):
                yield Problem(code="no-cases", message=f'"tests" names {pattern}, which gave no case.')
                continue
            for file in (file for path in paths for file in files_under(path) if file.match("test_*.py")):
                if file.resolve() not in fruitful:
                    yield Doubt(code=Kind.UNCOLLECTED_TEST, message=f"{os.path.relpath(file, folder)} gave no case.")

    def _watch_process(self) -> tuple[int | None, str]:
        """Return the process's exit status, or None if it ran out of time, and its output."""
        job, folder = self.assignment.job, self.stage.folder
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
            command += [word for plugin in job.plugins for word in ("-p", plugin)]
            command += [f"-k={job.selection}"] if job.selection else []
            # Relative, because pytest takes a [ anywhere in a path for the start of a case's parameters.
            command += [f"./{os.path.relpath(path, folder)}" for path in expand(folder, self.stage.section.tests)]
            env = {**job.env, **self.assignment.env, **_ENVIRONMENT, **self.stage.bytecode}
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
        case_seconds = self.stage.section.case_seconds
        allowed = case_seconds if self.running else max(case_seconds, _START_SECONDS)
        return time.monotonic() >= min(self.last_event + allowed, self.stage.deadline)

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
            limit = min(seconds, self.stage.section.case_seconds)
            cause, message = "hang", f"no result within {limit:.3g} s: it was killed."
        else:
            cause, message = "crash", f"its process {processes.describe_status(status)}."
        properties = ((Property.CAUSE, cause), *([(Property.SIZE, FULL_SIZE)] if running.full_size else []))
        case = Case(*journal.case_names(running.id), Result.ERROR, seconds, message, log[-_LOG_TAIL:], "", properties)
        self._finish(running.id, case)

    def _finish(self, case_id: str, case: Case) -> None:
        if case.result is Result.PASSED and (problem := forbidden_output(case.output, self.stage.section)):
            case = case.failed(problem)
        self.ran.cases[case_id] = case
        self.ran.outcome.cases.append(case)
        if self.assignment.job.fails_fast and not self.stage.section.retries and self.stage.is_unexpected(case):
            self.ran.outcome.is_cut_short = True
        self.running = None
