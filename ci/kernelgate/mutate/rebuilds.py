"""Tries mutants one after the other in a copy of the project, with its own build and its own tests."""

import filecmp
import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kernelgate import stages
from kernelgate.base_commit import link_ignored_inputs
from kernelgate.builders import cache
from kernelgate.config.load import load
from kernelgate.config.project import Project, Variant
from kernelgate.errors import UsageError
from kernelgate.evidence.cell import Stage
from kernelgate.evidence.manifest import Build
from kernelgate.evidence.outcome import Outcome
from kernelgate.executors.machine import Machine
from kernelgate.files import digest, write_text
from kernelgate.gates.task import judge
from kernelgate.git import top_of
from kernelgate.inputs import ProjectFiles
from kernelgate.mutate import cuda_source, triton_source
from kernelgate.mutate.mutant import Mutant
from kernelgate.mutate.trial import Trial, failures, require_green
from kernelgate.plan import Base, Checkout, Request, Task, plan
from kernelgate.store import Store

_SLOWDOWN, _SPARE_SECONDS = 5, 20  # a mutant may take so many times a stage's wall time, and so much more
_COPY = "the mutated copy"  # stands where the ref of a base commit would


def try_by_rebuilding(trial: Trial, project: Project, request: Request, machine: Machine, files: ProjectFiles) -> None:
    """The copy stays in the build cache, so that the next run's first build is incremental too."""
    [variant], top = request.variants or (), top_of(project.root) or project.root
    with cache.entry(f"mutants-{digest(str(project.file), variant.arch.name)}", trial.progress) as folder:
        tree = folder.resolve() / "tree"
        for file in {mutant.file for mutant in trial.mutants}.difference(files.under(top)):
            raise UsageError(f'{file} is ignored by git or lies outside the project. Leave it out of "mutate.files".')
        _copy_project(top, [*files.under(top), project.file], tree)
        link_ignored_inputs(project, top, tree)
        checkout = Checkout(load(tree / project.file.relative_to(top)), folder / "evidence", _COPY)
        tasks = plan(project, request, Base(_COPY, "", checkout, (top, tree)))
        copy = _Copy([task for task in tasks if task.checkout is checkout], request, machine, (top, tree))
        with copy.store.claimed(copy.tasks, trial.progress):
            copy.run_unchanged(trial)
            _try_each(trial, copy, variant)


def _copy_project(top: Path, files: Sequence[Path], tree: Path) -> None:
    """A file that is the same keeps its time, so that a build tool leaves it alone."""
    index, names = tree.with_name("files.json"), sorted({str(file.relative_to(top)) for file in files})
    for name in set(json.loads(index.read_text()) if index.exists() else ()).difference(names):
        (tree / name).unlink(missing_ok=True)
    write_text(index, json.dumps(names))
    for name in names:
        original, copy = top / name, tree / name
        if copy.is_symlink() or not (copy.is_file() and filecmp.cmp(original, copy, shallow=False)):
            _write(copy, original.read_bytes())
        shutil.copymode(original, copy)


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)  # it may be read-only, or a link to the user's file
    file.write_bytes(content)
    for bytecode in file.parent.glob(f"__pycache__/{file.stem}.*"):  # Python misses an edit within the same second
        bytecode.unlink()


class _Copy:
    def __init__(self, tasks: Sequence[Task], request: Request, machine: Machine, tops: tuple[Path, Path]) -> None:
        self.tasks, self.store = tasks, Store(request, machine)
        self._request, self._machine, self._tops = replace(request, fails_fast=True), machine, tops
        self._seconds: dict[Stage, float] = {}
        self.code: object = None  # of the last build

    def run_unchanged(self, trial: Trial) -> None:
        for task in self.tasks:
            trial.progress(f"unchanged: {task.stage}")
            started, outcome = time.monotonic(), self._run(task)
            require_green(task, outcome, ", in a copy of the files that git does not ignore")
            trial.note_gaps(task, replace(outcome, not_measured=[]))  # the others are about what a run proves
            self._seconds[task.stage], trial.level = time.monotonic() - started, outcome.level

    def first_failure(self, mutant: Mutant) -> tuple[Stage, str] | None:
        copy = self._tops[1] / mutant.file.relative_to(self._tops[0])
        _write(copy, mutant.mutated)
        try:
            for task in self.tasks:
                for problem in failures(self._run(task)):
                    return task.stage, problem.message.partition("\n")[0]
        finally:
            _write(copy, mutant.source)
        return None

    def _run(self, task: Task) -> Outcome:
        """The build passes no gate, since a mutant may well need more registers than the lock file allows."""
        if task.stage is Stage.BUILD:
            self.store.begin(task)
            outcome = stages.run(task, self._request, self._machine, self.store, lambda _: None)
            self.store.save(task, outcome)
            self.code = outcome.build and _machine_code(outcome.build)
            return outcome
        task = replace(task, is_gated=True, variant=self._hurried(task))
        outcome = stages.run(task, self._request, self._machine, self.store, lambda _: None)
        outcome.compiled = {}  # nor do the kernels that Triton compiled
        judge(task, outcome)
        return outcome

    def _hurried(self, task: Task) -> Variant:
        if task.stage not in self._seconds:
            return task.variant
        most = _SLOWDOWN * self._seconds[task.stage] + _SPARE_SECONDS
        limits = {key: min(most, getattr(task.section, key)) for key in ("case_seconds", "stage_seconds")}
        section = task.section.model_copy(update=limits)
        return replace(task.variant, entry=task.variant.entry.model_copy(update={task.stage.value: section}))


def _machine_code(build: Build) -> object:
    """None where there is none to compare. A vendor's compiler may put the names of temporary files beside the code."""
    kernels = [(kernel.symbol, kernel.code_sha256) for kernel in build.kernels]
    if kernels and all(code for _, code in kernels):
        return kernels
    return [binary.sha256 for binary in build.shipped] or None


def _try_each(trial: Trial, copy: _Copy, variant: Variant) -> None:
    unchanged, executed = copy.code, set[tuple[Path, int]]()
    for done, mutant in enumerate(trial.mutants):
        if mutant in trial.unreached:
            continue
        trial.progress(f"{done}/{len(trial.mutants)} mutants, now {mutant.file.name}:{mutant.line}")
        stage, failure = copy.first_failure(mutant) or (None, "")
        has_same_code, line = bool(unchanged) and copy.code == unchanged, (mutant.file, mutant.line)
        if stage is Stage.BUILD:
            trial.refused.add(mutant)
        elif stage:
            trial.killers[mutant] = failure
            executed.add(line)
        elif line in executed or copy.first_failure(_trap(mutant, variant)):
            executed.add(line)
            trial.equivalent.update([mutant] if has_same_code else [])
        else:
            trial.unreached.update(other for other in trial.mutants[done:] if mutant.holds(other))


def _trap(mutant: Mutant, variant: Variant) -> Mutant:
    """It fails every case that gets there."""
    if mutant.file.suffix == ".py":
        return replace(mutant, replacement=triton_source.TRAP)
    trap = cuda_source.TRAP[variant.arch.vendor.value]
    return replace(mutant, replacement=b"(%s, %s)" % (trap, mutant.source[mutant.start : mutant.end]))
