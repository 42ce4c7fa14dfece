"""Which commit and which run a piece of evidence belongs to."""

import os
import shutil
import uuid
from pathlib import Path

from kernelgate import processes
from kernelgate.evidence.manifest import Origin


def find_origin(root: Path, out: Path) -> Origin:
    commit = _git(root, "rev-parse", "HEAD")
    not_evidence = [f":(exclude,literal){out.relative_to(root)}"] if root in out.parents else []
    changes = _git(root, "status", "--porcelain", "--", ".", *not_evidence) if commit else None
    attempt = os.environ.get("GITHUB_RUN_ATTEMPT", "")
    return Origin(
        commit=commit,
        dirty=None if changes is None else bool(changes),
        run=os.environ.get("GITHUB_RUN_ID") or f"local-{uuid.uuid4().hex[:12]}",
        attempt=int(attempt) if attempt.isdecimal() else 1,
    )


def _git(root: Path, *words: str) -> str | None:
    if not shutil.which("git"):
        return None
    finished = processes.run(["git", *words], cwd=root, seconds=60)
    return finished.stdout.decode(errors="replace").strip() if finished.status == 0 else None
