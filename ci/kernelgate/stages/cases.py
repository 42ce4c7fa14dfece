"""The gate of every stage that runs cases: they all passed, and they are the ones that were declared."""

from collections.abc import Iterator, Sequence

from kernelgate.config.patterns import matches
from kernelgate.config.stages import CaseStage, Skip
from kernelgate.evidence.cases import Case, Result
from kernelgate.evidence.cell import Cell, Problem


def judge_cases(cases: Sequence[Case], declared: CaseStage, cell: Cell, selection: str | None) -> Iterator[Problem]:
    skipped = [case for case in cases if case.result is Result.SKIPPED]
    for case in skipped:
        if declared_skip(case, declared, cell.arch) is None:
            message = f'{case.name} was skipped ({case.message or "no reason"}). Run it, or declare it under "skips".'
            yield Problem(code="undeclared-skip", message=message)
    if len(skipped) == len(cases):
        filtered = f' The filter "-k {selection}" selected nothing. Check it, or name its suite with --suite.'
        yield Problem(code="no-cases", message=f"no case ran.{filtered if selection and not cases else ''}")


def declared_skip(case: Case, declared: CaseStage, arch: str) -> Skip | None:
    allowed = (skip for skip in declared.skips if skip.holds_on(arch))
    return next((skip for skip in allowed if matches(case.name, [skip.case])), None)
