"""The job guard: two scripts and a policy, which a runner's container gets as a read-only folder."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from kernelgate.github.branches import rules

FOLDER = "/opt/kernelgate/guard"
COMMAND = ("bash", f"{FOLDER}/start.sh")
HOME = "/home/runner"
USER = 1001  # as in GitHub's own runner image


@dataclass(frozen=True)
class Verdict:
    is_admitted: bool
    text: str


def files(repository: str, branches: Iterable[str]) -> dict[str, str]:
    scripts = {name: Path(__file__).with_name(name).read_text() for name in ("start.sh", "job-started.sh")}
    refs = [f"{'admit' if rule.admits else 'refuse'} {rule.expression}" for rule in rules(branches)]
    return scripts | {"policy": "\n".join(["format 1", f"repository {repository}", *refs, "end", ""])}


def find_verdict(output: str) -> Verdict | None:
    """For the status only: the guard enforces itself. The runner also prints the job's name, which a fork chooses."""
    found = re.search(r"^kernelgate guard: ((admitted|denied) .*)\n", output, re.MULTILINE)
    return Verdict(found[2] == "admitted", found[1]) if found else None
