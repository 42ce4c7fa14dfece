"""Tries mutants in forks of one pytest process for each stage. plugin.py is the part that runs inside it."""

import math
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from kernelgate.config.stages import CaseStage
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cases import Result
from kernelgate.evidence.outcome import Outcome
from kernelgate.harnesses import journal
from kernelgate.harnesses.base import Job
from kernelgate.harnesses.choice import harness_for
from kernelgate.mutate import orders
from kernelgate.mutate.orders import Edit, Order, Surveyed, Verdict
from kernelgate.mutate.trial import Trial, require_green
from kernelgate.plan import Task
from kernelgate.processes import Progress

# A fork has no threads, and a pool of them would also spoil its CPU time.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_PROGRESS_SECONDS, _LOG_TAIL = 0.5, 4000
_ACCEPTED_SECONDS = 0.5  # of CPU time in each stage, to see whether an accepted mutant is killed by now


def try_in_forks(
    trial: Trial,
    tasks: Sequence[Task],
    job_for: Callable[[Task], Job],
    libraries: Sequence[Path] = (),
    edits: Sequence[Edit] = (),
    find_equivalent: Callable[[], None] = lambda: None,
) -> None:
    def order_for(task: Task, answers: Path) -> Order:
        limits = {"case_seconds": task.section.case_seconds, "forbid_output": task.section.forbid_output}
        return Order(answers=answers, count=len(trial.mutants), libraries=libraries, edits=edits, **limits)

    with tempfile.TemporaryDirectory() as scratch:
        stages = [(task, job_for(task), order_for(task, Path(scratch, task.stage))) for task in tasks]
        surveys = [_survey(*stage, trial) for stage in stages]
        reached = {number for survey in surveys for case in survey for number in case.reached}
        trial.unreached |= {m for n, m in enumerate(trial.mutants) if n not in reached and m not in trial.refused}
        _kill(*stages[0], surveys[0], trial)
        find_equivalent()  # now, since few mutants are left and the later stage seldom kills one
        for stage, survey in zip(stages[1:], surveys[1:], strict=True):
            _kill(*stage, survey, trial)


def _survey(task: Task, job: Job, order: Order, trial: Trial) -> list[Surveyed]:
    """The unchanged cases that pass, cheapest first."""
    outcome, lines = _run(task, task.section, job, order, lambda step: trial.progress(f"unchanged: {step}"))
    require_green(task, outcome, ", with each case run alone")
    trial.note_gaps(task, outcome)
    passed = {(case.name, case.classname) for case in outcome.cases if case.result is Result.PASSED}
    cases = (case for case in map(Surveyed.model_validate_json, lines) if journal.case_names(case.case) in passed)
    return sorted(cases, key=lambda case: case.cpu_seconds)


def _cases_by_mutant(survey: Sequence[Surveyed], trial: Trial) -> dict[int, list[str]]:
    alive, cases, spent = set(trial.alive), defaultdict(list), defaultdict[int, float](float)
    for case in survey:
        for number in (number for number in case.reached if trial.mutants[number] in alive):
            if trial.mutants[number] not in trial.accepted or spent[number] < _ACCEPTED_SECONDS:
                cases[number].append(case.case)
                spent[number] += case.cpu_seconds
    return dict(sorted(cases.items()))


def _kill(task: Task, job: Job, order: Order, survey: Sequence[Surveyed], trial: Trial) -> None:
    if not (cases := _cases_by_mutant(survey, trial)):
        return
    order = order.model_copy(update={"trials": cases, "surveyed": {case.case: case for case in survey}})
    unhurried = task.section.model_copy(update={"case_seconds": math.inf, "stage_seconds": math.inf})
    with _counting(order.answers, lambda done: trial.progress(f"{task.stage}: {done}/{len(cases)} mutants")):
        outcome, lines = _run(task, unhurried, job, order, lambda _: None)
    log = outcome.log[-_LOG_TAIL:]
    if len(lines) != len(cases):
        raise GateError("crash", f"pytest ended after {len(lines)} of {len(cases)} mutants:\n{log}")
    for verdict in map(Verdict.model_validate_json, lines):
        mutant = trial.mutants[verdict.mutant]
        if verdict.machine_fault:
            where = f"{mutant.change} at {mutant.file.name}:{mutant.line}"
            raise MachineFault(f"{verdict.machine_fault}, with {where}.\n{log}".strip())
        if verdict.killer:
            trial.killers[mutant] = verdict.killer
        elif verdict.is_refused:
            trial.refused.add(mutant)
        elif verdict.has_same_code:
            trial.equivalent.add(mutant)


def _run(task: Task, section: CaseStage, job: Job, order: Order, progress: Progress) -> tuple[Outcome, list[bytes]]:
    """What the harness saw, and the plugin's answers."""
    file = order.answers.with_suffix(".json")
    file.write_text(order.model_dump_json(), encoding="utf-8")
    order.answers.write_bytes(b"")
    # Line numbers would make every mutant's binary differ, and the user's cache has no use for any of them.
    triton = {"TRITON_DISABLE_LINE_INFO": "1", "TRITON_CACHE_DIR": str(file.with_name("triton"))}
    env = {**job.env, **_ONE_THREAD, **triton, orders.VARIABLE: str(file)}
    job = job.model_copy(update={"env": env, "plugins": ("kernelgate.mutate.plugin",), "fails_fast": True})
    outcome = harness_for(section, task.variant.folder, job).run(progress)
    return outcome, order.answers.read_bytes().splitlines()


@contextmanager
def _counting(answers: Path, tell: Callable[[int], None]) -> Iterator[None]:
    has_ended = threading.Event()

    def watch() -> None:
        while not has_ended.wait(_PROGRESS_SECONDS):
            tell(answers.read_bytes().count(b"\n"))

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        has_ended.set()
        watcher.join()
