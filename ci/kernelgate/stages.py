"""Runs one task with its builder, or with its harness and executor, and returns what was observed."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from kernelgate import builders, gpu_work, simulation
from kernelgate.builders.base import BuildJob
from kernelgate.builders.generator import regenerate
from kernelgate.builders.tracer import build_tracer
from kernelgate.config.archs import Vendor
from kernelgate.config.project import Variant
from kernelgate.config.section import expand
from kernelgate.config.stages import TimedStage
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cell import Level, Problem, Stage, Status
from kernelgate.evidence.manifest import Build, ByCompiler, SizeBase
from kernelgate.evidence.outcome import Expectations, Outcome
from kernelgate.evidence.rows import Timing
from kernelgate.executors.machine import Executor, Machine
from kernelgate.files import files_under
from kernelgate.formats import lock_file, stage_folder
from kernelgate.gates.against import BASE_FAILED, at_commit, compare_with_base, obstacles
from kernelgate.harnesses import throughput
from kernelgate.harnesses.base import Harness, Job
from kernelgate.harnesses.choice import harness_for, sanitize
from kernelgate.harnesses.observer import isolated
from kernelgate.plan import Request, Task
from kernelgate.processes import Progress
from kernelgate.reuse import Memory
from kernelgate.store import Store

_DISK_IS_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
_LEAST_FREE_BYTES = 1 << 16


def run(task: Task, request: Request, machine: Machine, store: Store, progress: Progress) -> Outcome:
    outcome, errors = Outcome(), Outcome()  # apart, since the cases replace `outcome` with their own
    memory = Memory(task, request, store.inputs(task), store.origin(task))
    with errors.catching():
        if task.stage is Stage.BUILD:
            _build(task, outcome, store, progress)
        else:
            outcome.build = store[task.build].manifest.build
            outcome = _run_cases(task, request, machine, store, memory, progress)
        has_result = outcome.build and (task.stage is Stage.BUILD or outcome.level is not Level.BUILT)
        if task.base and task.is_gated and has_result:
            _compare(task, outcome, store)
    outcome.problems += errors.problems
    if outcome.status is Status.FAILED and _is_out_of_disk(task, outcome):
        full = Problem.of(MachineFault("the disk is full, so the stage's failure says nothing about the kernels."))
        return Outcome(problems=[full], log=outcome.log)
    memory.save(outcome)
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
        outcome.reused, outcome.build = current, current.manifest.build
        outcome.doubts += current.manifest.doubts
        outcome.log = _log_in(folder)
    else:
        (folder / stage_folder.MANIFEST).unlink(missing_ok=True)  # from here on, nothing vouches for old binaries
        if task.fat and (problems := store[task.fat].manifest.problems):
            outcome.problems += problems
            outcome.log = f"The log of the fat build is in {store.folder(task.fat)}.\n"
            return
        shared = store.folder(task.fat) if task.fat else None
        if task.fat:
            outcome.doubts, outcome.log = list(store[task.fat].manifest.doubts), _log_in(store.folder(task.fat))
        isolate = partial(isolated, tops=task.base.tops if task.base and task.checkout.ref else None)
        build = builder.build(BuildJob(folder, outcome, progress, shared, isolate, task.is_shared))
        tracer = [build_tracer(folder)] if task.variant.is_traced and task.variant.arch.vendor is Vendor.NVIDIA else []
        functions = _triton_kernels(task, store) if task.variant.triton_limits else ()
        outcome.build = build.model_copy(update={"binaries": (*build.binaries, *tracer), "functions": functions})
    if task.is_gated:
        outcome.expectations = _expectations(task.variant, outcome)
        outcome.size_base = _size_base(task, store)


def _triton_kernels(task: Task, store: Store) -> tuple[str, ...]:
    from kernelgate.executors.triton.sources import kernel_names  # its package imports pytest, which is slow

    return kernel_names(sorted(store.inputs(task).files.named(task.variant.folder, task.variant.source_patterns)))


def _log_in(folder: Path) -> str:
    log = folder / stage_folder.LOG
    return log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""


def _expectations(variant: Variant, outcome: Outcome) -> Expectations:
    """Read the files that the build's gates need. One that cannot be read hides no other gate."""
    expected = Expectations(variant.declared_kernels, _locked(variant, outcome))
    if generated := variant.entry.build.generated:
        with outcome.catching():
            committed, regenerated = regenerate(variant.folder, generated, variant.seconds(Stage.BUILD))
            expected = replace(expected, committed=committed, regenerated=regenerated)
    return expected


def _locked(variant: Variant, outcome: Outcome) -> ByCompiler | None:
    if file := variant.lock_file:
        with outcome.catching():
            return (lock_file.read(file) if file.exists() else {}).get(variant.arch.name, {}).get(variant.name, {})
    return None


def _size_base(task: Task, store: Store) -> SizeBase | None:
    if not task.size_base:
        return None
    name, manifest = task.size_base.checkout.ref or task.size_base.variant.name, store[task.size_base].manifest
    size = task.variant.entry.build.size
    if not manifest.build and size and size.ratio:
        cause = manifest.problems[0]
        raise cause.led_by(f"{name}, the base of its size: ").as_error()
    return SizeBase(name=name, size_bytes=manifest.build.size_bytes) if manifest.build else None


