"""summary.json."""

from collections.abc import Sequence
from typing import Literal

from kernelgate.errors import MACHINE_FAULT, GateError, MachineFault
from kernelgate.evidence.cases import Totals, count
from kernelgate.evidence.cell import Level, Problem, Record, Stage, Status
from kernelgate.evidence.stage import Evidence


class Benchmark(Record):
    name: str
    seconds: float | None


class StageSummary(Record):
    arch: str
    suite: str
    stage: Stage
    status: Status
    level: Level


class Summary(Record):
    format: Literal[1] = 1
    passed: bool
    problems: list[Problem]
    tests: Totals
    benchmarks: list[Benchmark]
    stages: list[StageSummary]

    @property
    def exit_code(self) -> int:
        if any(problem.code != MACHINE_FAULT for problem in self.problems):
            return GateError.exit_code
        return MachineFault.exit_code if self.problems else 0


def summarize(evidence: Sequence[Evidence]) -> Summary:
    problems = [
        Problem(code=problem.code, message=f"{each.manifest.cell}: {problem.message}")
        for each in evidence
        for problem in each.manifest.problems
    ]
    return Summary(
        passed=not problems,
        problems=problems,
        tests=count(case for each in evidence for case in each.cases),
        benchmarks=[
            Benchmark(
                name=f"{each.manifest.cell.arch}/{each.manifest.cell.suite}/{row.name}/{arm.arm}", seconds=arm.median
            )
            for each in evidence
            for row in each.rows
            for arm in (row.baseline, row.candidate)
        ],
        stages=[StageSummary(**each.manifest.cell.model_dump(), status=each.manifest.status) for each in evidence],
    )
