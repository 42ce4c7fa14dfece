"""What the simulator found in a command's CUDA programs, and the cases that it belongs to."""

import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from kernelgate.errors import MACHINE_FAULT, TOO_SLOW
from kernelgate.evidence.cases import Case
from kernelgate.evidence.cell import Problem, Record
from kernelgate.files import write_text


class Inbox(Record):
    """A folder with one file for each problem that no harness has taken yet."""

    folder: Path

    def put(self, problem: Problem) -> None:
        write_text(self.folder / f"{time.time_ns()}-{uuid.uuid4().hex}.json", problem.model_dump_json())

    def take(self) -> list[Problem]:
        """Findings come before any kernel that was too slow."""
        problems = []
        for file in sorted(self.folder.glob("[0-9]*.json")):
            problems.append(Problem.model_validate_json(file.read_bytes()))
            file.unlink()
        return sorted(problems, key=lambda problem: problem.code == TOO_SLOW)


def ended_by(case: Case, problem: Problem) -> Case:
    return case.unmeasured(problem.message) if problem.code == TOO_SLOW else case.failed(problem)


def assign(problems: Sequence[Problem], cases: Sequence[Case]) -> tuple[list[Case], list[Problem]]:
    """Give each problem to the cases that printed it. Return the cases, and the problems that none printed."""
    assigned, claimed = [], set()
    of_kernels = [problem for problem in problems if problem.code != MACHINE_FAULT]
    for case in cases:
        own = [problem for problem in of_kernels if problem.message in f"{case.message}{case.details}{case.output}"]
        claimed |= {problem.message for problem in own}
        assigned.append(ended_by(case, own[0]) if own else case)
    return assigned, [as_stage_problem(problem) for problem in problems if problem.message not in claimed]


def as_stage_problem(problem: Problem) -> Problem:
    if problem.code != TOO_SLOW:
        return problem
    found = f"the simulator ended a process that no one case owns: {problem.message}."
    return Problem(code=TOO_SLOW, message=f'{found} Raise "case_seconds", or give each case a process of its own.')
