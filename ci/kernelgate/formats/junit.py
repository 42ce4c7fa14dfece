"""JUnit XML. Cases count, not the totals in headers."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from lxml import etree

from kernelgate.errors import GateError
from kernelgate.evidence.cases import Case, Result, count
from kernelgate.evidence.files import replacing

_TAGS = {Result.ERROR: "error", Result.FAILED: "failure", Result.SKIPPED: "skipped"}  # the first one found decides
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read(path: Path) -> list[Case]:
    try:
        root = etree.fromstring(path.read_bytes(), etree.XMLParser(resolve_entities=False, no_network=True))
    except (OSError, etree.XMLSyntaxError) as error:
        raise GateError("unreadable", f"{path.name} is not readable XML: {error}.") from None
    if root.tag not in ("testsuites", "testsuite"):
        raise GateError("unreadable", f"{path.name} is not JUnit XML: its root is <{root.tag!s}>.")
    return [_case(element) for element in root.iter("testcase")]


def _case(element: etree._Element) -> Case:
    result = Result.SKIPPED if element.get("status") in ("notrun", "disabled") else Result.PASSED
    message = details = ""
    for candidate, tag in _TAGS.items():
        if (verdict := element.find(tag)) is not None:
            result, message, details = candidate, verdict.get("message", ""), verdict.text or ""
            break
    return Case(
        name=element.get("name", ""),
        classname=element.get("classname", ""),
        result=result,
        seconds=_seconds(element.get("time", "")),
        message=message,
        details=details,
        output=element.findtext("system-out", "") + element.findtext("system-err", ""),
        properties=tuple((each.get("name", ""), each.get("value", "")) for each in element.iter("property")),
    )


def _seconds(text: str) -> float:
    try:
        return seconds if math.isfinite(seconds := float(text)) else 0.0
    except ValueError:
        return 0.0


def write(path: Path, suites: Iterable[tuple[str, Sequence[Case]]]) -> None:
    root = etree.Element("testsuites")
    for name, cases in suites:
        totals = count(cases)
        figures = {"tests": totals.total, "failures": totals.failed, "errors": totals.errors, "skipped": totals.skipped}
        suite = etree.SubElement(root, "testsuite", {"name": _legal(name), **{k: str(v) for k, v in figures.items()}})
        suite.extend(map(_element, cases))
    with replacing(path) as file:
        file.write(etree.tostring(root, encoding="utf-8", xml_declaration=True, pretty_print=True))


def _element(case: Case) -> etree._Element:
    element = etree.Element(
        "testcase", classname=_legal(case.classname), name=_legal(case.name), time=f"{case.seconds:.3f}"
    )
    if case.properties:
        properties = etree.SubElement(element, "properties")
        for name, value in case.properties:
            etree.SubElement(properties, "property", name=_legal(name), value=_legal(value))
    if case.result in _TAGS:
        etree.SubElement(element, _TAGS[case.result], message=_legal(case.message)).text = _legal(case.details)
    if case.output:
        etree.SubElement(element, "system-out").text = _legal(case.output)
    return element


def _legal(text: str) -> str:
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text)
