"""`kernelgate lock`: brings lock files up to date with fresh builds."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from kernelgate import pipeline, processes
from kernelgate.builders import builder_for
from kernelgate.builders.base import BuildJob
from kernelgate.config.project import Project, Variant
from kernelgate.errors import UsageError
from kernelgate.evidence.cell import Stage
from kernelgate.evidence.manifest import Build
from kernelgate.evidence.outcome import Outcome
from kernelgate.executors import visibility
from kernelgate.formats import lock_file
from kernelgate.gates.build import compiler_key, judge_kernels, resources_of
from kernelgate.plan import Request, plan


def update_locks(
    project: Project, variants: Sequence[Variant], progress: Callable[[str, str], None]
) -> dict[Path, bool]:
    """Return whether each file changed. No file is written unless every build succeeds."""
    files = [variant.lock_file for variant in variants if variant.lock_file]
    if not files:
        raise UsageError('no suite has a lock file. Add "lock: kernels.lock" under its "build".')
    before = {file: lock_file.read(file) if file.exists() else {} for file in files}
    after = {file: _still_declared(project, file, locked) for file, locked in before.items()}
    for task in plan(project, Request(variants, [Stage.BUILD])):
        variant, gates = task.variant, task.variant.entry.build
        if task.must_run and variant.lock_file:
            with tempfile.TemporaryDirectory() as scratch:
                if variant.triton_limits:
                    build = _compiled_by_tests(project, variant, Path(scratch), progress)
                else:
                    job = BuildJob(Path(scratch), Outcome(), partial(progress, task.title))
                    build = builder_for(variant).build(job)
            for problem in () if variant.triton_limits else judge_kernels(build, gates, variant.declared_kernels):
                raise problem.led_by(f"{task.title}: ").as_error()
            of_arch = after[variant.lock_file].setdefault(variant.arch.name, {})
            locked, found = of_arch.get(variant.name, {}), resources_of(build.kernels, gates.within)
            # Other compilers keep their figures for the kernels that still exist.
            kept = {other: {name: old[name] for name in old.keys() & found.keys()} for other, old in locked.items()}
            of_arch[variant.name] = {other: old for other, old in kept.items() if old} | {compiler_key(build): found}
    for file in (file for file in after if after[file] != before[file]):
        lock_file.write(file, after[file])
    return {file: after[file] != before[file] for file in after}


def _compiled_by_tests(project: Project, variant: Variant, out: Path, progress: Callable[[str, str], None]) -> Build:
    """Always in the interpreter, since only that launches every autotune configuration, and the same on any machine."""
    build = variant.entry.build.model_copy(update={"lock": None})
    unlocked = replace(variant, entry=variant.entry.model_copy(update={"build": build}))
    with processes.own_environment({visibility.CHOOSERS[variant.arch.vendor][0]: "-1"}):
        evidence = pipeline.run(project, variant.arch, Request([unlocked], [Stage.CORRECTNESS], out=out), progress)
    for problem in (problem for stage in evidence for problem in stage.problems):
        raise problem.as_error()
    compiled = evidence[-1].manifest.compiled
    assert compiled, "a stage that launches nothing is red"
    return compiled


def _still_declared(project: Project, file: Path, locked: lock_file.Locked) -> lock_file.Locked:
    kept: lock_file.Locked = {}
    for variant in project.all_variants:
        if variant.lock_file == file and (entry := locked.get(variant.arch.name, {}).get(variant.name)):
            kept.setdefault(variant.arch.name, {})[variant.name] = entry
    return kept
