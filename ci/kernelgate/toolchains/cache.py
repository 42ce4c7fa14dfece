"""The build cache, keyed by the content of sources, headers, flags and compiler."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path

from filelock import FileLock

from kernelgate.errors import MachineFault
from kernelgate.evidence.digests import digest, file_digest, files_digest, files_under
from kernelgate.evidence.manifest import Compiler
from kernelgate.toolchains.base import INCLUDE, Unit
from kernelgate.toolchains.includes import included_files

_INDEX = "index.json"


@cache
def recipes_digest() -> str:
    """Of all that this package adds to a binary: headers, simulator and compiler command lines."""
    package = INCLUDE.parent
    folders = ("include", "simulator", "toolchains")
    return files_digest(package, (file for folder in folders for file in files_under(package / folder)))


def sources_digest(unit: Unit) -> str:
    # A folder that only a flag names may hold headers too.
    searched = [*unit.include, *(unit.source.parent / flag[2:] for flag in unit.flags if flag.startswith("-I"))]
    files = files_digest(unit.source.parent, included_files(unit.source, searched))
    order = [os.path.relpath(folder, unit.source.parent) for folder in unit.include]
    headers = files_digest(unit.headers, files_under(unit.headers))
    return digest(unit.source.name, files, headers, order, dict(unit.defines), list(unit.flags), recipes_digest())


def unit_key(unit: Unit, compiler: Compiler, *more: object) -> str:
    return digest(sources_digest(unit), repr(unit.arch), str(compiler), *more)


def cached(key: str, make: Callable[[Path], None], suffixes: Collection[str]) -> list[Path]:
    """The files with `suffixes` that `make` leaves in a folder, made only if the cache has no intact copy."""
    entry = made_folder() / key
    with FileLock(entry.with_suffix(".lock")):
        if (files := _intact(entry)) is not None:
            return files
        with tempfile.TemporaryDirectory() as scratch:
            make(Path(scratch))
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir()
            made = sorted(file for file in Path(scratch).iterdir() if file.suffix in suffixes)
            files = [Path(shutil.copy(file, entry)) for file in made]
        (entry / _INDEX).write_text(json.dumps({file.name: file_digest(file) for file in files}))
        return files


def made_folder() -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernelgate").resolve()
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MachineFault(f"the build cache {root} cannot be made: {error.strerror}. Set XDG_CACHE_HOME.") from None
    return root


def _intact(entry: Path) -> list[Path] | None:
    try:
        index = json.loads((entry / _INDEX).read_text())
        if all(file_digest(entry / name) == sha256 for name, sha256 in index.items()):
            return [entry / name for name in index]
    except (OSError, ValueError):
        pass
    return None
