"""Files that are too large, and logs that lie beside results."""

import pytest

from kernelgate.collect import collect
from tests.results import junit

LINES = "a line of a log\n" * 300


def codes(*paths, **options):
    return [problem.code for problem in collect(paths, **options).problems]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.xml").write_text(junit('<testcase name="a"/>'))
    return tmp_path


def huge(path, head):
    with path.open("w") as file:
        file.write(head)
        file.truncate(3 << 30)  # sparse
    return path


def test_a_huge_plan_is_refused(folder, tmp_path_factory):
    assert codes(folder, plan_file=huge(tmp_path_factory.mktemp("plan") / "plan.json", "{")) == ["too-large"]


@pytest.mark.parametrize(
    ("name", "head", "expected"),
    [("run.log", "", []), ("ops.log", "Backend 1/1: CUDA0\n", ["too-large"]), ("b.xml", "<testsuite>", ["too-large"])],
)
def test_a_huge_file_is_red_only_if_it_may_be_a_result(folder, name, head, expected):
    huge(folder / name, head + LINES)
    assert codes(folder) == expected


@pytest.mark.parametrize(
    "text",
    ["", '{"debug": True}\n5/5 [00:01, 3.10it/s]\n', "<stdin>: running the unit tests\n", "12/12 tests passed\n"],
)
def test_a_stray_log_is_no_error(folder, text):
    (folder / "run.log").write_text(text)
    assert codes(folder) == []


def test_a_broken_table_in_a_log_is_still_red(folder):
    (folder / "run.log").write_text("name,value,unit\ngemm,fast,ms\n")
    assert codes(folder) == ["unreadable"]
