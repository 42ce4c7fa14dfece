"""JUnit XML: reads any dialect, and writes with junitparser.

The reader counts cases and not the totals in headers. It keeps equal names apart, except for the tries of one pytest
test. Both directions stream, so that memory stays flat.
"""

import io
import math
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import junitparser
from lxml import etree

from kernelgate.evidence.cases import Case, CaseGroup, Property, Result, Results, count
from kernelgate.evidence.cell import Problem
from kernelgate.formats.document import Document, Malformed
from kernelgate.formats.empty_runs import why_empty
from kernelgate.formats.text import printable

MAX_NESTING = 64
_ROOT = re.compile(r"<(?![?!])(?:[\w.-]+:)?([\w.-]+)")
_PART_OF_PROLOG = re.compile(r"\s+|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*>", re.DOTALL)
_NO_RESULTS = {"coverage", "html", "report", "svg"}  # XML that often lies beside results
_ESCAPED_CONTROL = re.compile(
    r"&#(?:x0*1[bB]|0*27);\[[0-9;]*[A-Za-z]|&#(?:x0*(?:[0-8bcefBCEF]|1[0-9a-fA-F])|0*(?:[0-8]|1[124-9]|2\d|3[01]));"
)
_VERDICTS = {"error": Result.ERROR, "failure": Result.FAILED, "skipped": Result.SKIPPED}  # worst first
_STATUSES = dict.fromkeys(("notrun", "disabled", "skipped"), Result.SKIPPED)
_STATUSES |= dict.fromkeys(("fail", "failed"), Result.FAILED)
# CTest reports these as skips, though nobody chose to skip them.
_COULD_NOT_START = ("Unable to find executable", "Required Files Missing")
# Failed tries inside a case. surefire, Gradle and nextest write "flaky" where a later try passed, and "rerun" where
# none did. PyTorch writes <rerun> for both.
_FLAKY_TRIES, _FAILED_TRIES = ("flakyFailure", "flakyError", "rerun"), ("rerunFailure", "rerunError")
_FAILURES = ("error", "failure", *_FLAKY_TRIES, *_FAILED_TRIES)
_PASSED = Result.PASSED  # looked up once, because most cases are bare passes
_FLAKY = ((Property.FLAKY.value, "true"),)
_PYTEST_HEADER = ["name", "errors", "failures", "skipped", "tests"]  # in pytest's order
_OUTPUTS = ("system-out", "system-err")

Element = etree._Element


def read(document: Document) -> Results | None:
    text, start = document.text.lstrip(), 0
    while part := _PART_OF_PROLOG.match(text, start):  # a possessive `*+` matches wrongly before Python 3.11.5
        start = part.end()
    if text.startswith("<!DOCTYPE", start):
        raise Malformed("it declares XML entities, which are never expanded")
    root = _ROOT.match(text, start)
    if not root or root[1] in _NO_RESULTS:
        return None
    if root[1] not in ("testsuites", "testsuite"):
        raise Malformed(f"it is XML, but not JUnit: its root is <{root[1]}>")
    for data in _as_declared(document.data):
        with suppress(etree.XMLSyntaxError):
            return _parse(data)
    try:
        # The file is not well-formed as it stands, so parse its cleaned text. Blank lines stand in for the prolog,
        # which may name an encoding that the text no longer has.
        lines_above = document.text.count("\n", 0, len(document.text) - len(text) + start)
        return _parse(("\n" * lines_above + _ESCAPED_CONTROL.sub("", text[start:])).encode())
    except etree.XMLSyntaxError as error:
        raise Malformed(f"its XML is broken or cut off: {error.msg}") from None


def _as_declared(data: bytes | None) -> Iterator[bytes]:
    """The bytes, whose encoding the parser reads itself. Then the same without the colours that XML forbids."""
    if data is not None:
        yield data
        if (data := data.lstrip()).startswith(b"<?xml"):
            yield _ESCAPED_CONTROL.sub("", printable(data.decode("latin-1"))).encode("latin-1")  # a character a byte


@dataclass
class _Suite:
    """A <testsuite> or <testsuites> whose end is still to come."""

    name: str
    cases: list[Case] = field(default_factory=list)
    failures: int = 0  # those that it shows, at any depth, with failed tries


