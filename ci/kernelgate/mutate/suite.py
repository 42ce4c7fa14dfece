"""The steps of `kernelgate mutate`: find a suite's mutants, run its unchanged cases, try each mutant, and judge."""

import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from kernelgate import stages
from kernelgate.config.project import Project, Variant
from kernelgate.errors import GateError, UsageError
from kernelgate.evidence.cell import Level, Simulator, Stage
from kernelgate.evidence.manifest import Reads
from kernelgate.evidence.mutants import Mutation, line_ranges
from kernelgate.evidence.outcome import Outcome
from kernelgate.executors.machine import Executor, Machine
from kernelgate.files import file_digest
from kernelgate.inputs import Inputs
from kernelgate.mutate import selection, verdict
from kernelgate.mutate.forks import try_in_forks
from kernelgate.mutate.mutant import Mutant
from kernelgate.mutate.one_build import CompiledSuite, in_parallel
from kernelgate.mutate.orders import Edit
from kernelgate.mutate.rebuilds import try_by_rebuilding
from kernelgate.mutate.selection import Lines
from kernelgate.mutate.trial import Trial, require_green
from kernelgate.plan import Request, Task, plan
from kernelgate.processes import Progress
from kernelgate.store import Store

_STAGES = Stage.CORRECTNESS, Stage.EQUIVALENCE


def mutate(project: Project, request: Request, lines: Lines, progress: Callable[[str, str], None]) -> list[Mutation]:
    with tempfile.TemporaryDirectory() as scratch:
        suites = [
            _Suite(project, replace(request, variants=[variant], stages=_STAGES), Path(scratch, str(number)))
            for number, variant in enumerate(request.variants or ())
            if not set(variant.stages).isdisjoint(_STAGES)
        ]
        if not suites:
            raise UsageError("no chosen suite has a correctness or an equivalence stage, so no case would run.")
        mutations = [suite.mutate(lines, partial(progress, suite.title)) for suite in suites]
        if not any(mutation.errors for mutation in mutations):
            lines.require_among(file for suite in suites for file in suite.files)
    return mutations


