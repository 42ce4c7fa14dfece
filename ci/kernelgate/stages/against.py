"""`--against REF`: the project as it was at a commit, and what must not have changed since."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from kernelgate import processes
from kernelgate.config.project import Project, load
from kernelgate.errors import GateError, UsageError
from kernelgate.evidence.cases import Case, Property
from kernelgate.evidence.cell import Problem
from kernelgate.suites.protocol import Outcome
from kernelgate.toolchains.base import INCLUDE

_GIT_SECONDS = 600


@dataclass(frozen=True)
class Reference:
    ref: str
    commit: str
    project: Project | None  # None: the commit has no kernelgate.yml
    out: Path


@contextmanager
def checked_out(project: Project, ref: str) -> Iterator[Reference]:
    """A worktree of its own, so that the user's files are never touched."""

    def git(*words: str | Path) -> processes.Finished:
        return processes.run(["git", *words], seconds=_GIT_SECONDS, cwd=project.root)

    found = git("rev-parse", "--show-toplevel", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    if found.status != 0:
        raise UsageError(f'--against "{ref}" names no commit of a repository at {project.root}. Fetch it first.')
    top, commit = found.stdout.decode().splitlines()
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "tree")
        git("-c", "core.hooksPath=/dev/null", "worktree", "add", "--detach", tree, commit).require_success(
            "git worktree"
        )
        try:
            yield Reference(ref, commit, _project_in(tree, Path(top), project, ref), Path(scratch, "evidence"))
        finally:
            git("worktree", "remove", "--force", tree)


def _project_in(tree: Path, top: Path, ours: Project, ref: str) -> Project | None:
    file = tree / ours.file.relative_to(top)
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


def compare_pins(outcome: Outcome, theirs: Sequence[Case], ref: str) -> int:
    """Add what differs to `outcome`, and give the number of cases whose outputs are the commit's."""

    def pins(cases: Sequence[Case]) -> dict[tuple[str, str], list[str]]:
        return {(case.classname, case.name): found for case in cases if (found := case.values(Property.PINNED))}

    now, then, unchanged = pins(outcome.cases), pins(theirs), 0
    red = {(case.classname, case.name) for case in outcome.cases if case.is_red}
    for key, pinned in then.items():
        if now.get(key) == pinned:
            unchanged += 1
        elif key not in red:
            outcome.problems.append(_difference(key[1], now.get(key, []), pinned, ref))
    if new := len(now.keys() - then.keys()):
        outcome.not_measured.append(f"{new} outputs against {ref}, which has no such cases")
    elif not now:
        outcome.not_measured.append(f"outputs against {ref}: no case calls device.assert_unchanged()")
    return unchanged


def _difference(name: str, now: Sequence[str], then: Sequence[str], ref: str) -> Problem:
    """A pin is the digest of the inputs, a colon, and the digest of the output."""
    if len(now) != len(then):
        return Problem(code="missing-case", message=f"{name} pins {len(then)} output(s) at {ref}, and {len(now)} now.")
    if [pin.partition(":")[0] for pin in now] != [pin.partition(":")[0] for pin in then]:
        return Problem(code="other-inputs", message=f"{name} has other inputs than at {ref}, so it cannot be compared.")
    return Problem(code="changed-output", message=f"{name}: the same inputs give other bytes than at {ref}.")
