"""Writes JUnit XML with junitparser, a thousand cases at a time, so that memory stays flat."""

from collections.abc import Iterator, Sequence

import junitparser

from kernelgate.evidence.cases import Case, CaseGroup, Result, count
from kernelgate.formats.text import printable

_VERDICTS = {Result.ERROR: junitparser.Error, Result.FAILED: junitparser.Failure, Result.SKIPPED: junitparser.Skipped}
_BATCH = 1000


def render(name: str, groups: Sequence[CaseGroup]) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="utf-8"?>\n'
    yield _start_tag(junitparser.JUnitXml(printable(name)), [case for group in groups for case in group.cases])
    for group in groups:
        yield _start_tag(junitparser.TestSuite(printable(group.name)), group.cases)
        if group.properties:
            yield _text(_properties(group.properties))
        for start in range(0, len(group.cases), _BATCH):
            batch = junitparser.Element("batch")
            batch.extend(map(_case, group.cases[start : start + _BATCH]))
            yield _text(batch).removeprefix("<batch>").removesuffix("</batch>").replace("<testcase ", "\n  <testcase ")
        if group.output:
            yield _text(junitparser.SystemOut(printable(group.output)))
        yield "\n</testsuite>"
    yield "\n</testsuites>\n"


def _start_tag(suite: junitparser.JUnitXml | junitparser.TestSuite, cases: Sequence[Case]) -> str:
    totals = count(cases)
    suite.tests, suite.failures, suite.errors, suite.skipped = (
        totals.total,
        totals.failed,
        totals.errors,
        totals.skipped,
    )
    suite.time = round(sum((case.seconds for case in cases), 0.0), 3)
    return _text(suite).removesuffix("/>") + ">"


def _case(case: Case) -> junitparser.TestCase:
    element = junitparser.TestCase(printable(case.name), printable(case.classname), round(case.seconds, 6))
    if case.properties:
        element.append(_properties(case.properties))
    if verdict := _VERDICTS.get(case.result):
        element.append(result := verdict(printable(case.message)))
        result.text = printable(case.details)
    if case.output:
        element.append(junitparser.SystemOut(printable(case.output)))
    return element


def _properties(properties: Sequence[tuple[str, str]]) -> junitparser.Properties:
    element = junitparser.Properties()
    element.extend(junitparser.Property(printable(name), printable(value)) for name, value in properties)
    return element


def _text(element: junitparser.Element) -> str:
    return str(element.tostring().decode())
