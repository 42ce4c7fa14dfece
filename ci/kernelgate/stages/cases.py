"""The gate of every stage that runs cases: they all passed, and they are the ones that were declared."""

from collections.abc import Iterator, Mapping, Sequence

from kernelgate.config.patterns import matches
from kernelgate.config.schema import CaseStage, Skip
from kernelgate.evidence.cases import Case, Result, count_routes
from kernelgate.evidence.cell import Cell, Level, Problem


def judge_cases(cases: Sequence[Case], declared: CaseStage, cell: Cell, selection: str | None) -> Iterator[Problem]:
    skipped = [case for case in cases if case.result is Result.SKIPPED]
    for case in skipped:
        if declared_skip(case, declared, cell.arch) is None:
            message = f'{case.name} was skipped ({case.message or "no reason"}). Run it, or declare it under "skips".'
            yield Problem(code="undeclared-skip", message=message)
    if len(skipped) == len(cases):
        filtered = f' The filter "-k {selection}" selected nothing.' if selection and not cases else ""
        yield Problem(code="no-cases", message=f"no case ran.{filtered}")
    # A red case has no route, and one problem for it is enough.
    if selection is None and not any(case.is_red for case in cases):
        yield from _wrong_counts(cases, declared, cell.level)


def declared_skip(case: Case, declared: CaseStage, arch: str) -> Skip | None:
    allowed = (skip for skip in declared.skips if skip.holds_on(arch))
    return next((skip for skip in allowed if matches(case.name, [skip.case])), None)


def _wrong_counts(cases: Sequence[Case], declared: CaseStage, level: Level) -> Iterator[Problem]:
    small = [case for case in cases if not case.is_full_size]
    if declared.cases is not None and len(small) != declared.cases:
        yield Problem(code="case-count", message=f"expected {declared.cases} cases, found {len(small)}.")
    yield from _wrong_routes(small, declared.routes, "cases")
    if level is not Level.SIMULATED:
        yield from _wrong_routes([case for case in cases if case.is_full_size], declared.full_routes, "full-size cases")


def _wrong_routes(cases: Sequence[Case], declared: Mapping[str, int], what: str) -> Iterator[Problem]:
    ran = count_routes(case for case in cases if case.result is Result.PASSED)
    for route in sorted(ran.keys() | declared.keys()):
        if ran[route] != declared.get(route, 0):
            message = f"expected {declared.get(route, 0)} {what} on route {route}, ran {ran[route]}."
            yield Problem(code="route-count", message=message)
