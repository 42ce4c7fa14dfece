"""Which cases a stage must have, and which of them may be skipped or fail."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from kernelgate.config.section import names_case
from kernelgate.config.stages import CaseStage
from kernelgate.evidence.cases import Case, Property, Result, count, count_routes
from kernelgate.evidence.cell import Level, Problem
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.manifest import Counts
from kernelgate.evidence.outcome import Findings
from kernelgate.formats.text import printable

NO_ASSERTIONS = Problem(
    code="no-assertions", message="Python ran with its assertions switched off. Unset PYTHONOPTIMIZE, or leave out -O."
)


def with_known_failures(cases: Sequence[Case], section: CaseStage, arch: str) -> list[Case]:
    """A known failure counts as skipped while it fails, and is red once it passes."""

    def judged(case: Case) -> Case:
        known = next((waiver for waiver in section.known_failures if waiver.covers(case, arch)), None)
        if not known or case.result is Result.SKIPPED:
            return case
        if case.result is Result.PASSED:
            message = f'it passes, but "known_failures" lists it ({known.reason}). Take it off that list.'
            return case.failed(Problem(code="known-failure-passes", message=message))
        noted = case.with_properties([(Property.KNOWN_FAILURE, known.reason)])
        return noted._replace(result=Result.SKIPPED, message=f"known failure: {known.reason}")

    return list(map(judged, cases) if section.known_failures else cases)


def is_unexpected(case: Case, section: CaseStage, arch: str) -> bool:
    """Whether a case that has just run is red, and no known failure."""
    return case.is_red and not any(waiver.covers(case, arch) for waiver in section.known_failures)


def judge_cases(cases: Sequence[Case], section: CaseStage, arch: str, selection: str | None) -> Findings:
    declared: dict[str, list[str]] = defaultdict(list)  # the skipped cases, by what excuses them
    for case in cases:
        if case.result is not Result.SKIPPED:
            if case.properties and case.values(Property.FLAKY):
                yield Doubt(code=Kind.FLAKY, message="it failed, and then passed.", case=case.full_name)
        elif reasons := case.values(Property.KNOWN_FAILURE):
            declared[f"a known failure: {reasons[0]}"].append(case.name)
        elif reasons := case.values(Property.NOT_MEASURED):
            declared[f"beyond the simulator: {reasons[0]}"].append(case.name)
        elif skip := next((skip for skip in section.skips if skip.covers(case, arch)), None):
            declared[f"a declared skip: {skip.reason or skip.because}"].append(case.name)
        else:
            message = f'{case.name} was skipped ({case.message or "no reason"}). Run it, or declare it under "skips".'
            yield Problem(code="undeclared-skip", message=message)
    for excuse, names in declared.items():
        yield f"{names[0]}{f' and {len(names) - 1:,} more, each' if len(names) > 1 else ','} {excuse}"
    if any(case.is_unmeasured for case in cases) and all(case.result is Result.SKIPPED for case in cases):
        reason = next(case.values(Property.NOT_MEASURED)[0] for case in cases if case.is_unmeasured)
        yield Problem(code="no-cases", message=f"no case was measured. The first was beyond the simulator: {reason}.")
    elif all(case.result is Result.SKIPPED for case in cases):
        filtered = f' The filter "-k {selection}" selected nothing. Check it, or name its suite with --suite.'
        yield Problem(code="no-cases", message=f"no case ran.{filtered if selection and not cases else ''}")


def judge_patterns(cases: Sequence[Case], section: CaseStage, arch: str) -> Findings:
    """For a run of all the cases. A pattern that names none of them is misspelled, or out of date."""
    for known in section.known_failures:
        if known.holds_on(arch) and not any(known.covers(case, arch) for case in cases):
            yield Problem(code="unused-pattern", message=f'"known_failures" names "{known.case}", and no case matches.')
    for skip in section.skips:
        if skip.holds_on(arch) and not any(names_case(skip.case, case.full_name, case.name) for case in cases):
            yield Doubt(code=Kind.UNUSED_PATTERN, message=f'"skips" names "{skip.case}", and no case matches.')


def forbidden_output(output: str, section: CaseStage) -> Problem | None:
    """The first line in which a pattern of `forbid_output` occurs."""
    for line in map(printable, output.splitlines()) if section.forbid_output else ():
        for pattern in section.forbid_output:
            if re.search(".*".join(map(re.escape, pattern.strip("*").split("*"))), line):
                return Problem(code="forbidden-output", message=f'it printed "{pattern}": {line.strip():.500}')
    return None


def judge_counts(counts: Counts, cases: Sequence[Case], level: Level) -> Iterator[Problem]:
    if any(case.is_red for case in cases):  # a red case has no route, and one problem for it is enough
        return
    small = [case for case in cases if not case.is_full_size]
    if counts.cases is not None and len(small) != counts.cases:
        yield Problem(code="case-count", message=f"expected {counts.cases} cases, found {len(small)}.")
    unmeasured = sum(case.is_unmeasured for case in cases)  # the same counts must serve on a GPU, where these run
    if counts.passed and (passed := count(cases).passed) + unmeasured < counts.passed:
        yield Problem(code="case-count", message=f"expected at least {counts.passed} cases to pass, and {passed} did.")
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
    unmeasured = sum(case.is_unmeasured for case in cases)
    for route in sorted(ran.keys() | declared.keys()):
        # Cases that were not measured may make up the number, but only for a route that some case did take.
        if not ran[route] <= declared.get(route, 0) <= ran[route] + unmeasured * bool(ran[route]):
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
