"""Tells from a test program's own output that it ran no test. Most such programs still exit 0."""

import re
from collections.abc import Iterator

from kernelgate.formats import backend_ops
from kernelgate.formats.text import printable

_CTEST_ESCAPE = "[NON-XML-CHAR-0x1B]"
_CTEST_CUT = "test output was removed since it exceeds the threshold"
# The summary lines of test frameworks. `ran` counts the tests that ran, and a line without it means none.
_SUMMARIES = [
    re.compile(rf"(?m)^[ \t]*(?:{line})[ \t]*$")
    for line in (
        # googletest
        r"\[=+\] Running 0 tests from .*",
        r"\[=+\] 0 tests from .*",
        r"\[  PASSED  \] (?P<ran>\d+) tests?\.",
        # Catch2
        r"No tests ran\.?",
        r"All tests passed \(\d+ assertions? in (?P<ran>\d+) test cases?\)",
        r"test cases: +\d+ \| +(?P<ran>\d+) passed.*",
        r"test cases: +\d+ \| +\d+ skipped",
        # doctest, for C++ and for Python
        r"\[doctest\] test cases: +(?P<ran>\d+) \|.*",
        r"(?P<ran>\d+) tests? in \d+ items?\.",
        # pytest
        r"(?:=+ )?(?:no tests ran|(?:\d+ (?:skipped|deselected|warnings?),? ?)+) in [\d.]+ ?s.*",
        r"(?:=+ )?(?:\d+ \w+, )*(?P<ran>\d+) (?:passed|xfailed|xpassed)(?:, .*)? in [\d.]+ ?s.*",
        # unittest
        r"Ran (?P<ran>\d+) tests? in [\d.]+s(?:\s+OK \(skipped=(?P<skipped>\d+)\))?",
        # cargo, and CTest within CTest
        r"test result: ok\. (?P<ran>\d+) passed;.*",
        r"No tests were found!!!",
        r"100% tests passed, 0 tests failed out of (?P<ran>\d+)",
    )
]


def why_empty(output: str) -> str | None:
    """None where a test ran, or where the output does not tell. One program may hold several runs."""
    text = printable(output.replace(_CTEST_ESCAPE, "\x1b"))
    runs = list(_runs(text))
    return runs[0][1] if runs and not any(has_tested for has_tested, _ in runs) else None


def _runs(text: str) -> Iterator[tuple[bool, str]]:
    """Whether each run tested something, and what it said."""
    if (has_tested := backend_ops.has_tested(text, is_cut=_CTEST_CUT in text)) is not None:
        yield has_tested, backend_ops.ALL_SKIPPED
    for summary in _SUMMARIES:
        for found in summary.finditer(text):
            counts = found.groupdict("0")
            yield int(counts.get("ran", 0)) > int(counts.get("skipped", 0)), f'it said "{" ".join(found[0].split())}"'
