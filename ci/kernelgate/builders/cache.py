"""The build cache. Each entry is a folder. When the cache is too large, the entries used longest ago go."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NoReturn

from kernelgate import processes
from kernelgate.builders.toolchains.base import COMPILER_VARIABLES, INCLUDE, ROLES, Unit
from kernelgate.errors import GateError, MachineFault, UsageError
from kernelgate.files import digest, file_digest, files_digest, files_under, locked_folder, write_text
from kernelgate.processes import Progress

SIZE_VARIABLE, _USUAL_GIGABYTES = "KERNELGATE_CACHE_GB", "10"
_INDEX, _LOG = "index.json", "log.txt"


@cache
def own_digest(headers: Path = INCLUDE) -> str:
    """A digest of what this package adds to a binary: its headers, the simulator and the compilers' command lines."""
    package = INCLUDE.parent
    code = (file for folder in ("builders", "executors/simulator") for file in files_under(package / folder))
    return digest(files_digest(package, code), files_digest(headers, files_under(headers)))


def unit_key(unit: Unit, read: Collection[Path], more: object) -> str:
    """`read` is the compiler's list of the unit's files. The key is the same wherever the project is checked out."""
    contents = [(file.name, file_digest(file)) for file in read]
    variables = [processes.environment(unit.env).get(name) for name in COMPILER_VARIABLES]
    words = [unit.source.name, dict(unit.defines), list(unit.flags), repr(unit.arch)]
    return digest(contents, variables, words, own_digest(unit.headers), more)


def compiled(
    unit: Unit, read: Collection[Path], more: object, compile_into: Callable[[Unit, Path], None], folder: Path
) -> list[Path]:
    """Put the unit's binaries into `folder`, and its compiler's words into its log. Compile only if need be."""
    key = unit_key(unit, read, more)

    def make(scratch: Path) -> None:
        own = replace(unit, log=[])
        try:
            compile_into(own, scratch)
        except GateError:
            unit.log.extend(own.log)
            raise
        if unit_key(unit, read, more) != key:
            raise GateError("changed-input", f"a file of {unit.source.name} changed while it was compiled. Run again.")
        write_text(scratch / _LOG, "\n".join(filter(None, own.log)))

    with cached(key, make, [*ROLES, ".txt"]) as files:
        unit.log.extend(file.read_text(encoding="utf-8") for file in files if file.name == _LOG)
        return [Path(shutil.copy(file, folder)) for file in files if file.name != _LOG]


@contextmanager
def cached(key: str, make: Callable[[Path], None], suffixes: Collection[str]) -> Iterator[list[Path]]:
    """The files with these suffixes that `make` leaves in a folder. It is called only if there is no intact copy."""
    with entry(key) as folder:
        if (files := _intact(folder)) is None:
            with tempfile.TemporaryDirectory() as scratch:
                make(Path(scratch))
                fresh = sorted(file for file in Path(scratch).iterdir() if file.suffix in suffixes)
                files = [Path(shutil.copy(file, folder)) for file in fresh]
            write_text(folder / _INDEX, json.dumps({file.name: file_digest(file) for file in files}))
        yield files


@contextmanager
def entry(name: str, on_wait: Progress = lambda _: None) -> Iterator[Path]:
    """A folder in the cache that no other run uses or prunes meanwhile."""
    with locked_folder(folder := root() / name, on_wait):
        os.utime(folder)
        yield folder


def root() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernelgate").resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MachineFault(f"the build cache {folder} cannot be made: {error.strerror}. Set XDG_CACHE_HOME.") from None
    return folder


def size_limit() -> float:
    """In bytes."""
    typed = os.environ.get(SIZE_VARIABLE) or _USUAL_GIGABYTES
    if not re.fullmatch(r"\d+(\.\d+)?", typed):
        raise UsageError(f'{SIZE_VARIABLE} is "{typed}". Expected a number of gigabytes, such as 10 or 0.5.')
    return float(typed) * 1e9


def prune(most_bytes: float) -> None:
    """Remove the entries that were used longest ago, until the rest fit. An entry that is in use stays."""

    def give_up(_: str) -> NoReturn:
        raise BlockingIOError

    entries = []
    with suppress(MachineFault):  # a project that compiles nothing needs no cache
        for folder in root().iterdir():
            with suppress(OSError):
                entries.append((folder.stat().st_mtime, _size_of(folder), folder))
    total = sum(size for _, size, _ in entries)
    for _, size, folder in sorted(entries):
        if total <= most_bytes:
            return
        with suppress(OSError), locked_folder(folder, give_up):
            shutil.rmtree(folder)
            total -= size


def _size_of(folder: os.PathLike[str]) -> int:
    """Every run asks this of every entry, so it makes no Path."""
    with os.scandir(folder) as files:
        return sum(
            _size_of(file) if file.is_dir(follow_symlinks=False) else file.stat(follow_symlinks=False).st_size
            for file in files
        )


def _intact(folder: Path) -> list[Path] | None:
    with suppress(OSError, ValueError):
        index = json.loads((folder / _INDEX).read_text())
        if all(file_digest(folder / name) == sha256 for name, sha256 in index.items()):
            return [folder / name for name in index]
    return None
