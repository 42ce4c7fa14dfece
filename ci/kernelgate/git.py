"""What we ask of git: a project's files and commit, and a copy of another commit."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from kernelgate import processes
from kernelgate.errors import UsageError
from kernelgate.evidence.manifest import Origin
from kernelgate.files import files_under, write_text

_SECONDS = 600
# We run a checkout's build commands anyway, so it does not matter which user owns it.
_TRUSTING = ("-c", "safe.directory=*")


def git(folder: Path, *words: str | Path, is_trusted: bool = False) -> str | None:
    """What git prints, or None where it fails or is not installed."""
    if not shutil.which("git"):
        return None
    finished = processes.run(["git", *_TRUSTING * is_trusted, *words], cwd=folder, seconds=_SECONDS)
    return os.fsdecode(finished.stdout).rstrip("\n") if finished.status == 0 else None


ask = partial(git, is_trusted=True)


def top_of(folder: Path) -> Path | None:
    """The top of the repository that holds the folder. None if there is none, or if it ignores the folder."""
    top = ask(folder, "rev-parse", "--show-toplevel")
    return Path(top) if top and (Path(top) == folder or not ask(folder, "check-ignore", ".")) else None


def find_commit(folder: Path, ref: str, option: str) -> tuple[Path, str]:
    """The top of the folder's repository, and the commit that `option` names."""
    if not ref.strip():
        raise UsageError(f"{option} was given an empty REF. Is the variable that should hold it unset?")
    top = top_of(folder)
    commit = top and ask(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    if not (top and commit and commit.isalnum()):
        raise UsageError(f'{option} "{ref}" names no commit of a repository at {folder}. Fetch it first.')
    return top, commit


def listed_files(top: Path) -> Iterator[tuple[Path, bool]]:
    """Every file that git does not ignore, also in submodules, and whether git tracks it."""
    for entry in (ask(top, "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard") or "").split("\0"):
        path, is_tracked = top / entry[2:], not entry.startswith("?")
        if path.is_file():
            yield path, is_tracked
        elif entry and not path.is_symlink() and (path / ".git").exists():
            yield from ((file, is_tracked and in_submodule) for file, in_submodule in listed_files(path))
        elif entry:  # a link to a folder
            yield from ((file, False) for file in files_under(path))


def find_origin(root: Path, out: Path) -> Origin:
    commit = ask(root, "rev-parse", "HEAD")
    not_evidence = [f":(exclude,literal){out.relative_to(root)}"] if root in out.parents else []
    changes = ask(root, "status", "--porcelain", "--", ".", *not_evidence) if commit else None
    attempt = os.environ.get("GITHUB_RUN_ATTEMPT", "")
    return Origin(
        commit=commit,
        dirty=None if changes is None else bool(changes),
        run=os.environ.get("GITHUB_RUN_ID") or f"local-{uuid.uuid4().hex[:12]}",
        attempt=int(attempt) if attempt.isdecimal() else 1,
    )


def copy_commit(top: Path, commit: str, tree: Path) -> None:
    """Make `tree` a repository at the commit, with the submodules that are checked out in `top`.

    It borrows the objects of `top`. Unlike a worktree, it leaves no trace there.
    """

    def require(folder: Path, *words: str | Path, env: Mapping[str, str] | None = None) -> str:
        finished = processes.run(["git", *_TRUSTING, *words], cwd=folder, seconds=_SECONDS, env=env)
        return os.fsdecode(finished.require_success(f"checking out {commit[:12]} of {top.name}").stdout).rstrip("\n")

    own, source = tree / ".git", top / require(top, "rev-parse", "--git-common-dir")
    tree.mkdir(parents=True, exist_ok=True)
    require(tree, "init", "--quiet", "--template=", f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}")
    (own / "objects/info/alternates").write_bytes(os.fsencode(source / "objects"))
    write_text(own / "HEAD", f"{commit}\n")
    write_text(own / "packed-refs", [f"{tag}\n" for tag in (ask(top, "show-ref", "--tags") or "").splitlines()])
    if (source / "shallow").exists():
        shutil.copy(source / "shallow", own)
    (own / "index.lock").unlink(missing_ok=True)  # of a run that was killed
    # This runs in the user's repository, which has the filters, and can fetch what a partial clone lacks.
    plain = [f"--config-env={key}=OFF" for key in ("core.sparseCheckout", "core.splitIndex", "core.fsmonitor")]
    words = [*plain, f"--work-tree={tree}", "read-tree", "--no-recurse-submodules", "--reset", "-u", commit]
    require(top, *words, env={"GIT_INDEX_FILE": str(own / "index"), "OFF": "false"})
    for pinned, name in re.findall(r"(?:^|\0)160000 (\w+) 0\t([^\0]+)", require(tree, "ls-files", "-z", "--stage")):
        if (top / name / ".git").exists():
            copy_commit(top / name, pinned, tree / name)
