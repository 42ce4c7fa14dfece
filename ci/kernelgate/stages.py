"""Runs one task with its builder, or with its harness and executor, and returns what was observed."""

import errno
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from kernelgate import builders, harnesses
from kernelgate.builders.base import BuildJob
from kernelgate.builders.generator import regenerate
from kernelgate.builders.tracer import build_tracer
from kernelgate.config.archs import Vendor
from kernelgate.config.project import Variant
from kernelgate.config.section import expand
from kernelgate.config.stages import TimedStage
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cell import Level, Problem, Stage, Status
from kernelgate.evidence.manifest import Against, Build, SizeBase
from kernelgate.evidence.outcome import Expectations, Outcome
from kernelgate.evidence.rows import Timing
from kernelgate.executors.machine import Executor, Machine
from kernelgate.files import files_under
from kernelgate.formats import lock_file, stage_folder
from kernelgate.gates.against import at_commit, count_unchanged
from kernelgate.harnesses import throughput
from kernelgate.harnesses.base import Harness, Job
from kernelgate.plan import Request, Task
from kernelgate.processes import Progress
from kernelgate.store import Store

_DISK_IS_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
_LEAST_FREE_BYTES = 1 << 16


def run(task: Task, request: Request, machine: Machine, store: Store, progress: Progress) -> Outcome:
    outcome = Outcome()
    with outcome.catching():
        if task.stage is Stage.BUILD:
            _build(task, outcome, store, progress)
        else:
            outcome.build = store[task.build].manifest.build
            outcome = _run_cases(task, request, machine, store, progress)
    if outcome.status is Status.FAILED and _is_out_of_disk(task, outcome):
        full = Problem.of(MachineFault("the disk is full, so the stage's failure says nothing about the kernels."))
        return Outcome(problems=[full], log=outcome.log)
    return outcome


def _is_out_of_disk(task: Task, outcome: Outcome) -> bool:
    messages = [*(problem.message for problem in outcome.problems), *(c.message for c in outcome.cases if c.is_red)]
    messages += [outcome.log] if outcome.problems else []
    folders = task.checkout.out, tempfile.gettempdir()
    is_said = any(words in message for message in messages for words in _DISK_IS_FULL)
    return is_said or any(shutil.disk_usage(folder).free < _LEAST_FREE_BYTES for folder in folders)


def _build(task: Task, outcome: Outcome, store: Store, progress: Progress) -> None:
    builder, folder = builders.builder_for(task.variant), store.folder(task)
    current = store.current_build(task) if task.is_gated else None
    try:
        if task.must_run or not current:
            builder.check_machine()
            current = None
    except MachineFault:
        if not current:  # otherwise a build from another machine serves
            raise
    if current:
        log = folder / stage_folder.LOG
        outcome.reused, outcome.build = current, current.manifest.build
        outcome.log = log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
    else:
        (folder / stage_folder.MANIFEST).unlink(missing_ok=True)  # from here on, nothing vouches for old binaries
        if task.fat and (problems := store[task.fat].manifest.problems):
            outcome.problems += problems
            outcome.log = f"The log of the fat build is in {store.folder(task.fat)}.\n"
            return
        shared = store.folder(task.fat) if task.fat else None
        build = builder.build(BuildJob(folder, outcome, progress, shared, task.is_shared))
        tracer = [build_tracer(folder)] if task.variant.is_traced and task.variant.arch.vendor is Vendor.NVIDIA else []
        outcome.build = build.model_copy(update={"binaries": (*build.binaries, *tracer)})
    if task.is_gated:
        outcome.expectations = _expectations(task.variant, outcome)
        outcome.size_base = _size_base(task, store)


def _expectations(variant: Variant, outcome: Outcome) -> Expectations:
    """Read the files that the build's gates need. One that cannot be read hides no other gate."""
    expected = Expectations(variant.declared_kernels)
    if file := variant.lock_file:
        with outcome.catching():
            locked = lock_file.read(file) if file.exists() else {}
            expected = replace(expected, locked=locked.get(variant.arch.name, {}).get(variant.name, {}))
    if generated := variant.entry.build.generated:
        with outcome.catching():
            committed, regenerated = regenerate(variant.folder, generated, variant.seconds(Stage.BUILD))
            expected = replace(expected, committed=committed, regenerated=regenerated)
    return expected