class _Suite:
    def __init__(self, project: Project, request: Request, scratch: Path) -> None:
        self._project, self._request, self._scratch = project, request, scratch
        self._tasks = [task for task in plan(project, request) if task.must_run]
        self._variant: Variant = self._tasks[0].variant
        self._inputs, self._machine = Inputs(self._tasks[0].checkout), Machine(self._variant.arch)
        self._compiled: CompiledSuite | None = None
        self.title = f"{self._variant.arch.name} / {self._tasks[0].cell().subject}"
        self.files: list[Path] = []

    def mutate(self, lines: Lines, progress: Progress) -> Mutation:
        project, variant, first = self._project, self._variant, self._tasks[0]
        trial, outcome, inputs = Trial([], progress), Outcome(), self._inputs.declared(first)
        reads, tried = Reads(), []
        with outcome.catching():
            trial.mutants = self._find(lines, trial)
            reads = Reads(untracked={os.path.relpath(file, project.root): file_digest(file) for file in self.files})
            reasons = variant.entry.mutate.reasons(variant.arch.name)
            trial.accepted = {m for m in trial.mutants if m.name(variant.folder) in reasons and not lines.only}
            if trial.mutants:
                self._try(trial)
            tried = verdict.results(trial, project, variant, self._request.seed)
            outcome.add(verdict.outdated(reasons, self._named(), tried))
            if not tried and lines.are_all:
                advice = 'Name the files that hold its kernels under "mutate.files".'
                raise GateError("no-mutants", f"no case reaches a mutant, of {len(trial.mutants)} found. {advice}")
        return Mutation(
            cell=first.cell(trial.level),
            since=lines.since,
            only=lines.only,
            mutants=tuple(tried),
            unexecuted=verdict.unexecuted(trial, project),
            errors=tuple(outcome.problems),
            not_measured=tuple(trial.not_measured),
            inputs=inputs,
            reads=reads,
            finished=datetime.now(UTC),
        )

    def _find(self, lines: Lines, trial: Trial) -> list[Mutant]:
        variant, files, mutants = self._variant, self._inputs.files, []
        if variant.entry.build.is_ours:
            self._scratch.mkdir()
            own = files.named(variant.folder, [".", *variant.entry.inputs])
            self._compiled = CompiledSuite(variant, own, self._scratch)
        self.files = selection.files_of(variant, files, self._compiled.files if self._compiled else None)
        for file in self.files:
            if chosen := lines.of(file):
                parsed, name = selection.parse(file, variant), os.path.relpath(file, self._project.root)
                mutants += [mutant for mutant in parsed.mutants if mutant.line in chosen]
                if unread := [line for line in parsed.unread_lines if line in chosen]:
                    trial.not_measured.append(f"{name}:{line_ranges(unread)}, which the parser does not understand")
        return mutants

    def _named(self) -> set[str]:
        """The names of all the mutants in the files that acceptances name."""
        variant = self._variant
        names = variant.entry.mutate.reasons(variant.arch.name)
        files = [
            file for name in {name.partition(": ")[0] for name in names} if (file := variant.folder / name).is_file()
        ]
        return {mutant.name(variant.folder) for file in files for mutant in selection.parse(file, variant).mutants}

    def _try(self, trial: Trial) -> None:
        simulators = {self._variant.simulator(task.stage) for task in self._tasks}
        may_simulate = self._request.require is Level.SIMULATED
        if may_simulate and simulators == {Simulator.TRITON}:
            return self._try_in_interpreter(trial)
        if may_simulate and simulators == {Simulator.SOURCE} and self._compiled:
            try:
                return _try_in_one_build(trial, self._compiled, self._tasks, self._request.seed, self._scratch)
            except GateError as error:
                if error.code != "unsupported":  # else a GPU may still run it
                    raise
        return try_by_rebuilding(trial, self._project, self._request, self._machine, self._inputs.files)

    def _try_in_interpreter(self, trial: Trial) -> None:
        request = replace(self._request, out=self._scratch)
        task, store = replace(plan(self._project, request)[0], is_gated=False), Store(request, self._machine)
        built = stages.run(task, request, self._machine, store, trial.progress)
        require_green(task, built)
        assert built.build, "it has passed"
        trial.level, executor = Level.SIMULATED, Executor(Level.SIMULATED, simulator=Simulator.TRITON)
        job_for = partial(
            stages.job_for, executor=executor, build=built.build, build_folder=store.folder(task), seed=request.seed
        )
        edits = [
            Edit(file=m.file.resolve(), line=m.line, start=m.start, end=m.end, replacement=m.replacement)
            for m in trial.mutants
        ]
        try_in_forks(trial, self._tasks, job_for, edits=edits)


def _try_in_one_build(trial: Trial, suite: CompiledSuite, tasks: Sequence[Task], seed: int, folder: Path) -> None:
    trial.progress(f"compiling {len(trial.mutants)} mutants")
    build, refused = suite.build(trial.mutants)
    trial.level, trial.refused = Level.SIMULATED, {trial.mutants[number] for number in refused}
    executor = Executor(Level.SIMULATED, simulator=Simulator.SOURCE)
    job_for = partial(stages.job_for, executor=executor, build=build, build_folder=folder, seed=seed)
    libraries = sorted(folder.glob("*.sim.so"))
    try_in_forks(trial, tasks, job_for, libraries, find_equivalent=partial(_compare_machine_code, trial, suite))


def _compare_machine_code(trial: Trial, suite: CompiledSuite) -> None:
    def compare(mutant: Mutant) -> None:
        try:
            trial.equivalent.update([mutant] if suite.has_same_machine_code(mutant) else [])
        except GateError:
            trial.refused.add(mutant)

    survivors = [mutant for mutant in trial.alive if mutant not in trial.accepted]
    with in_parallel() as pool:
        for done, _ in enumerate(pool.map(compare, survivors), 1):
            trial.progress(f"machine code: {done}/{len(survivors)} survivors")