def _parse(data: bytes) -> Results:
    results, claimed = Results(), False
    open_suites: list[_Suite] = []
    events = etree.iterparse(
        io.BytesIO(data),
        events=("start", "end"),
        tag=("{*}testcase", "{*}testsuite", "{*}testsuites"),
        resolve_entities=False,
        remove_comments=True,
        remove_pis=True,
        huge_tree=True,  # a case's output may pass 10 MB; the file's size and depth have limits of ours
    )
    for event, element in events:
        if str(element.tag).endswith("testcase"):
            if event == "end":
                _add_case(element, open_suites[-1])
                _discard(element)
        elif event == "start":
            if len(open_suites) == MAX_NESTING:
                raise Malformed(f"its suites are nested more than {MAX_NESTING} deep")
            own = element.get("name", "") if str(element.tag).endswith("testsuite") else ""
            open_suites.append(_Suite(" / ".join(filter(None, [*(outer.name for outer in open_suites[-1:]), own]))))
        else:
            claimed |= any(element.get(key, "0").strip("0 ") for key in ("tests", "failures", "errors"))
            _close_suite(element, suite := open_suites.pop(), results)
            if open_suites:
                open_suites[-1].failures += suite.failures
    if claimed and not any(group.cases for group in results.groups):
        results.problems = [problem for problem in results.problems if problem.code != "hidden-failures"]
        results.problems.append(Problem(code="no-cases", message="its header counts tests, but it holds no case."))
    return results


def _discard(case: Element) -> None:
    """Memory then stays flat however many cases a suite has. The parser may still need the latest element."""
    case.clear()
    before, parent = case.getprevious(), case.getparent()
    if before is not None and parent is not None and before.tag == case.tag:
        parent.remove(before)


def _close_suite(element: Element, suite: _Suite, results: Results) -> None:
    parts = _parts(element)
    output, properties = _output(parts), _properties(parts)
    if suite.cases or output or properties:
        results.groups.append(CaseGroup(suite.name, _tests(element, suite.cases), properties, output))
    for failure in (*parts.get("error", ()), *parts.get("failure", ())):
        said = f"the suite {suite.name} failed as a whole: {failure.get('message') or _text(failure)}"
        results.problems.append(Problem(code="suite-failed", message=said))
        suite.failures += 1
    admitted = (_total(element, "failures") or 0) + (_total(element, "errors") or 0)
    if admitted > suite.failures:
        header = f"the header of the suite {suite.name}" if suite.name else "its header"
        said = f"{header} counts {admitted:,} as failures or errors, but its cases show {suite.failures:,}."
        results.problems.append(Problem(code="hidden-failures", message=said))
        suite.failures = admitted  # so that the suites around it do not say the same
    element.clear()


def _total(suite: Element, key: str) -> int | None:
    try:
        return int(float(suite.get(key, "")))
    except (ValueError, OverflowError):
        return None


def _tests(suite: Element, cases: list[Case]) -> list[Case]:
    """pytest writes a bare <testcase> for a failed try and for an interrupted test. Its header counts neither."""
    counted, parent = _total(suite, "tests"), suite.getparent()
    is_pytest = (
        suite.get("name") == "pytest"
        or suite.keys()[: len(_PYTEST_HEADER)] == _PYTEST_HEADER
        or (parent is not None and parent.get("name") == "pytest tests")
    )
    has_surplus = counted is not None and counted < len(cases)
    # The header also counts subtests, which have no element. So a larger count does not rule out failed tries.
    has_subtests = counted is not None and counted > len(cases) and "hostname" in suite.attrib
    if is_pytest and (has_surplus or has_subtests):
        cases = _without_failed_tries(cases)
    if is_pytest or has_surplus:
        cases = [case if case.name or case.classname else _interrupted(case) for case in cases]
    return cases


def _without_failed_tries(cases: list[Case]) -> list[Case]:
    """Keeps the last try of each test. Under xdist, other tests may stand between the tries."""
    kept: list[Case] = []
    next_of_name: dict[tuple[str, str], int] = {}
    for case in reversed(cases):
        at = next_of_name.get((case.classname, case.name)) if case.name else None
        if at is not None and (case.result is Result.PASSED or case.result is kept[at].result is Result.FAILED):
            if kept[at].result is Result.PASSED:
                kept[at] = kept[at].with_properties(_FLAKY)
        else:
            next_of_name[case.classname, case.name] = len(kept)
            kept.append(case)
    return kept[::-1]


def _interrupted(case: Case) -> Case:
    if case.result is not Result.PASSED:
        return case
    return _as_error(case, "interrupted", "the run was interrupted in this test, and the tests after it did not run.")


def _as_error(case: Case, cause: str, message: str) -> Case:
    return case._replace(result=Result.ERROR, message=message).with_properties([(Property.CAUSE.value, cause)])


