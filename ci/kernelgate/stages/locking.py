"""Brings lock files up to date with fresh builds."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from kernelgate.config.project import Project
from kernelgate.config.variant import Variant
from kernelgate.errors import GateError, UsageError
from kernelgate.evidence.cell import Stage
from kernelgate.formats import lock_file
from kernelgate.stages.kernels import judge_kernels
from kernelgate.stages.lock import compiler_key, resources_of, updated
from kernelgate.suites import open_suite


def update_locks(
    project: Project, variants: Sequence[Variant], progress: Callable[[str, str], None]
) -> dict[Path, bool]:
    """Whether each file changed. None is written unless every build succeeds."""
    before = {file: lock_file.read(file) if file.exists() else {} for each in variants if (file := each.lock_file)}
    if not before:
        raise UsageError('no suite has a lock file. Add "lock: kernels.lock" under its "build".')
    after = {file: _still_declared(project, file, locked) for file, locked in before.items()}
    for variant in variants:
        if file := variant.lock_file:
            where, gates = str(variant.cell(Stage.BUILD)), variant.entry.build
            with tempfile.TemporaryDirectory() as scratch:
                build = open_suite(variant).build(Path(scratch), partial(progress, where))
            for problem in judge_kernels(build.kernels, gates, variant.declared_kernels):
                raise GateError(problem.code, f"{where}: {problem.message}")
            of_arch, found = after[file].setdefault(variant.arch.name, {}), resources_of(build.kernels, gates.within)
            of_arch[variant.name] = updated(of_arch.get(variant.name, {}), compiler_key(build), found)
    for file in (file for file in after if after[file] != before[file]):
        lock_file.write(file, after[file])
    return {file: after[file] != before[file] for file in after}


def _still_declared(project: Project, file: Path, locked: lock_file.Locked) -> lock_file.Locked:
    kept: lock_file.Locked = {}
    for each in project.chosen(project.archs, ()):
        if each.lock_file == file and (entry := locked.get(each.arch.name, {}).get(each.name)):
            kept.setdefault(each.arch.name, {})[each.name] = entry
    return kept