def _run_cases(
    task: Task, request: Request, machine: Machine, store: Store, memory: Memory, progress: Progress
) -> Outcome:
    built, variant = store[task.build].manifest, task.variant
    if built.build is None or any(problem.code != BASE_FAILED for problem in built.problems):
        return Outcome(has_run=False, not_measured=["anything, because the build did not pass"])
    if changed := builders.changed_binaries(store.folder(task.build), built.build):
        return Outcome(problems=changed, build=built.build)
    builders.builder_for(variant).adopt(store.folder(task.build), built.build)
    executor = machine.executor(variant, task.stage)
    executor.require(request.require)
    if task.stage is Stage.THROUGHPUT and (reason := _why_not_timed(task, executor, store)):
        return Outcome(has_run=False, not_measured=[f"speed, because {reason}"], build=built.build)

    def job(own: Task) -> Job:
        build = store[own.build].manifest.build
        assert build, "its build has passed"
        fails_fast = request.fails_fast and own.is_gated
        return job_for(own, executor, build, store.folder(own.build), request.seed, fails_fast=fails_fast)

    with ExitStack() as held:
        held.enter_context(harness_for(task.section, variant.folder, job(task)).claimed(progress))
        held.enter_context(executor.locked(task.section.stage_seconds, progress))
        with gpu_work.watching(task, built.build, executor.gpu) as witness:
            watched = job(task).model_copy(update={"witness": witness.variables, "notes_kernels": memory.is_on})
            harness_of = partial(harness_for, task.section, variant.folder)
            if task.stage is Stage.THROUGHPUT:
                outcome = _time(task, harness_of(watched), job, store, progress)
            else:
                outcome = simulation.run_cases(task, watched, lambda own: memory.run(harness_of(own), own, progress))
        outcome.is_cut_short |= bool(outcome.problems)
        outcome.level, outcome.gpu, outcome.build = executor.level, executor.gpu, built.build
        outcome.simulator = outcome.simulator or executor.simulator
        gpu_work.require_work(task, outcome, witness)
        if task.is_gated and task.section.sanitize and not outcome.is_cut_short:
            sanitize(task.section, variant.folder, job(task), outcome, progress)
    outcome.problems += builders.changed_binaries(store.folder(task.build), built.build)
    outcome.add(store.inputs(task).judge_reads(task, outcome.read))
    outcome.read.update(file for path in expand(variant.folder, variant.entry.inputs) for file in files_under(path))
    outcome.counts = task.section.counts.model_copy(update={"test_files": store.inputs(task).test_files(task)})
    outcome.counts = outcome.counts.without(job(task).unseen_routes)
    if task.compiles:
        outcome.expectations = Expectations(locked=_locked(variant, outcome))
    else:
        outcome.compiled = {}
    return outcome


def _time(task: Task, harness: Harness, job: Callable[[Task], Job], store: Store, progress: Progress) -> Outcome:
    progress("listing the rows")
    if not (at_base := task.at_base):
        return throughput.measure(task, harness.timer(), None, progress)
    ref = at_base.checkout.ref
    for need in at_base.needs:
        for problem in obstacles(store[need]):
            raise at_commit(ref, problem, f"{need.stage} did not pass: ").as_error()
    base_timer = harness_for(at_base.section, at_base.variant.folder, job(at_base)).timer()
    for finding in store.inputs(at_base).judge_reads(at_base, base_timer.outcome.read):
        raise at_commit(ref, Problem(code=finding.code, message=finding.message)).as_error()
    outcome = throughput.measure(task, harness.timer(), base_timer, progress)
    if any(store[need].manifest.problems for need in at_base.needs):
        outcome.add([f"speed against a right result: some cases fail at {ref}, which was timed all the same"])
    return outcome


def _compare(task: Task, outcome: Outcome, store: Store) -> None:
    if not (at_base := task.at_base):
        return compare_with_base(task, outcome, None, None)
    built = store[at_base.build].manifest
    for problem in built.problems[:1]:
        raise at_commit(at_base.checkout.ref, problem, "build did not pass: ").as_error()
    has_cases = task.stage in (Stage.CORRECTNESS, Stage.EQUIVALENCE)
    return compare_with_base(task, outcome, built.build, store[at_base] if has_cases else None)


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


def job_for(
    task: Task, executor: Executor, build: Build, build_folder: Path, seed: int, *, fails_fast: bool = False
) -> Job:
    variant = task.variant
    return Job(
        arch=variant.arch.name,
        variant=variant.name,
        level=executor.level,
        simulator=executor.simulator,
        triton=None if task.stage is Stage.THROUGHPUT else variant.triton_limits,
        gpus=executor.gpus,
        build=build,
        build_folder=build_folder,
        routes=variant.entry.routes,
        env=builders.builder_for(variant).variables(build_folder),
        sources=tuple(variant.sources),
        seed=seed,
        fails_fast=fails_fast,
        tops=task.base and (task.base.tops if task.checkout.ref else task.base.tops[::-1]),
        selection=task.selection,
        shard=task.shard,
        timing=task.section.timing if isinstance(task.section, TimedStage) else Timing(),
    )
