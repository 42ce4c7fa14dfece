"""Digests, which decide whether evidence is current."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernelgate.evidence.cell import Problem
from kernelgate.evidence.manifest import Binary, Build, Kernel, Role


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_digest(root: Path, files: Iterable[Path]) -> str:
    """A digest of names and contents that is the same wherever `root` is checked out."""
    return digest(sorted((os.path.relpath(file, root), file_digest(file)) for file in set(files)))


def files_under(path: Path, *, without: Iterable[Path] = ()) -> Iterator[Path]:
    """`path` or the files below it, less hidden ones and what Python and CMake leave behind."""
    if path.is_file():
        yield path
    left_out = {folder.resolve() for folder in without}
    for parent, folders, names in os.walk(path, followlinks=True):
        real = Path(parent).resolve()
        if real in left_out or real.suffix == ".egg-info" or {"pyvenv.cfg", "CMakeCache.txt"}.intersection(names):
            folders.clear()
            continue
        left_out.add(real)  # a link may lead back here
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
        yield from (file for name in names if not name.startswith(".") and (file := Path(parent, name)).is_file())


def evidence_digest(inputs: str, build: Build | None, selection: str | None) -> str:
    made = [*((binary.file, binary.sha256) for binary in build.binaries), *build.packages] if build else []
    return digest(inputs, made, selection)


def describe_binary(folder: Path, path: Path, role: Role, kernels: Iterable[Kernel] = ()) -> Binary:
    return Binary(
        file=path.relative_to(folder).as_posix(),
        role=role,
        sha256=file_digest(path),
        size_bytes=path.stat().st_size,
        kernels=tuple(kernels),
    )


def changed_binaries(folder: Path, build: Build) -> list[Problem]:
    """The binaries in `folder` that are not the ones the build made."""
    problems = []
    for binary in build.binaries:
        path = folder / binary.file
        found = f"SHA-256 {file_digest(path)}" if path.is_file() else "no such file"
        if binary.sha256 not in found:
            message = (
                f"{binary.file} changed after its build: expected SHA-256 {binary.sha256}, found {found}. "
                "Run the build stage again, or copy its folder again."
            )
            problems.append(Problem(code="binary-changed", message=message))
    return problems
