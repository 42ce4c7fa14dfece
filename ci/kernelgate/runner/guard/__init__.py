"""The job guard: two scripts and a policy, which a runner's container gets as a read-only folder."""

import re
from collections.abc import Iterable
from pathlib import Path

from kernelgate.github.branches import rules

FOLDER = "/opt/kernelgate/guard"
COMMAND = ("bash", f"{FOLDER}/start.sh")
HOME = "/home/runner"
USER = 1001  # as in GitHub's own runner image


def files(repository: str, branches: Iterable[str]) -> dict[str, str]:
    scripts = {name: Path(__file__).with_name(name).read_text() for name in ("start.sh", "job-started.sh")}
    refs = [f"{'admit' if rule.admits else 'refuse'} {rule.expression}" for rule in rules(branches)]
    return scripts | {"policy": "\n".join(["format 1", f"repository {repository}", *refs, "end", ""])}


def find_decision(output: str) -> str | None:
    """The guard's "admitted ..." or "denied ..." line. Use it only for the status: a job's name could imitate it."""
    match = re.search(r"^kernelgate guard: ((?:admitted|denied) .*)\n", output, re.MULTILINE)
    return match[1] if match else None
