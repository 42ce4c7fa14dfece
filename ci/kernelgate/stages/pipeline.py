"""Takes each suite of an arch through its stages, and stores the evidence."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial

from kernelgate import __version__
from kernelgate.config.schema import CaseStage
from kernelgate.devices.lock import locked
from kernelgate.devices.probe import Reach, probe
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cell import Cell, Level, Problem, Stage, Status
from kernelgate.evidence.digests import changed_binaries, evidence_digest
from kernelgate.evidence.manifest import Build, Manifest, Origin
from kernelgate.evidence.origin import find_origin
from kernelgate.evidence.stage import Evidence
from kernelgate.formats import stage_folder
from kernelgate.stages.inputs import inputs_digest
from kernelgate.stages.kernels import judge_kernels
from kernelgate.stages.request import Request
from kernelgate.stages.verdict import Verdict, judge
from kernelgate.suites import open_suite
from kernelgate.suites.protocol import Job

Progress = Callable[[str, str], None]  # the stage that is running, and what it does now

NEEDS = {
    Stage.BUILD: (),
    Stage.CORRECTNESS: (Stage.BUILD,),
    Stage.EQUIVALENCE: (Stage.BUILD,),
    Stage.THROUGHPUT: (Stage.BUILD, Stage.CORRECTNESS, Stage.EQUIVALENCE),
}


def run(request: Request, progress: Progress) -> Iterator[Evidence]:
    """The evidence of each stage that was asked for, and of those that it needs, as it comes."""
    machine = _Machine(request)
    wanted = {each for stage in request.stages for each in (stage, *NEEDS[stage])}
    for name in request.suites:
        suite = _SuiteRun(request, name, machine, progress)
        declared = request.project.document.suites[name].stages
        if request.stages.intersection(declared):
            yield from (suite.settle(stage) for stage in declared if stage in wanted)


@dataclass
class _Machine:
    """What is asked once a run."""

    request: Request

    @cached_property
    def origin(self) -> Origin:
        return find_origin(self.request.project.root, self.request.out)

    @cached_property
    def _reach(self) -> Reach | MachineFault:
        try:
            return probe(self.request.arch)
        except MachineFault as fault:
            return fault

    def reach(self) -> Reach:
        if isinstance(self._reach, MachineFault):
            raise self._reach
        return self._reach


class _SuiteRun:
    def __init__(self, request: Request, name: str, machine: _Machine, progress: Progress) -> None:
        self._request, self._name, self._machine, self._progress = request, name, machine, progress
        self._entry = request.project.document.suites[name]
        self._suite = open_suite(request.project, name, request.arch)
        self._build_folder = request.folder(name, Stage.BUILD, Level.BUILT)
        self._settled: dict[Stage, Manifest] = {}

    def settle(self, stage: Stage) -> Evidence:
        """Run the stage, unless it was only needed and its evidence is current."""
        inputs = inputs_digest(self._request.project, self._request.arch, self._name, stage, self._request.out)
        current = self._current(stage, inputs)
        if current and stage not in self._request.stages:
            evidence = current
        else:
            started = time.monotonic()
            verdict = self._run(stage)
            # With no compiler here, a build that came from another machine serves.
            if current and stage is Stage.BUILD and verdict.status is Status.MACHINE_FAULT:
                evidence = current
            else:
                evidence = self._store(stage, inputs, verdict, time.monotonic() - started)
        self._settled[stage] = evidence.manifest
        return evidence

    @property
    def _build(self) -> Build | None:
        return self._settled[Stage.BUILD].build if Stage.BUILD in self._settled else None

    def _selection(self, stage: Stage) -> str | None:
        return self._request.selection if stage in self._request.stages and stage is not Stage.BUILD else None

    def _current(self, stage: Stage, inputs: str) -> Evidence | None:
        with suppress(GateError, MachineFault):
            level = Level.BUILT if stage is Stage.BUILD else self._suite.level(self._machine.reach().gpu)
            stored = stage_folder.read(self._request.folder(self._name, stage, level))
            build = stored.manifest.build if stage is Stage.BUILD else self._build
            is_current = stored.manifest.digest == evidence_digest(inputs, build, None)
            is_this_cell = stored.manifest.cell == self._cell(stage, level)
            is_enough = stage is Stage.BUILD or level.reaches(self._request.require)
            if is_current and is_this_cell and is_enough and stored.manifest.status is Status.PASSED:
                return stored
        return None

    def _run(self, stage: Stage) -> Verdict:
        declared = self._entry.declared(stage)
        try:
            return self._run_cases(stage, declared) if declared else self._run_build()
        except GateError as error:
            return Verdict(Status.FAILED, problems=[Problem.of(error)], build=self._build)
        except MachineFault as fault:
            return Verdict(Status.MACHINE_FAULT, problems=[Problem.of(fault)], build=self._build)

    def _run_build(self) -> Verdict:
        self._suite.check_buildable()  # before the last build is cleared away
        shutil.rmtree(self._build_folder, ignore_errors=True)
        self._build_folder.mkdir(parents=True)
        build = self._suite.build(self._build_folder, self._teller(Stage.BUILD))
        problems = list(judge_kernels(build, self._suite.declared_kernels))
        absent = [f"{stage}, which the suite does not declare" for stage in Stage if stage not in self._entry.stages]
        return Verdict(
            Status.FAILED if problems else Status.PASSED, problems=problems, not_measured=absent, build=build
        )

    def _run_cases(self, stage: Stage, declared: CaseStage) -> Verdict:
        build = self._build
        if build is None or self._settled[Stage.BUILD].status is not Status.PASSED:
            return Verdict(Status.NOT_RUN, not_measured=["anything, because the build did not pass"])
        if changed := changed_binaries(self._build_folder, build):
            return Verdict(Status.FAILED, problems=changed, build=build)
        reach = self._machine.reach()
        level, required = self._suite.level(reach.gpu), self._request.require
        if not level.reaches(required):
            raise MachineFault(f"level {required} is required, and only {level} can be reached: {reach.lack}.")
        if stage is Stage.THROUGHPUT and (reason := self._why_not_timed(level, reach)):
            return Verdict(Status.NOT_RUN, not_measured=[f"speed, because {reason}"], build=build)

        job = Job(
            stage=stage,
            level=level,
            gpu=reach.gpu,
            build=build,
            build_folder=self._build_folder,
            seed=self._request.seed,
            selection=self._selection(stage),
        )
        tell = self._teller(stage)
        with locked(reach.gpu, declared.stage_seconds, tell) if reach.gpu else nullcontext():
            outcome = self._suite.run(job, tell)
        outcome.problems += changed_binaries(self._build_folder, build)
        return judge(outcome, job, declared, self._cell(stage, level))

    def _why_not_timed(self, level: Level, reach: Reach) -> str | None:
        if level is not Level.HARDWARE:
            return f"it needs a {self._request.arch.name} GPU, and {reach.lack}"
        for proof in (self._settled[stage] for stage in NEEDS[Stage.THROUGHPUT] if stage in self._settled):
            if proof.status is not Status.PASSED:
                return f"{proof.cell.stage} did not pass"
            if proof.selection is not None:
                message = (
                    f"only some cases of {proof.cell.stage} ran. To time some rows, use -k with --stage throughput."
                )
                raise GateError("unproven", message)
        return None

    def _store(self, stage: Stage, inputs: str, verdict: Verdict, seconds: float) -> Evidence:
        cell, selection = self._cell(stage, verdict.level), self._selection(stage)
        manifest = Manifest(
            kernelgate=__version__,
            cell=cell,
            status=verdict.status,
            problems=tuple(verdict.all_problems),
            not_measured=tuple(verdict.not_measured),
            inputs=inputs,
            selection=selection,
            digest=evidence_digest(inputs, verdict.build, selection),
            origin=self._machine.origin,
            finished=datetime.now(UTC),
            seconds=round(seconds, 3),
            device=verdict.gpu,
            build=verdict.build,
            seed=self._request.seed,
            reproduce=self._request.reproduce(cell, selection),
        )
        evidence = Evidence(manifest, verdict.all_cases, verdict.rows)
        # What gave no result must not replace a result.
        has_result = verdict.status in (Status.PASSED, Status.FAILED) and (
            stage is Stage.BUILD or cell.level is not Level.BUILT
        )
        if has_result:
            shutil.rmtree(self._request.folder(self._name, stage, None), ignore_errors=True)
        stage_folder.write(
            self._request.folder(self._name, stage, cell.level if has_result else None), evidence, verdict.log
        )
        return evidence

    def _cell(self, stage: Stage, level: Level) -> Cell:
        return Cell(arch=self._request.arch.name, suite=self._name, stage=stage, level=level)

    def _teller(self, stage: Stage) -> Callable[[str], None]:
        return partial(self._progress, str(self._cell(stage, Level.BUILT)))