def _size_base(task: Task, store: Store) -> SizeBase | None:
    if not task.size_base:
        return None
    name, manifest = task.size_base.checkout.ref or task.size_base.variant.name, store[task.size_base].manifest
    size = task.variant.entry.build.size
    if not manifest.build and size and size.ratio:
        cause = manifest.problems[0]
        raise cause.led_by(f"{name}, the base of its size: ").as_error()
    return SizeBase(name=name, size_bytes=manifest.build.size_bytes) if manifest.build else None


def _run_cases(task: Task, request: Request, machine: Machine, store: Store, progress: Progress) -> Outcome:
    built, variant = store[task.build].manifest, task.variant
    if built.build is None or built.status is not Status.PASSED:
        return Outcome(has_run=False, not_measured=["anything, because the build did not pass"])
    if changed := builders.changed_binaries(store.folder(task.build), built.build):
        return Outcome(problems=changed, build=built.build)
    executor = machine.executor(variant, task.stage)
    executor.require(request.require)
    if task.stage is Stage.THROUGHPUT and (reason := _why_not_timed(task, executor, store)):
        return Outcome(has_run=False, not_measured=[f"speed, because {reason}"], build=built.build)
    if task.at_base:
        _require_passed(task.at_base, store)

    def harness_for(own: Task) -> Harness:
        build = store[own.build].manifest.build
        assert build, "its build has passed"
        job = job_for(own, executor, build, store.folder(own.build), request.seed)
        return harnesses.harness_for(own.section, own.variant.folder, job)

    harness = harness_for(task)
    with harness.claimed(progress), executor.locked(task.section.stage_seconds, progress):
        if task.stage is Stage.THROUGHPUT:
            outcome = throughput.measure(task, harness, harness_for(task.at_base) if task.at_base else None, progress)
        else:
            outcome = harness.run(progress)
    outcome.level, outcome.gpu, outcome.build = executor.level, executor.gpu, built.build
    outcome.problems += builders.changed_binaries(store.folder(task.build), built.build)
    outcome.read.update(file for path in expand(variant.folder, variant.entry.inputs) for file in files_under(path))
    outcome.counts = task.section.counts.model_copy(update={"test_files": store.inputs(task).test_files(task)})
    if task.base:
        base_build = store[task.at_base.build].manifest.build if task.at_base else None
        outcome.at_base = store[task.at_base] if task.at_base and task.stage is not Stage.THROUGHPUT else None
        unchanged = count_unchanged(outcome.cases, outcome.at_base.cases) if outcome.at_base else 0
        ref, commit = task.base.ref, task.base.commit
        outcome.against = Against(ref=ref, commit=commit, build=base_build, unchanged_cases=unchanged)
    return outcome


def _why_not_timed(task: Task, executor: Executor, store: Store) -> str | None:
    """No timing without proof."""
    if executor.level is not Level.HARDWARE:
        return f"it needs a GPU of {task.variant.arch.name}, and {executor.lack}"
    for proof in (store[need].manifest for need in task.needs):
        if proof.status is not Status.PASSED:
            return f"{proof.cell.stage} did not pass"
        if proof.selection is not None:
            advice = "To time some rows, use -k with --stage throughput."
            raise GateError("unproven", f"only some cases of {proof.cell.stage} ran. {advice}")
    return None


def _require_passed(at_base: Task, store: Store) -> None:
    """The stages that this stage needs must have passed at the base commit too."""
    for need in at_base.needs:
        for problem in store[need].manifest.problems:
            raise at_commit(at_base.checkout.ref, problem, f"{need.stage} did not pass: ").as_error()


def job_for(task: Task, executor: Executor, build: Build, build_folder: Path, seed: int) -> Job:
    variant = task.variant
    return Job(
        arch=variant.arch.name,
        variant=variant.name,
        level=executor.level,
        gpus=executor.gpus,
        build=build,
        build_folder=build_folder,
        routes=variant.entry.routes,
        env=builders.builder_for(variant).variables(build_folder),
        seed=seed,
        selection=task.selection,
        shard=task.shard,
        timing=task.section.timing if isinstance(task.section, TimedStage) else Timing(),
    )
