"""Tries mutants in forks of one pytest process for each stage. plugin.py is the part that runs inside it."""

import math
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from kernelgate import harnesses
from kernelgate.config.stages import CaseStage
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cases import Result
from kernelgate.evidence.outcome import Outcome
from kernelgate.harnesses import journal
from kernelgate.harnesses.base import Job
from kernelgate.mutate import orders
from kernelgate.mutate.orders import Answer, Edit, Order
from kernelgate.mutate.trial import Trial, require_green
from kernelgate.plan import Task
from kernelgate.processes import Progress

# A fork has no threads, and a pool of them would also spoil its CPU time.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_PROGRESS_SECONDS = 0.5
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


def _survey(task: Task, job: Job, order: Order, trial: Trial) -> list[Answer]:
    """The unchanged cases that pass, each with its CPU time and the mutants that it reaches."""
    outcome, answers = _run(task, task.section, job, order, lambda step: trial.progress(f"unchanged: {step}"))
    require_green(task, outcome, ", with each case run alone")
    passed = {(case.name, case.classname) for case in outcome.cases if case.result is Result.PASSED}
    gaps = [gap for gap in outcome.not_measured if gap not in trial.not_measured]
    trial.not_measured += [f"in {task.stage}, {gap}" for gap in gaps]
    if unmeasured := sum(case.is_unmeasured for case in outcome.cases):
        trial.not_measured.append(f"in {task.stage}, {unmeasured} cases that are beyond the simulator")
    return [answer for answer in answers if journal.case_names(answer.case or "") in passed]


def _kill(task: Task, job: Job, order: Order, survey: Sequence[Answer], trial: Trial) -> None:
    alive, cases = set(trial.alive), dict[int, list[str]]()
    spent = defaultdict[int, float](float)
    for answer in sorted(survey, key=lambda answer: answer.cpu_seconds):
        for number in (number for number in answer.reached if trial.mutants[number] in alive):
            if trial.mutants[number] not in trial.accepted or spent[number] < _ACCEPTED_SECONDS:
                cases.setdefault(number, []).append(answer.case or "")
                spent[number] += answer.cpu_seconds
    if not cases:
        return
    cpu_seconds = {answer.case: answer.cpu_seconds for answer in survey}
    order = order.model_copy(update={"trials": dict(sorted(cases.items())), "cpu_seconds": cpu_seconds})
    unhurried = task.section.model_copy(update={"case_seconds": math.inf, "stage_seconds": math.inf})
    with _counting(order.answers, lambda done: trial.progress(f"{task.stage}: {done}/{len(cases)} mutants")):
        outcome, answers = _run(task, unhurried, job, order, lambda _: None)
    if len(answers) != len(cases):
        raise GateError("crash", f"pytest ended after {len(answers)} of {len(cases)} mutants:\n{outcome.log[-4000:]}")
    for answer in answers:
        mutant = trial.mutants[answer.mutant or 0]
        if answer.machine_fault:
            where = f"in {answer.case}, with {mutant.change} at {mutant.file.name}:{mutant.line}"
            raise MachineFault(f"{answer.machine_fault} {where}.\n{outcome.log[-4000:]}".strip())
        if answer.case:
            trial.killers[mutant] = answer.case + ", by its time limit" * answer.is_out_of_time


def _run(task: Task, section: CaseStage, job: Job, order: Order, progress: Progress) -> tuple[Outcome, list[Answer]]:
    file = order.answers.with_suffix(".json")
    file.write_text(order.model_dump_json(), encoding="utf-8")
    order.answers.write_bytes(b"")
    env = {**job.env, **_ONE_THREAD, orders.VARIABLE: str(file)}
    job = job.model_copy(update={"env": env, "plugins": ("kernelgate.mutate.plugin",), "fails_fast": True})
    outcome = harnesses.harness_for(section, task.variant.folder, job).run(progress)
    return outcome, list(map(Answer.model_validate_json, order.answers.read_bytes().splitlines()))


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
