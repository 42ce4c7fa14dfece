"""The test files that a suite answers for: those in its `test_folders` that no other stage or suite runs."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from kernelgate.config.commands import ArmsCommands, TestCommand
from kernelgate.config.patterns import expand
from kernelgate.config.project import Project
from kernelgate.config.stages import Tests
from kernelgate.config.variant import Variant
from kernelgate.evidence.cell import Stage
from kernelgate.evidence.digests import files_under

_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|(test[-_].*|.*[-_]tests?)\.(c|cc|cpp|cu|hip)")


def files_to_run(project: Project, variant: Variant, stage: Stage) -> tuple[str, ...]:
    """The suite's first stage after the build must have a case from each."""
    if stage not in variant.stages[1:2]:
        return ()
    folders = [folder.resolve() for folder in expand(variant.folder, variant.entry.test_folders)]
    elsewhere = [
        path.resolve()
        for other in (project.chosen(project.archs, ()) if folders else ())
        for each in other.stages
        for path in _named_by(other, each, is_ours=(other.suite, each) == (variant.suite, stage))
    ]
    files = {file for folder in folders for file in files_under(folder) if _TEST_FILE.fullmatch(file.name)}
    # A command that names the whole folder may run any part of it, which excuses no file.
    excused = [path for path in elsewhere if not any(folder.is_relative_to(path) for folder in folders)]
    if isinstance(variant.entry.declared(stage), Tests):
        excused = elsewhere
    left = (file for file in files if not any(file.is_relative_to(path) for path in excused))
    return tuple(sorted(os.path.relpath(file, variant.folder) for file in left))


def _named_by(variant: Variant, stage: Stage, *, is_ours: bool) -> Iterator[Path]:
    """Pytest files that we run need no further proof. A command's word is taken only for what we cannot see."""
    declared = variant.entry.declared(stage)
    if isinstance(declared, Tests):
        yield from (variant.folder / name for name in declared.tests)
    elif isinstance(declared, TestCommand | ArmsCommands) and not is_ours:
        commands = [declared.command] if isinstance(declared, TestCommand) else declared.commands.values()
        yield from expand(variant.folder, re.findall(r"(?<![\w/$])[\w.][\w./*-]*", " ".join(commands)))
