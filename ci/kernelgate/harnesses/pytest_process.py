"""Starts and watches pytest. A hang or a crash costs one case: the rest go on in a fresh process."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate import processes
from kernelgate.binaries.containers import read_kernels
from kernelgate.config.archs import ARCHS
from kernelgate.config.stages import OwnPytest, Tests
from kernelgate.evidence.cases import FULL_SIZE, Case, Property, Result
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.manifest import Binary, Role
from kernelgate.evidence.outcome import Outcome
from kernelgate.evidence.passes import Shown
from kernelgate.executors import visibility
from kernelgate.files import file_digest
from kernelgate.formats import stage_folder
from kernelgate.gates.cases import NO_ASSERTIONS, forbidden_output, is_unexpected
from kernelgate.gates.conduct import still_running
from kernelgate.harnesses import journal
from kernelgate.harnesses.base import Job, Trial
from kernelgate.harnesses.observer import Observer, isolated
from kernelgate.harnesses.pytest_arguments import judge_files, pytest_command, pytest_variables
from kernelgate.processes import Changes, Progress

_POLL_SECONDS = 0.02
_START_SECONDS = 120  # the least time allowed outside a case: for imports, collection and opening the GPU
_LOG_TAIL = 4000
_TESTS_FAILED, _INTERRUPTED, _NO_TESTS = 1, 2, 5  # pytest's exit statuses


@dataclass
class PytestStage:
    """What all the pytest processes of one stage share."""

    section: Tests | OwnPytest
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
    trial: Trial = field(default_factory=Trial)
    collected: list[str] = field(default_factory=list)
    collection: Outcome = field(default_factory=Outcome)  # the part of the outcome that belongs to no case's run


@dataclass
class Supervisor:
    """Starts pytest processes until every case of an assignment has a result."""

    stage: PytestStage
    assignment: journal.Assignment
    progress: Progress = lambda _: None
    ran: Ran = field(default_factory=Ran)
    has_collected: bool = False
    running: dict[str, tuple[journal.Started, float]] = field(default_factory=dict)  # several under xdist; since when
    last_event: float = 0
    _total: int = 0  # of the cases to run

    def run(self) -> Ran:
        while self._run_process():
            pass
        return self.ran

    @property
    def _done(self) -> frozenset[str]:
        return self.assignment.done.union(self.ran.cases)

    @property
    def _remaining(self) -> int:
        return len(set(self.ran.collected) - self._done - self.assignment.job.reused)

    def _run_process(self) -> bool:
        """Run the remaining cases until the process ends. Return whether a fresh process should go on."""
        done_before, outcome = len(self._done), self.ran.outcome
        first_case = len(outcome.cases)
        status, log = self._watch_process()
        outcome.log += log
        if outcome.is_cut_short:
            return False
        self._blame(status, log)
        if status is None and time.monotonic() >= self.stage.deadline:
            limit = f"the stage's {self.stage.section.stage_seconds:g} s are over"
            outcome.add([Problem(code="stage-timeout", message=f"{limit}, and {self._remaining} cases did not run.")])
        if not outcome.problems and (not self.has_collected or (self._remaining and len(self._done) == done_before)):
            message = f"{self._why_no_start(status)}\n{log[-_LOG_TAIL:].strip()}"
            outcome.add([Problem(code="no-start", message=message)])
        if not outcome.problems:
            outcome.add(self._judge_process(status, log, outcome.cases[first_case:]))
        return bool(self._remaining) and not (outcome.problems or outcome.is_cut_short)

    def _why_no_start(self, status: int | None) -> str:
        if status is not None:
            return f"pytest {processes.describe_status(status)} before it ran a case:"
        seconds = max(self.stage.section.case_seconds, _START_SECONDS)
        found = f"pytest ran no case in {seconds:g} s. It hangs, or it has very many cases to collect"
        return f'{found}, which -k does not shorten. Name fewer test files, or raise "case_seconds".'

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

    def _watch_process(self) -> tuple[int | None, str]:
        """Return the process's exit status, or None if it ran out of time, and its output."""
        job, folder, section = self.assignment.job, self.stage.folder, self.stage.section
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
            file, observer = Path(scratch, "assignment.json"), Observer(Path(scratch, "reads"))
            now: dict[str, object] = {"done": self._done, "is_own_run": isinstance(section, OwnPytest)}
            command = [*(job.sanitizer.prefix if job.sanitizer else ()), *pytest_command(section, folder, file)]
            command += [word for plugin in job.plugins for word in ("-p", plugin)]
            env = {**job.env, **self.assignment.env, **self.stage.bytecode}
            if isinstance(section, OwnPytest) and job.gpus:  # its tests take "cuda" for granted
                env |= visibility.showing_only(ARCHS[job.arch].vendor, job.gpus)
                gpus = tuple(gpu.model_copy(update={"index": index}) for index, gpu in enumerate(job.gpus))
                now["job"] = job.model_copy(update={"gpus": gpus})
            file.write_text(self.assignment.model_copy(update=now).model_dump_json(), encoding="utf-8")
            env = isolated(pytest_variables(section, folder, file, env), job.tops)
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
        limits = [since + case_seconds for _, since in self.running.values()]
        limits = limits or [self.last_event + max(case_seconds, _START_SECONDS)]
        return time.monotonic() >= min(*limits, self.stage.deadline)

    def _handle(self, event: journal.Event) -> None:
        self.last_event = time.monotonic()
        match event:
            case journal.Collected() if not self.has_collected:
                self.has_collected, self.ran.collected = True, event.ids
                self._total = self._remaining
                findings = [*event.doubts, *judge_files(self.stage.section, self.stage.folder, event)]
                findings += [f"{event.too_large} full-size cases, which need a GPU"] if event.too_large else []
                for outcome in self.ran.outcome, self.ran.collection:
                    outcome.add(findings)
                    outcome.lacks_full_size = bool(event.too_large)
            case journal.Started():
                self.running[event.id] = event, self.last_event
                name, _ = journal.case_names(event.id)
                self.progress(f"{len(self.ran.cases) + 1}/{self._total} {name}")
            case journal.Ended() if event.id not in self.ran.cases and event.id not in self.assignment.done:
                self._finish(event.id, event.case)
                self.ran.outcome.doubts += event.doubts
                self.ran.outcome.launches += event.launches
                self.ran.outcome.add(note for note in event.not_measured if note not in self.ran.outcome.not_measured)
                self.ran.rows += [(event.id, row) for row in event.timed]
                if self.assignment.job.notes_kernels:
                    parts = {"doubts": event.doubts, "launches": event.launches, "not_measured": event.not_measured}
                    self.ran.trial.shown[event.id] = Shown(cases=[event.case], **parts)
            case journal.Depended():
                self.ran.trial.kernels[event.id] = event.kernels
                self.ran.trial.shared_kernels |= event.shared
                self.ran.trial.sees_every_launch &= event.is_complete
            case journal.Compiled():
                self.ran.outcome.compiled[_describe(event)] = event.file.read_bytes()
            case journal.Doubted():
                self.ran.outcome.doubts.append(event.doubt)
                self.ran.collection.doubts.append(event.doubt)
            case journal.Refused():
                self.ran.outcome.problems.append(event.problem)
                self.running.clear()

    def _blame(self, status: int | None, log: str) -> None:
        """The process may have ended in the middle of cases. Of a hang, the case that has run longest is the cause."""
        running, self.running = sorted(self.running.values(), key=lambda pair: pair[1]), {}
        for started, since in running[:1] if status is None else running:
            seconds = time.monotonic() - since
            if status is None:
                limit = min(seconds, self.stage.section.case_seconds)
                cause, message = "hang", f"no result within {limit:.3g} s: it was killed."
            else:
                cause, message = "crash", f"its process {processes.describe_status(status)}."
            properties = ((Property.CAUSE, cause), *([(Property.SIZE, FULL_SIZE)] if started.full_size else []))
            names = journal.case_names(started.id)
            self._finish(started.id, Case(*names, Result.ERROR, seconds, message, log[-_LOG_TAIL:], "", properties))

    def _finish(self, case_id: str, case: Case) -> None:
        if case.result is Result.PASSED and (problem := forbidden_output(case.output, self.stage.section)):
            case = case.failed(problem)
        self.ran.cases[case_id] = case
        self.ran.outcome.cases.append(case)
        if self.assignment.job.fails_fast and not self.stage.section.retries and self.stage.is_unexpected(case):
            self.ran.outcome.is_cut_short = True
        self.running.pop(case_id, None)


def _describe(compiled: journal.Compiled) -> Binary:
    own = {"name": compiled.function, "symbol": compiled.symbol, "shared_bytes": compiled.shared_bytes}
    kernels = [kernel.model_copy(update=own) for kernel in read_kernels(compiled.file)]
    file, size = f"{stage_folder.COMPILED}/{compiled.file.name}", compiled.file.stat().st_size
    sha256 = file_digest(compiled.file)
    return Binary(file=file, role=Role.MACHINE_CODE, sha256=sha256, size_bytes=size, kernels=tuple(kernels))
