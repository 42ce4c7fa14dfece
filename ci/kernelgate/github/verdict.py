"""What a finished run comes to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from kernelgate.collect.collection import Collection
from kernelgate.collect.summary import summarize
from kernelgate.errors import MACHINE_FAULT, GateError, MachineFault
from kernelgate.evidence.cell import Problem, Record
from kernelgate.github.runs import Job, Run


class _Summary(Record):
    format: Literal[1]
    passed: bool
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Verdict:
    summary: dict[str, Any]  # the run's summary.json, with the run and `added` in it
    added: Sequence[Problem]  # what its report does not say

    @property
    def exit_code(self) -> int:
        codes = {problem["code"] for problem in self.summary["problems"]}
        return 0 if not codes else MachineFault.exit_code if codes == {MACHINE_FAULT} else GateError.exit_code


def judge(run: Run, jobs: Sequence[Job], summary_file: Path | None, problems: Sequence[Problem]) -> Verdict:
    """It passes only if GitHub and the report both say so."""
    added, summary, theirs = list(problems), summarize(Collection([])), None
    if summary_file:
        try:
            theirs = _Summary.model_validate_json(text := summary_file.read_bytes())
            summary = json.loads(text)
        except ValueError:
            message = f"{summary_file} is not in format 1. Use the kernelgate that the workflow uses."
            added.append(Problem(code="unreadable", message=message))
    reported = theirs.problems if theirs else ()
    if not reported and (run.conclusion != "success" or (theirs and not theirs.passed)):
        failed = "".join(f" {job.name}: {job.conclusion}." for job in jobs if job.has_failed)
        message = f"the run did not pass, and ended as {run.conclusion}.{failed} See {run.html_url}"
        added.insert(0, Problem(code="run-failed", message=message))
    every = [problem.model_dump() for problem in (*reported, *added)]
    about = {"id": run.id, "url": run.html_url, "commit": run.head_sha, "conclusion": run.conclusion}
    return Verdict({**summary, "passed": not every, "problems": every, "run": about}, added)
