"""The commit of `--against`, checked out in the build cache, so that the user's files are never touched."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from kernelgate.builders import cache
from kernelgate.builders.toolchains.base import INCLUDE
from kernelgate.config.load import load
from kernelgate.config.project import Project
from kernelgate.errors import GateError, UsageError
from kernelgate.files import digest
from kernelgate.git import ask, copy_commit, top_of
from kernelgate.plan import Base, Checkout
from kernelgate.processes import Progress


@contextmanager
def base_commit(project: Project, ref: str | None, on_wait: Progress) -> Iterator[Base | None]:
    if ref is None:
        yield None
        return
    top = top_of(project.root)
    commit = top and ask(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    if not (top and commit and commit.isalnum()):
        raise UsageError(f'--against "{ref}" names no commit of a repository at {project.root}. Fetch it first.')
    with cache.entry(f"commit-{digest(str(project.file), commit)}", on_wait) as folder:
        tree = folder / "tree"
        copy_commit(top, commit, tree)
        at_base = _load_in(tree, top, project, ref)
        yield Base(ref, commit, Checkout(at_base, folder / "evidence", ref) if at_base else None)


def _load_in(tree: Path, top: Path, today: Project, ref: str) -> Project | None:
    file = tree / today.file.relative_to(top)
    if not file.exists():
        return None
    try:
        project = load(file)
    except UsageError as error:
        raise GateError("ref-failed", f"the configuration at {ref} cannot be used: {error}") from None
    # Where our own headers are part of the repository, a change to them is part of the change.
    if INCLUDE.is_relative_to(top) and (headers := tree / INCLUDE.relative_to(top)).is_dir():
        return replace(project, headers=headers)
    return project
