"""Which commit and which run a piece of evidence belongs to."""

import os
import uuid
from pathlib import Path

from kernelgate.evidence.manifest import Origin
from kernelgate.processes import git


def find_origin(root: Path, out: Path) -> Origin:
    commit = git(root, "rev-parse", "HEAD")
    not_evidence = [f":(exclude,literal){out.relative_to(root)}"] if root in out.parents else []
    changes = git(root, "status", "--porcelain", "--", ".", *not_evidence) if commit else None
    attempt = os.environ.get("GITHUB_RUN_ATTEMPT", "")
    return Origin(
        commit=commit,
        dirty=None if changes is None else bool(changes),
        run=os.environ.get("GITHUB_RUN_ID") or f"local-{uuid.uuid4().hex[:12]}",
        attempt=int(attempt) if attempt.isdecimal() else 1,
    )