def _add_case(element: Element, suite: _Suite) -> None:
    get = element.get
    name, classname, seconds = get("name", ""), sys.intern(get("classname", "")), _seconds(get("time"))
    result = _STATUSES.get(status := get("status", ""), _PASSED)
    if result is _PASSED and not len(element):
        suite.cases.append(Case(name, classname, result, seconds))
        return

    parts, message, details = _parts(element), "", ""
    properties = _properties(parts)
    if tag := next((tag for tag in _VERDICTS if tag in parts), None):
        result, message = _VERDICTS[tag], parts[tag][0].get("message", "")
        details = "\n".join(filter(None, (_text(part) for verdict in _VERDICTS for part in parts.get(verdict, ()))))
    elif tag := next((tag for tag in _FAILED_TRIES if tag in parts), None):
        result, message, details = Result.FAILED, parts[tag][-1].get("message", ""), _text(parts[tag][-1])
    elif result is Result.PASSED and not parts.keys().isdisjoint(_FLAKY_TRIES):
        properties += _FLAKY
    case = Case(name, classname, result, seconds, message, details, _output(parts), properties)
    suite.failures += max(case.is_red, sum(len(found) for tag, found in parts.items() if tag in _FAILURES))
    if result is Result.SKIPPED and message.startswith(_COULD_NOT_START):
        case = _as_error(case, "missing-executable", message)
        suite.failures += 1
    elif result is Result.PASSED and status == "run" and case.output and (why := why_empty(case.output)):
        # To CTest a whole program is one case, and its exit status is the verdict.
        case = _as_error(case, "no-cases", f"it tested nothing: {why}.")
    suite.cases.append(case)


def _parts(element: Element) -> dict[str, list[Element]]:
    parts: dict[str, list[Element]] = {}
    for child in element:
        parts.setdefault(str(child.tag).rpartition("}")[2], []).append(child)
    return parts


def _text(element: Element) -> str:
    text = "".join(element.itertext()) if len(element) else element.text or ""
    return text if text.strip() else ""


def _output(parts: dict[str, list[Element]]) -> str:
    return "\n".join(filter(None, (_text(part) for tag in _OUTPUTS for part in parts.get(tag, ()))))


def _properties(parts: dict[str, list[Element]]) -> tuple[tuple[str, str], ...]:
    listed = (item for group in parts.get("properties", ()) for item in group)
    return tuple((sys.intern(item.get("name", "")), item.get("value", item.text or "")) for item in listed)


def _seconds(text: str | None) -> float:
    if not text:
        return 0.0
    try:
        seconds = float(text)
    except ValueError:  # surefire has written both 1,234.5 and 0,5
        plain = text.replace(",", "" if "." in text else ".")
        return _seconds(plain) if plain != text else 0.0
    return seconds if 0 <= seconds < math.inf else 0.0


_ELEMENTS = {Result.ERROR: junitparser.Error, Result.FAILED: junitparser.Failure, Result.SKIPPED: junitparser.Skipped}
_NEEDS_ESCAPES = re.compile(r"[^ !#-%'-;=?-~]")


def render(name: str, groups: Sequence[CaseGroup]) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="utf-8"?>\n'
    yield _start_tag(junitparser.JUnitXml(printable(name)), [case for group in groups for case in group.cases])
    for group in groups:
        yield _start_tag(junitparser.TestSuite(printable(group.name)), group.cases)
        if group.properties:
            yield _xml(_properties_element(group.properties))
        yield from map(_case_line, group.cases)
        if group.output:
            yield _xml(junitparser.SystemOut(printable(group.output)))
        yield "\n</testsuite>"
    yield "\n</testsuites>\n"


def _start_tag(suite: junitparser.JUnitXml | junitparser.TestSuite, cases: Sequence[Case]) -> str:
    totals = count(cases)
    suite.tests, suite.skipped = totals.total, totals.skipped
    suite.failures, suite.errors = totals.failed, totals.errors
    suite.time = round(sum((case.seconds for case in cases), 0.0), 3)
    return _xml(suite).removesuffix("/>") + ">"


def _case_line(case: Case) -> str:
    """A bare pass is most of a large file, and an element for each would double the collector's time."""
    is_bare = case.result is Result.PASSED and not (case.properties or case.output)
    if is_bare and not _NEEDS_ESCAPES.search(case.name + case.classname):
        return f'\n  <testcase name="{case.name}" classname="{case.classname}" time="{case.seconds:.6f}"/>'
    element = junitparser.TestCase(printable(case.name), printable(case.classname), round(case.seconds, 6))
    if case.properties:
        element.append(_properties_element(case.properties))
    if verdict := _ELEMENTS.get(case.result):
        element.append(result := verdict(printable(case.message)))
        result.text = printable(case.details)
    if case.output:
        element.append(junitparser.SystemOut(printable(case.output)))
    return f"\n  {_xml(element)}"


def _properties_element(properties: Sequence[tuple[str, str]]) -> junitparser.Properties:
    element = junitparser.Properties()
    element.extend(junitparser.Property(printable(name), printable(value)) for name, value in properties)
    return element


def _xml(element: junitparser.Element) -> str:
    return str(element.tostring().decode())
