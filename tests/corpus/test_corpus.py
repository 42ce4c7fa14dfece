"""The collector on real files of other projects, which are not ours to keep here.

KERNELGATE_CORPUS names a folder with junit/ and bench/, each with an expected.json. .ci/run sets it where there is one.
"""

import json
import os
from pathlib import Path

import pytest
from junitparser import JUnitXml

from kernelgate.collect import collect
from kernelgate.evidence.cases import Property
from tests.results import write

CORPUS = Path(os.environ.get("KERNELGATE_CORPUS", "no corpus"))


def labelled(kind):
    labels = CORPUS / kind / "expected.json"
    files = json.loads(labels.read_text())["files"] if labels.exists() else {}
    return pytest.mark.parametrize(
        ("file", "expected"), [(CORPUS / kind / n, e) for n, e in files.items()], ids=list(files)
    )


@labelled("junit")
def test_junit(file, expected, tmp_path):
    collection = collect([file])
    if not expected["readable"]:
        assert [problem.code for problem in collection.problems] == ["unreadable"]
        return
    assert collection.totals.model_dump().items() <= expected.items()
    assert sum(bool(case.values(Property.FLAKY)) for case in collection.loose.cases) == expected["flaky"]
    assert (collection.exit_code == 0) == (expected["passed"] > 0 and not expected["failed"] + expected["errors"])
    merged = JUnitXml.fromfile(str(write(collection, tmp_path) / "junit.xml"))
    merged.update_statistics()
    totals = (merged.tests, merged.failures, merged.errors, merged.skipped)
    gates = int(not expected["total"])  # an error case of ours makes the merged file red where no case does
    assert totals == (expected["total"] + gates, expected["failed"], expected["errors"] + gates, expected["skipped"])


@labelled("bench")
def test_benchmarks(file, expected):
    found = collect([file]).benchmarks
    assert len(found) == expected["benchmarks"]
    assert [each.name for each in found if each.seconds is None] == expected.get("errored", [])
    if found:
        assert found[0].name == f"{expected['first_name']} {expected.get('first_state', '')}".strip()
        assert found[0].seconds == pytest.approx(expected.get("first_median_seconds", expected["first_seconds"]))
        assert len({each.name for each in found}) == len(found)
