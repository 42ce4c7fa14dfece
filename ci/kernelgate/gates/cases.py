"""The rules for cases, whoever launches their kernels: what one case must do, and which cases a stage must have."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from kernelgate.config.section import matches
from kernelgate.config.stages import CaseStage, Skip
from kernelgate.evidence.cases import Case, Property, Result, count_routes
from kernelgate.evidence.cell import Level, Problem
from kernelgate.evidence.manifest import Counts
from kernelgate.gates.routes import Routes


@dataclass
class Conduct:
    """What one case was seen to do."""

    launches: Counter[str] = field(default_factory=Counter)  # by kernel
    routes: dict[str, int | None] = field(default_factory=dict)  # those that it proved, with any count it asserted
    comparisons: int | None = None  # None: it compares in a way that we cannot see
    has_direct_launch: bool = False  # through `device.launch`, so its outputs are our own buffers
    names_its_kernels: bool = False  # as a tuning run does, which then needs no route

    @property
    def properties(self) -> list[tuple[str, str]]:
        return [
            *((Property.ROUTE.value, route) for route, count in self.routes.items() if count != 0),
            *((Property.LAUNCHES.value, f"{kernel}={count}") for kernel, count in self.launches.items()),
        ]


def judge_conduct(conduct: Conduct, routes: Routes) -> Iterator[Problem]:
    if not conduct.has_direct_launch:
        return
    if routes and not (conduct.routes or conduct.names_its_kernels):
        message = "it launched kernels, but asserted no route. Use device.route() or arm()."
        yield Problem(code="no-route-check", message=message)
    if conduct.comparisons == 0:
        message = "it launched kernels, but compared nothing. Use a kernelgate.testing assert."
        yield Problem(code="no-comparison", message=message)


def judge_cases(cases: Sequence[Case], section: CaseStage, arch: str, selection: str | None) -> Iterator[Problem]:
    skipped = [case for case in cases if case.result is Result.SKIPPED]
    for case in skipped:
        if _declared_skip(case, section, arch) is None:
            message = f'{case.name} was skipped ({case.message or "no reason"}). Run it, or declare it under "skips".'
            yield Problem(code="undeclared-skip", message=message)
    if len(skipped) == len(cases):
        filtered = f' The filter "-k {selection}" selected nothing. Check it, or name its suite with --suite.'
        yield Problem(code="no-cases", message=f"no case ran.{filtered if selection and not cases else ''}")


def declared_skips(cases: Sequence[Case], section: CaseStage, arch: str) -> Iterator[str]:
    for case in cases:
        if case.result is Result.SKIPPED and (skip := _declared_skip(case, section, arch)):
            yield f"{case.name}, a declared skip: {skip.reason}"


def _declared_skip(case: Case, section: CaseStage, arch: str) -> Skip | None:
    return next((skip for skip in section.skips if skip.holds_on(arch) and matches(case.name, [skip.case])), None)


def judge_counts(counts: Counts, cases: Sequence[Case], level: Level) -> Iterator[Problem]:
    if any(case.is_red for case in cases):  # a red case has no route, and one problem for it is enough
        return
    small = [case for case in cases if not case.is_full_size]
    if counts.cases is not None and len(small) != counts.cases:
        yield Problem(code="case-count", message=f"expected {counts.cases} cases, found {len(small)}.")
    for file in _files_without_cases(counts.test_files, cases):
        message = f'{file} lies in "test_folders", but gave no case, and no other stage or suite names it.'
        yield Problem(code="orphan-test", message=message)
    yield from _judge_route_counts(small, counts.routes, "cases")
    if level is not Level.SIMULATED:
        full = [case for case in cases if case.is_full_size]
        yield from _judge_route_counts(full, counts.full_routes, "full-size cases")


def _judge_route_counts(cases: Sequence[Case], declared: Mapping[str, int] | None, noun: str) -> Iterator[Problem]:
    if declared is None:
        return
    ran = count_routes(case for case in cases if case.result is Result.PASSED)
    for route in sorted(ran.keys() | declared.keys()):
        if ran[route] != declared.get(route, 0):
            message = f"expected {declared.get(route, 0)} {noun} on route {route}, ran {ran[route]}."
            yield Problem(code="route-count", message=message)


def _files_without_cases(files: Sequence[str], cases: Sequence[Case]) -> Iterator[str]:
    """JUnit does not say which file a case came from, so the names must tell.

    pytest names a class after its module. In C++, test_gemm.cu is taken to give `gemm` or `GemmTest.Small`.
    """
    if not files:
        return
    classes = {tuple(case.classname.split(".")) for case in cases}
    subjects = {_subject(word) for case in cases for word in re.split(r"[./: \[]", f"{case.classname} {case.name}")}
    for path in map(PurePosixPath, files):
        if path.suffix == ".py":
            has_case = any(_is_module(path.with_suffix("").parts, parts) for parts in classes)
        else:
            has_case = _subject(path.stem) in subjects
        if not has_case:
            yield str(path)


def _is_module(path: Sequence[str], classname: Sequence[str]) -> bool:
    """Compare the paths by their suffixes."""
    ends = (index + 1 for index, part in enumerate(classname) if part == path[-1])
    return any(
        all(a == b for a, b in zip(path[::-1], classname[:end][::-1], strict=False) if a != "..") for end in ends
    )


def _subject(name: str) -> str:
    return re.sub(r"^tests?|tests?$", "", re.sub(r"[\W_]", "", name.lower()))
