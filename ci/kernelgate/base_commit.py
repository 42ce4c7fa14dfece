"""The commit of `--against`, checked out in the build cache, so that the user's files are never touched."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from kernelgate.builders import cache
from kernelgate.builders.toolchains.base import INCLUDE
from kernelgate.config.load import load
from kernelgate.config.project import Layered, Project, Variant
from kernelgate.config.section import expand
from kernelgate.errors import GateError, UsageError
from kernelgate.evidence.cell import Stage
from kernelgate.files import digest, files_under
from kernelgate.git import copy_commit, find_commit, listed_files
from kernelgate.plan import Base, Checkout
from kernelgate.processes import Progress

_BUILT = (".so", ".o", ".a", ".pyc")  # an ignored file of these kinds is today's code, and no input


@contextmanager
def base_commit(project: Project, ref: str | None, on_wait: Progress) -> Iterator[Base | None]:
    if ref is None:
        yield None
        return
    top, commit = find_commit(project.root, ref, "--against")
    with cache.entry(f"commit-{digest(str(project.file), commit)}", on_wait) as folder:
        tree = folder.resolve() / "tree"
        copy_commit(top, commit, tree)
        link_ignored_inputs(project, top, tree)
        yield Base(ref, commit, Checkout(_project_in(tree, top, project, ref), folder / "evidence", ref), (top, tree))


def link_ignored_inputs(project: Project, top: Path, tree: Path) -> None:
    """A commit does not hold the ignored files that `inputs` names, such as a model."""
    named = {(variant.folder, pattern) for variant in project.all_variants for pattern in variant.entry.inputs}
    paths = {Path(os.path.normpath(path)) for folder, pattern in named for path in expand(folder, [pattern])}
    not_ignored = dict(listed_files(top)) if paths else {}
    for file in (file for path in paths if path.is_relative_to(top) for file in files_under(path)):
        link = tree / file.relative_to(top)
        if file not in not_ignored and (file in paths or file.suffix not in _BUILT) and not os.path.lexists(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)


def _project_in(tree: Path, top: Path, today: Project, ref: str) -> Project:
    file = tree / today.file.relative_to(top)
    try:
        own = load(file) if file.exists() else None
    except UsageError as error:
        raise GateError("ref-failed", f"the configuration at {ref} cannot be used: {error}") from None
    # Where our own headers are part of the repository, a change to them is part of the change.
    headers = tree / INCLUDE.relative_to(top) if INCLUDE.is_relative_to(top) else None
    project = _ProjectAtBase(file, today.config, today.written, headers if headers and headers.is_dir() else None, own)
    _ = project.all_variants  # now, so that planning reads no file
    return project


@dataclass(frozen=True, eq=False)
class _ProjectAtBase(Project):
    """Today's suites as the commit has them. Where it has no configuration for a suite or a stage, today's serves."""

    own: Project | None = None

    def variant(self, arch: str, suite: str, name: str, layered: Layered) -> Variant:
        today = super().variant(arch, suite, name, layered)
        own = self.own.variants(arch, suite).get(name) if self.own else None
        sections = {stage: section for stage, section in today.entry.case_stages.items() if _can_run(today, stage)}
        if own is None:
            entry = today.entry.model_copy(
                update={stage.value: sections.get(stage) for stage in today.entry.case_stages}
            )
            return replace(today, entry=entry, borrowed=tuple(Stage))
        borrowed = {stage: section for stage, section in sections.items() if stage not in own.entry.case_stages}
        keys = {stage.value: section for stage, section in borrowed.items()}
        routes = {"routes": today.entry.routes | own.entry.routes} if borrowed else {}
        return replace(own, entry=own.entry.model_copy(update=keys | routes), headers=self.headers, borrowed=borrowed)

    def variants(self, arch: str, suite: str) -> dict[str, Variant]:
        """A suite that has none of its sources at the commit is new."""
        variants = super().variants(arch, suite)
        for name in [name for name, variant in variants.items() if not any(map(Path.exists, variant.sources))]:
            del variants[name]
        return variants


def _can_run(variant: Variant, stage: Stage) -> bool:
    """Whether the commit has the stage's test files."""
    return all(
        any(map(Path.exists, expand(variant.folder, [path]))) for path in variant.entry.case_stages[stage].test_paths
    )
