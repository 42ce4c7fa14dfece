"""How many cases a stage must have, in all and on each route."""

from collections.abc import Iterator, Mapping, Sequence

from kernelgate.evidence.authorship import files_without_cases
from kernelgate.evidence.cases import Case, Result, count_routes
from kernelgate.evidence.cell import Level, Problem, Record


class Counts(Record):
    cases: int | None
    routes: dict[str, int] | None
    full_routes: dict[str, int] | None
    test_files: tuple[str, ...] = ()  # each must have a case

    def unmet_by(self, cases: Sequence[Case], level: Level) -> Iterator[Problem]:
        if any(case.is_red for case in cases):  # it has no route, and one problem for it is enough
            return
        small = [case for case in cases if not case.is_full_size]
        if self.cases is not None and len(small) != self.cases:
            yield Problem(code="case-count", message=f"expected {self.cases} cases, found {len(small)}.")
        for file in files_without_cases(self.test_files, cases):
            message = f'{file} lies in "test_folders", but gave no case, and no other stage or suite names it.'
            yield Problem(code="orphan-test", message=message)
        yield from _wrong_routes(small, self.routes, "cases")
        if level is not Level.SIMULATED:
            yield from _wrong_routes([case for case in cases if case.is_full_size], self.full_routes, "full-size cases")


def _wrong_routes(cases: Sequence[Case], declared: Mapping[str, int] | None, what: str) -> Iterator[Problem]:
    if declared is None:
        return
    ran = count_routes(case for case in cases if case.result is Result.PASSED)
    for route in sorted(ran.keys() | declared.keys()):
        if ran[route] != declared.get(route, 0):
            message = f"expected {declared.get(route, 0)} {what} on route {route}, ran {ran[route]}."
            yield Problem(code="route-count", message=message)
