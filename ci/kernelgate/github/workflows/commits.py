"""The commit that a perf run compares with. It is built and run beside the card, so it must be the repository's own."""

from functools import partial
from pathlib import Path

from kernelgate import processes
from kernelgate.errors import UsageError

_GIT_SECONDS = 300
_OWN_REFS = ("refs/heads", "refs/remotes/origin", "refs/tags")


def own_commit(checkout: Path, ref: str) -> str:
    git = partial(processes.git, checkout, seconds=_GIT_SECONDS)
    for name in (ref, f"refs/remotes/origin/{ref.removeprefix('refs/heads/')}"):  # a job has one local branch
        commit = git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        if commit and commit.isalnum() and git("for-each-ref", "--count=1", f"--contains={commit}", *_OWN_REFS):
            return commit
    raise UsageError(
        f"no branch or tag of this repository contains {ref!r}, so it may be a fork's code. "
        "Check its spelling, or review the commit and push it to a branch."
    )
