"""Runs a suite's source generator again, so that the build's gate can compare its files with the committed ones."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernelgate import bash, processes
from kernelgate.config.build import Generated
from kernelgate.config.section import expand
from kernelgate.files import files_under


def regenerate(folder: Path, declared: Generated, seconds: float) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """The committed files, and those that the generator makes. It runs on a copy, so it overwrites no edit."""

    def named(within: Path, patterns: Sequence[str]) -> set[str]:
        return {os.path.relpath(file, within) for path in expand(within, patterns) for file in files_under(path)}

    def outputs(within: Path) -> dict[str, bytes]:
        return {name: (within / name).read_bytes() for name in named(within, declared.files)}

    committed = outputs(folder)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, *folder.parts[1:])  # the whole path, so that ../ leads where it does here
        for parent in (Path(), *(Path(name).parent for name in committed)):
            (copy / parent).mkdir(parents=True, exist_ok=True)
        for name in named(folder, declared.sources) - committed.keys():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / name, copy / name)
        finished = bash.run(declared.command, seconds=seconds, cwd=copy, env=processes.our_python())
        finished.require_success('the generator, on a copy of its "sources",')
        return committed, outputs(copy)
