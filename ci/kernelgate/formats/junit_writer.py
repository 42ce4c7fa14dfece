"""Writing JUnit XML, one case at a time."""

import re
from collections.abc import Iterator, Sequence

from kernelgate.evidence.cases import Case, Result, count
from kernelgate.evidence.results import CaseGroup
from kernelgate.formats.text import printable

_TAGS = {Result.ERROR: "error", Result.FAILED: "failure", Result.SKIPPED: "skipped"}
_NOT_PLAIN = re.compile(r"[^ !#-%'-;=?-~]")
_IN_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_IN_ATTRIBUTE = _IN_TEXT | str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})


def render(name: str, groups: Sequence[CaseGroup]) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="utf-8"?>\n'
    yield f'<testsuites name="{_attribute(name)}" {_totals([case for group in groups for case in group.cases])}>\n'
    for group in groups:
        yield f'<testsuite name="{_attribute(group.name)}" {_totals(group.cases)}>{_properties(group.properties)}\n'
        yield from map(_case, group.cases)
        yield f"{_output(group.output)}</testsuite>\n"
    yield "</testsuites>\n"


def _totals(cases: Sequence[Case]) -> str:
    totals, seconds = count(cases), sum(case.seconds for case in cases)
    counts = f'tests="{totals.total}" failures="{totals.failed}" errors="{totals.errors}" skipped="{totals.skipped}"'
    return f'{counts} time="{seconds:.3f}"'


def _case(case: Case) -> str:
    start = (
        f'  <testcase classname="{_attribute(case.classname)}" name="{_attribute(case.name)}" time="{case.seconds:.6f}"'
    )
    tag = _TAGS.get(case.result)
    verdict = f'<{tag} message="{_attribute(case.message)}">{_text(case.details)}</{tag}>' if tag else ""
    body = _properties(case.properties) + verdict + _output(case.output)
    return f"{start}>{body}</testcase>\n" if body else f"{start}/>\n"


def _properties(properties: Sequence[tuple[str, str]]) -> str:
    if not properties:
        return ""
    listed = "".join(f'<property name="{_attribute(name)}" value="{_attribute(value)}"/>' for name, value in properties)
    return f"<properties>{listed}</properties>"


def _output(text: str) -> str:
    return f"<system-out>{_text(text)}</system-out>" if text else ""


def _attribute(text: str) -> str:
    return printable(text).translate(_IN_ATTRIBUTE) if _NOT_PLAIN.search(text) else text


def _text(text: str) -> str:
    return printable(text).translate(_IN_TEXT)
