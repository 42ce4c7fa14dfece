"""One suite on one arch: which of its stages run, on what, and at which level."""

import shutil
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial

from kernelgate.config.schema import CaseStage, TimedStage
from kernelgate.devices.lock import locked
from kernelgate.devices.probe import Reach
from kernelgate.errors import MACHINE_FAULT, GateError, MachineFault
from kernelgate.evidence.cell import Cell, Level, Problem, Stage, Status
from kernelgate.evidence.digests import changed_binaries
from kernelgate.evidence.manifest import Against, Build
from kernelgate.evidence.stage import Evidence
from kernelgate.stages import store, throughput
from kernelgate.stages.against import Reference, compare_pins
from kernelgate.stages.inputs import inputs_digest
from kernelgate.stages.judgement import Judgement, judge
from kernelgate.stages.kernels import judge_kernels
from kernelgate.stages.machine import Machine
from kernelgate.stages.request import Request
from kernelgate.suites import open_suite
from kernelgate.suites.protocol import Job, Outcome, Timing
from kernelgate.timing.statistics import ERROR_RATE

Progress = Callable[[str, str], None]  # the stage that is running, and what it does now

NEEDS = {
    Stage.BUILD: (),
    Stage.CORRECTNESS: (Stage.BUILD,),
    Stage.EQUIVALENCE: (Stage.BUILD,),
    Stage.THROUGHPUT: (Stage.BUILD, Stage.CORRECTNESS, Stage.EQUIVALENCE),
}


