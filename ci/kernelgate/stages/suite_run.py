"""One suite on one arch: which of its stages run, on what, and at which level."""

import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

from kernelgate.config.schema import WrappedEntry
from kernelgate.config.stages import CaseStage, TimedStage
from kernelgate.config.variant import Variant
from kernelgate.devices.lock import locked
from kernelgate.devices.probe import Reach
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cell import Cell, Level, Problem, Stage, Status
from kernelgate.evidence.digests import changed_binaries
from kernelgate.evidence.manifest import Build, Gpu
from kernelgate.evidence.stage import Evidence
from kernelgate.stages import store, throughput
from kernelgate.stages.build import judge_build
from kernelgate.stages.inputs import inputs_digest
from kernelgate.stages.judgement import Judgement, judge
from kernelgate.stages.machine import Machine
from kernelgate.stages.orphans import files_to_run
from kernelgate.stages.relatives import Relatives
from kernelgate.stages.request import NEEDS, Request
from kernelgate.suites import open_suite
from kernelgate.suites.protocol import Job, Outcome, Timing
from kernelgate.timing.statistics import ERROR_RATE

Progress = Callable[[str, str], None]  # the stage that is running, and what it does now


class SuiteRun:
    def __init__(
        self, request: Request, variant: Variant, machine: Machine, progress: Progress, relatives: Relatives
    ) -> None:
        self.stages = variant.stages
        self._request, self._variant, self._machine = request, variant, machine
        self._progress, self._relatives, self._suite = progress, relatives, open_suite(variant)
        self._build_folder = request.folder(variant.cell(Stage.BUILD))
        self._settled: dict[Stage, Evidence] = {}

    def settle(self, stage: Stage) -> Evidence:
        """Run the stage, unless it was only needed and its evidence is current."""
        if stage in self._settled:
            return self._settled[stage]
        request = self._request
        inputs = inputs_digest(request.project, self._variant, stage, request.out)
        evidence = self._current(stage, inputs)
        if evidence is None or stage in request.stages:
            started = time.monotonic()
            judgement = self._run(stage)
            # With no compiler here, a build that came from another machine serves.
            if not (evidence and stage is Stage.BUILD and judgement.status is Status.MACHINE_FAULT):
                seconds = time.monotonic() - started
                evidence = store.store(request, self._variant, stage, inputs, judgement, self._machine.origin, seconds)
        self._settled[stage] = evidence
        return evidence

    @property
    def build(self) -> Build | None:
        return self._settled[Stage.BUILD].manifest.build if Stage.BUILD in self._settled else None

    def _current(self, stage: Stage, inputs: str) -> Evidence | None:
        with suppress(MachineFault):
            level = Level.BUILT if stage is Stage.BUILD else self._suite.level(self._machine.reach().gpu)
            if stage is Stage.BUILD or level.reaches(self._request.require):
                return store.current(self._request, self._cell(stage, level), inputs, self.build)
        return None

    def _run(self, stage: Stage) -> Judgement:
        declared = self._variant.entry.declared(stage)
        try:
            return self._run_cases(stage, declared) if declared else self._run_build()
        except GateError as error:
            return Judgement(Status.FAILED, problems=[Problem.of(error)], build=self.build)
        except MachineFault as fault:
            return Judgement(Status.MACHINE_FAULT, problems=[Problem.of(fault)], build=self.build)

    def _run_build(self) -> Judgement:
        self._suite.check_buildable()  # before the last build is cleared away
        shutil.rmtree(self._build_folder, ignore_errors=True)
        self._build_folder.mkdir(parents=True)
        build = self._suite.build(self._build_folder, self._teller(Stage.BUILD), self._relatives.twin())
        return judge_build(self._variant, build, self._relatives.size_base())

    def _run_cases(self, stage: Stage, declared: CaseStage) -> Judgement:
        build = self.build
        if build is None or self._settled[Stage.BUILD].manifest.status is not Status.PASSED:
            return Judgement(Status.NOT_RUN, not_measured=["anything, because the build did not pass"])
        if changed := changed_binaries(self._build_folder, build):
            return Judgement(Status.FAILED, problems=changed, build=build)
        reach = self._machine.reach()
        level, required = self._suite.level(reach.gpu), self._request.require
        if not level.reaches(required):
            advice = " With no GPU, this suite can only be built and inventoried: ask for its build stage."
            raise MachineFault(
                f"level {required} is required, and only {level} can be reached: {reach.lack}."
                + advice * (level is Level.BUILT)
            )
        if stage is Stage.THROUGHPUT and (reason := self._why_not_timed(level, reach)):
            return Judgement(Status.NOT_RUN, not_measured=[f"speed, because {reason}"], build=build)

        job = Job(
            stage=stage,
            level=level,
            gpu=reach.gpu,
            more_gpus=self._more_gpus(reach),
            build=build,
            build_folder=self._build_folder,
            seed=self._request.seed,
            selection=self._request.selection_of(stage),
            shard=self._request.shard,
        )
        then = self._relatives.prepared_reference(stage)  # before the lock, which its own stages take
        tell = self._teller(stage)
        with ExitStack() as held:
            for gpu in sorted(job.gpus, key=lambda gpu: gpu.identity):  # in one order, so that two runs cannot deadlock
                held.enter_context(locked(gpu, declared.stage_seconds, tell))
            outcome = (
                self._time(job, declared, then) if isinstance(declared, TimedStage) else self._suite.run(job, tell)
            )
        outcome.problems += changed_binaries(self._build_folder, build)
        against = self._relatives.compare_with_reference(stage, outcome, then)
        counts = declared.counts.model_copy(
            update={"test_files": files_to_run(self._request.project, self._variant, stage)}
        )
        return replace(judge(outcome, job, declared, counts, self._cell(stage, level)), against=against)

    def _more_gpus(self, reach: Reach) -> tuple[Gpu, ...]:
        entry = self._variant.entry
        more = entry.gpus - 1 if isinstance(entry, WrappedEntry) and reach.gpu else 0
        if len(reach.alike) < more:
            raise MachineFault(
                f"the suite needs {more + 1} {self._request.arch.name} GPUs, and there are {len(reach.alike) + 1}."
            )
        return reach.alike[:more]

    def _why_not_timed(self, level: Level, reach: Reach) -> str | None:
        if level is not Level.HARDWARE:
            return f"it needs a GPU of {self._request.arch.name}, and {reach.lack}"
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
        if then and self._request.against:
            on_its_build = job.model_copy(update={"build": then.build, "build_folder": then._build_folder})
            theirs = self._request.against, then._suite.timer(on_its_build)
        timed_suites = sum(Stage.THROUGHPUT in each.stages for each in self._request.variants)
        tell("listing the rows")
        outcome = throughput.measure(self._suite.timer(job), theirs, declared, arch, ERROR_RATE / timed_suites, tell)
        if job.selection is None:
            throughput.add_vanished(outcome, declared, arch)
        return outcome

    def _cell(self, stage: Stage, level: Level) -> Cell:
        return self._request.cell(self._variant, stage, level)

    def _teller(self, stage: Stage) -> Callable[[str], None]:
        return partial(self._progress, str(self._cell(stage, Level.BUILT)))
