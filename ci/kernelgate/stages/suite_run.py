"""One suite on one arch: which of its stages run, on what, and at which level."""

import shutil
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from kernelgate.config.schema import CaseStage, TimedStage
from kernelgate.config.variant import Variant
from kernelgate.devices.lock import locked
from kernelgate.devices.probe import Reach
from kernelgate.errors import MACHINE_FAULT, GateError, MachineFault
from kernelgate.evidence.cell import Cell, Level, Problem, Stage, Status
from kernelgate.evidence.digests import changed_binaries
from kernelgate.evidence.manifest import Against, Build, SizeBase
from kernelgate.evidence.stage import Evidence
from kernelgate.stages import store, throughput
from kernelgate.stages.against import Reference, compare_pins
from kernelgate.stages.build import judge_build
from kernelgate.stages.inputs import inputs_digest
from kernelgate.stages.judgement import Judgement, judge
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


@dataclass
class Runs:
    """The suite runs of one request, each made once, since one may need another's build."""

    request: Request
    machine: Machine
    progress: Progress
    reference: Reference | None = None
    _made: dict[tuple[str, str], "SuiteRun"] = field(default_factory=dict)

    def of(self, variant: Variant) -> "SuiteRun":
        if (key := (variant.suite, variant.name)) not in self._made:
            self._made[key] = SuiteRun(self, variant)
        return self._made[key]

    def named(self, suite: str, name: str) -> "SuiteRun | None":
        project, arch = self.request.project, self.request.arch.name
        variant = project.variants(arch, suite).get(name) if suite in project.suites(arch) else None
        return self.of(variant) if variant else None

    @cached_property
    def at_reference(self) -> "Runs | None":
        """Those of the commit of --against, with the same seed."""
        if not (reference := self.reference) or not reference.project:
            return None
        theirs = replace(self.request, project=reference.project, out=reference.out, against=None)
        return Runs(theirs, self.machine, lambda stage, step: self.progress(f"{stage} at {reference.ref}", step))


class SuiteRun:
    def __init__(self, runs: Runs, variant: Variant) -> None:
        self.stages = variant.stages
        self._runs, self._variant, self._suite = runs, variant, open_suite(variant)
        self._request, self._machine, self._reference = runs.request, runs.machine, runs.reference
        self._build_folder = runs.request.folder(variant.cell(Stage.BUILD))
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
    def _build(self) -> Build | None:
        return self._settled[Stage.BUILD].manifest.build if Stage.BUILD in self._settled else None

    def _current(self, stage: Stage, inputs: str) -> Evidence | None:
        with suppress(MachineFault):
            level = Level.BUILT if stage is Stage.BUILD else self._suite.level(self._machine.reach().gpu)
            if stage is Stage.BUILD or level.reaches(self._request.require):
                return store.current(self._request, self._cell(stage, level), inputs, self._build)
        return None

    def _run(self, stage: Stage) -> Judgement:
        declared = self._variant.entry.declared(stage)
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
        return judge_build(self._variant, build, self._size_base())

    def _size_base(self) -> SizeBase | None:
        """The build of the variant that the budget names, or else of the commit of --against."""
        size, variant = self._variant.entry.build.size, self._variant
        if variant.size_base:
            name, base = variant.size_base, self._runs.named(variant.suite, variant.size_base)
        elif self._reference and not (size and size.base):
            name, base = self._reference.ref, self._at_reference
        else:
            return None
        manifest = base.settle(Stage.BUILD).manifest if base else None
        if manifest and not manifest.build and size and size.ratio:
            cause = manifest.problems[0]
            raise cause.model_copy(update={"message": f"{name}, the base of its size: {cause.message}"}).as_error()
        return SizeBase(name=name, size_bytes=manifest.build.size_bytes) if manifest and manifest.build else None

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
            shard=self._request.shard,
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
        timed_suites = sum(Stage.THROUGHPUT in each.stages for each in self._request.variants)
        tell("listing the rows")
        outcome = throughput.measure(self._suite.timer(job), theirs, declared, arch, ERROR_RATE / timed_suites, tell)
        if job.selection is None:
            throughput.add_vanished(outcome, declared, arch)
        return outcome

    @property
    def _at_reference(self) -> "SuiteRun | None":
        return theirs.named(self._variant.suite, self._variant.name) if (theirs := self._runs.at_reference) else None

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
        return self._request.cell(self._variant, stage, level)

    def _teller(self, stage: Stage) -> Callable[[str], None]:
        return partial(self._runs.progress, str(self._cell(stage, Level.BUILT)))
