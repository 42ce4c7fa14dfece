"""Runs a stage's pytest files so that a hang or a crash costs one case: the rest go on in a fresh process."""

import os
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate import processes
from kernelgate.config.stages import Tests
from kernelgate.errors import MACHINE_FAULT
from kernelgate.evidence.cases import FULL_SIZE, Case, Property, Result
from kernelgate.evidence.cell import Problem
from kernelgate.suites import journal
from kernelgate.suites.protocol import Outcome, Progress

_POLL_SECONDS = 0.02
_START_SECONDS = 120  # the least time allowed outside a case: for imports, collection and opening the GPU
_LOG_TAIL = 4000
# `python -m pytest`, with our imports hidden from the garbage collector. Going through them, above all at the exit,
# would take a quarter of a short process, and a timed stage starts dozens.
_LAUNCHER = """import gc, runpy
gc.disable()
import pytest, kernelgate.testing
gc.freeze()
gc.enable()
runpy.run_module("pytest", run_name="__main__", alter_sys=True)"""
# Only the suite's own folder decides what runs: no ini file, installed plugin or variable can drop or repeat a case.
_PYTEST = ["-P", "-c", _LAUNCHER, "-p", "kernelgate.testing.plugin", "-p", "no:cacheprovider", "-c", os.devnull]
_PYTEST += ["-p", "no:unraisableexception"]  # whose garbage collections would add a tenth to each timed process
_OPTIONS = ["--rootdir=.", "--confcutdir=.", "--continue-on-collection-errors", "--capture=sys", "--tb=short", "-q"]
_ENVIRONMENT = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": None, "PYTEST_PLUGINS": None}


@dataclass
class Supervised:
    outcome: Outcome = field(default_factory=Outcome)
    cases: dict[str, Case] = field(default_factory=dict)  # those of the outcome, by pytest's id
    timed: list[tuple[str, journal.Timed]] = field(default_factory=list)  # each with its case's id


def supervise(
    assignment: journal.Assignment, declared: Tests, folder: Path, progress: Progress, started: float
) -> Supervised:
    """`started` is when the stage began, by `time.monotonic`."""
    supervisor = _Supervisor(assignment, declared, folder, progress, started + declared.stage_seconds)
    while supervisor.run_process():
        pass
    return supervisor.found


def _bytecode(folder: Path | None) -> dict[str, str | None]:
    """Never beside the sources, where Python would take it for current after an edit within the same second."""
    return (
        {"PYTHONPYCACHEPREFIX": str(folder), "PYTHONDONTWRITEBYTECODE": None}
        if folder
        else {"PYTHONDONTWRITEBYTECODE": "1"}
    )


@dataclass
class _Supervisor:
    assignment: journal.Assignment
    declared: Tests
    folder: Path
    progress: Progress
    deadline: float
    found: Supervised = field(default_factory=Supervised)
    collected: list[str] | None = None
    running: journal.Started | None = None
    last_event: float = 0

    @property
    def outcome(self) -> Outcome:
        return self.found.outcome

    @property
    def done(self) -> frozenset[str]:
        return self.assignment.done.union(self.found.cases)

    @property
    def remaining(self) -> list[str]:
        done = self.done
        return [case for case in self.collected or () if case not in done]

    def run_process(self) -> bool:
        """Run the remaining cases until the process ends. True if a fresh one should go on."""
        done_before = len(self.done)
        status, log = self._watch_process()
        self.outcome.log += log
        out_of_time = status is None and time.monotonic() >= self.deadline
        if self.running:
            self._blame_running_case(self.running, status, log)
        if out_of_time:
            left = f"{len(self.remaining)} cases did not run"
            self._stop("stage-timeout", f"the stage's {self.declared.stage_seconds:g} s are over, and {left}.")
        if self.outcome.problems or self.outcome.machine_fault:
            return False
        if self.collected is None or (self.remaining and len(self.done) == done_before):
            ending = "hung" if status is None else processes.describe_status(status)
            self._stop("no-start", f"pytest {ending} before it ran a case:\n{log[-_LOG_TAIL:].strip()}")
            return False
        return bool(self.remaining)

    def _watch_process(self) -> tuple[int | None, str]:
        """The process's exit status, or None if it ran out of time, and its output."""
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
            file = Path(scratch, "assignment.json")
            file.write_text(self.assignment.model_copy(update={"done": self.done}).model_dump_json())
            selection = [f"-k={self.assignment.job.selection}"] if self.assignment.job.selection else []
            command = [sys.executable, *_PYTEST, *_OPTIONS, f"--kernelgate-assignment={file}", *selection]
            command += [str(self.folder / tests) for tests in self.declared.tests]
            env = processes.environment(
                self.assignment.env | _ENVIRONMENT | _bytecode(self.assignment.bytecode) | processes.package_on_path()
            )
            self.last_event = time.monotonic()
            with (
                journal.journal_path(file).open("a+b") as events,
                processes.process_group(command, log, log, cwd=self.folder, env=env) as group,
            ):
                while True:
                    ended = group.has_ended()  # asked first, so that its last events are read below
                    for event in journal.new_events(events):
                        self._handle(event)
                    if ended or self._is_overdue():
                        break
                    time.sleep(_POLL_SECONDS)
                status = group.end()
            log.seek(0)
            return status if ended else None, log.read().decode(errors="replace")

    def _is_overdue(self) -> bool:
        allowed = self.declared.case_seconds if self.running else max(self.declared.case_seconds, _START_SECONDS)
        return time.monotonic() >= min(self.last_event + allowed, self.deadline)

    def _handle(self, event: journal.Event) -> None:
        self.last_event = time.monotonic()
        match event:
            case journal.Collected() if self.collected is None:
                self.collected = event.ids
                if event.too_large:
                    self.outcome.not_measured.append(f"{event.too_large} full-size cases, which need a GPU")
            case journal.Started():
                self.running = event
                self.progress(
                    f"{len(self.found.cases) + 1}/{len(self.collected or ())} {journal.case_names(event.id)[0]}"
                )
            case journal.Finished() if event.id not in self.found.cases and event.id not in self.assignment.done:
                self._finish(event.id, event.case)
                self.found.timed += [(event.id, row) for row in event.timed]
            case journal.Refused() if event.problem.code == MACHINE_FAULT:
                self.outcome.machine_fault, self.running = event.problem.message, None
            case journal.Refused():
                self.outcome.problems.append(event.problem)

    def _blame_running_case(self, running: journal.Started, status: int | None, log: str) -> None:
        seconds = time.monotonic() - self.last_event
        if status is None:
            cause, message = (
                "hang",
                f"no result within {min(seconds, self.declared.case_seconds):.3g} s: it was killed.",
            )
        else:
            cause, message = "crash", f"its process {processes.describe_status(status)}."
        properties = ((Property.CAUSE, cause), *([(Property.SIZE, FULL_SIZE)] if running.full_size else []))
        name, classname = journal.case_names(running.id)
        self._finish(
            running.id, Case(name, classname, Result.ERROR, seconds, message, log[-_LOG_TAIL:], "", properties)
        )

    def _finish(self, case_id: str, case: Case) -> None:
        self.found.cases[case_id] = case
        self.outcome.cases.append(case)
        self.running = None

    def _stop(self, code: str, message: str) -> None:
        self.outcome.problems.append(Problem(code=code, message=message))