class SuiteRun:
    def __init__(
        self, request: Request, name: str, machine: Machine, progress: Progress, reference: Reference | None = None
    ) -> None:
        self.stages = request.project.stages(request.arch.name, name)
        self._request, self._name, self._machine = request, name, machine
        self._progress, self._reference = progress, reference
        self._entry = request.project.document.suites[name]
        self._suite = open_suite(request.project, name, request.arch)
        self._build_folder = request.folder(name, Stage.BUILD, Level.BUILT)
        self._settled: dict[Stage, Evidence] = {}

    def settle(self, stage: Stage) -> Evidence:
        """Run the stage, unless it was only needed and its evidence is current."""
        if stage in self._settled:
            return self._settled[stage]
        request = self._request
        inputs = inputs_digest(request.project, request.arch, self._name, stage, request.out)
        evidence = self._current(stage, inputs)
        if evidence is None or stage in request.stages:
            started = time.monotonic()
            judgement = self._run(stage)
            # With no compiler here, a build that came from another machine serves.
            if not (evidence and stage is Stage.BUILD and judgement.status is Status.MACHINE_FAULT):
                cell = self._cell(stage, judgement.level)
                evidence = store.store(
                    request, cell, inputs, judgement, self._machine.origin, time.monotonic() - started
                )
        self._settled[stage] = evidence
        return evidence

    @property
    def _build(self) -> Build | None:
        return self._settled[Stage.BUILD].manifest.build if Stage.BUILD in self._settled else None

    def _current(self, stage: Stage, inputs: str) -> Evidence | None:
        with suppress(MachineFault):
            level = Level.BUILT if stage is Stage.BUILD else self._suite.level(self._machine.reach().gpu)
            if stage is Stage.BUILD or level.reaches(self._request.require):
                return store.current(self._request, self._cell(stage, level), inputs, self._build)
        return None

    def _run(self, stage: Stage) -> Judgement:
        declared = self._entry.declared(stage)
        try:
            return self._run_cases(stage, declared) if declared else self._run_build()
        except GateError as error:
            return Judgement(Status.FAILED, problems=[Problem.of(error)], build=self._build)
        except MachineFault as fault:
            return Judgement(Status.MACHINE_FAULT, problems=[Problem.of(fault)], build=self._build)

    def _run_build(self) -> Judgement:
        self._suite.check_buildable()  # before the last build is cleared away
        shutil.rmtree(self._build_folder, ignore_errors=True)
        self._build_folder.mkdir(parents=True)
        build = self._suite.build(self._build_folder, self._teller(Stage.BUILD))
        problems = list(judge_kernels(build, self._suite.declared_kernels))
        absent = [
            f"{stage}, "
            + (
                "because the arch is correctness-only"
                if self._entry.declared(stage)
                else "which the suite does not declare"
            )
            for stage in Stage
            if stage not in self.stages
        ]
        return Judgement(
            Status.FAILED if problems else Status.PASSED, problems=problems, not_measured=absent, build=build
        )

    def _run_cases(self, stage: Stage, declared: CaseStage) -> Judgement:
        build = self._build
        if build is None or self._settled[Stage.BUILD].manifest.status is not Status.PASSED:
            return Judgement(Status.NOT_RUN, not_measured=["anything, because the build did not pass"])
        if changed := changed_binaries(self._build_folder, build):
            return Judgement(Status.FAILED, problems=changed, build=build)
        reach = self._machine.reach()
        level, required = self._suite.level(reach.gpu), self._request.require
        if not level.reaches(required):
            raise MachineFault(f"level {required} is required, and only {level} can be reached: {reach.lack}.")
        if stage is Stage.THROUGHPUT and (reason := self._why_not_timed(level, reach)):
            return Judgement(Status.NOT_RUN, not_measured=[f"speed, because {reason}"], build=build)

        job = Job(
            stage=stage,
            level=level,
            gpu=reach.gpu,
            build=build,
            build_folder=self._build_folder,
            seed=self._request.seed,
            selection=self._request.selection_of(stage),
        )
        then = self._prepared_reference(stage)  # before the lock, which its own stages take
        tell = self._teller(stage)
        with locked(reach.gpu, declared.stage_seconds, tell) if reach.gpu else nullcontext():
            outcome = (
                self._time(job, declared, then) if isinstance(declared, TimedStage) else self._suite.run(job, tell)
            )
        outcome.problems += changed_binaries(self._build_folder, build)
        against = self._compare_with_reference(stage, outcome, then)
        return replace(judge(outcome, job, declared, self._cell(stage, level)), against=against)

    def _why_not_timed(self, level: Level, reach: Reach) -> str | None:
        if level is not Level.HARDWARE:
            return f"it needs a {self._request.arch.name} GPU, and {reach.lack}"
        for proof in (self._settled[stage].manifest for stage in NEEDS[Stage.THROUGHPUT] if stage in self._settled):
            if proof.status is not Status.PASSED:
                return f"{proof.cell.stage} did not pass"
            if proof.selection is not None:
                message = (
                    f"only some cases of {proof.cell.stage} ran. To time some rows, use -k with --stage throughput."
                )
                raise GateError("unproven", message)
        return None

    def _time(self, job: Job, declared: TimedStage, then: "SuiteRun | None") -> Outcome:
        arch, tell = self._request.arch.name, self._teller(Stage.THROUGHPUT)
        warm_ups, samples = declared.protocol
        job = job.model_copy(update={"timing": Timing(mode=declared.mode, warm_ups=warm_ups, samples=samples)})
        theirs = None
        if then and self._reference:
            on_its_build = job.model_copy(update={"build": then._build, "build_folder": then._build_folder})
            theirs = self._reference.ref, then._suite.timer(on_its_build)
        timed_suites = sum(
            Stage.THROUGHPUT in self._request.project.stages(arch, name) for name in self._request.suites
        )
        tell("listing the rows")
        outcome = throughput.measure(self._suite.timer(job), theirs, declared, arch, ERROR_RATE / timed_suites, tell)
        if job.selection is None:
            throughput.add_vanished(outcome, declared, arch)
        return outcome

    @cached_property
    def _at_reference(self) -> "SuiteRun | None":
        """This suite at the commit of --against, with the same seed."""
        reference, request = self._reference, self._request
        if not reference or not reference.project or self._name not in reference.project.suites(request.arch.name):
            return None
        theirs = replace(request, project=reference.project, out=reference.out, against=None)
        return SuiteRun(
            theirs, self._name, self._machine, lambda stage, step: self._progress(f"{stage} at {reference.ref}", step)
        )

    def _is_compared(self, stage: Stage) -> bool:
        return bool(self._reference) and stage in self._request.stages & {Stage.EQUIVALENCE, Stage.THROUGHPUT}

    def _prepared_reference(self, stage: Stage) -> "SuiteRun | None":
        """The suite at the commit, built and as proven as `stage` needs. None if it has no such stage."""
        then = self._at_reference if self._is_compared(stage) else None
        if then is None or stage not in then.stages:
            return None
        for manifest in (then.settle(each).manifest for each in NEEDS[stage] if each in then.stages):
            for problem in manifest.problems:
                message = f"at {self._request.against}, {manifest.cell.stage} did not pass: {problem.message}"
                raise MachineFault(message) if problem.code == MACHINE_FAULT else GateError("ref-failed", message)
        return then

    def _compare_with_reference(self, stage: Stage, outcome: Outcome, then: "SuiteRun | None") -> Against | None:
        if not self._reference or not self._is_compared(stage):
            return None
        ref, unchanged = self._reference.ref, 0
        if then is None:
            outcome.not_measured.append(f"anything against {ref}, which has no such stage")
        elif stage is Stage.EQUIVALENCE:
            theirs = then.settle(stage)
            outcome.problems += [
                Problem(
                    code=MACHINE_FAULT if each.code == MACHINE_FAULT else "ref-failed",
                    message=f"at {ref}, {each.message}",
                )
                for each in theirs.manifest.problems
            ]
            unchanged = compare_pins(outcome, theirs.cases, ref)
        return Against(
            ref=ref, commit=self._reference.commit, build=then._build if then else None, unchanged_cases=unchanged
        )

    def _cell(self, stage: Stage, level: Level) -> Cell:
        return Cell(arch=self._request.arch.name, suite=self._name, stage=stage, level=level)

    def _teller(self, stage: Stage) -> Callable[[str], None]:
        return partial(self._progress, str(self._cell(stage, Level.BUILT)))
