"""The build's gate on generated sources: their command makes them again, byte for byte."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from kernelgate import processes
from kernelgate.config.build import Generated
from kernelgate.config.patterns import expand
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.digests import files_under


def judge_generated(folder: Path, declared: Generated, seconds: float) -> Iterator[Problem]:
    """The command runs on a copy of its sources, so that an edited file is never written over."""
    committed = _outputs(folder, declared)
    sources = [Path(os.path.normpath(file)) for path in expand(folder, declared.sources) for file in files_under(path)]
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, *folder.parts[1:])  # the whole path, so that ../ leads where it does here
        for parent in (Path(), *(Path(name).parent for name in committed)):
            (copy / parent).mkdir(parents=True, exist_ok=True)
        for name in {os.path.relpath(file, folder) for file in sources} - committed.keys():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / name, copy / name)
        finished = processes.shell(declared.command, seconds=seconds, cwd=copy, changes=processes.our_python())
        finished.require_success('the generator, on a copy of its "sources",')
        made = _outputs(copy, declared)
    if not made:
        yield Problem(code="not-reproduced", message=f"`{declared.command}` made none of {', '.join(declared.files)}.")
    for name in sorted(committed.keys() | made.keys()) if made else ():
        if difference := _difference(committed.get(name), made.get(name)):
            message = f"{name} {difference}. Change the generator and not its files, then run `{declared.command}`."
            yield Problem(code="not-reproduced", message=message)


def _outputs(folder: Path, declared: Generated) -> dict[str, bytes]:
    files = (file for path in expand(folder, declared.files) for file in files_under(path))
    return {os.path.relpath(file, folder): file.read_bytes() for file in files}


def _difference(committed: bytes | None, made: bytes | None) -> str | None:
    if committed is None or made is None:
        return "is generated, but is not in the checkout" if committed is None else "is no longer generated"
    lines = enumerate(zip_longest(committed.splitlines(keepends=True), made.splitlines(keepends=True)), 1)
    return next((f"differs from what is generated, from line {n}" for n, (a, b) in lines if a != b), None)
