"""Files, folders and zips, in any arrangement."""

import io
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from junitparser import JUnitXml

from kernelgate.collect import collect
from kernelgate.collect import gather as sources
from kernelgate.evidence.cases import Case, CaseGroup, Result
from kernelgate.formats.junit import render
from tests.projects import Folder
from tests.results import evidence, junit, plan, write

PASSING = junit('<testcase name="a"/>')


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def codes(*paths):
    return [problem.code for problem in collect(paths).problems]


words = st.text(st.characters(exclude_categories=["Cc", "Cn", "Cs"]) | st.sampled_from('<&"\n'), max_size=6)
cases = st.builds(Case, name=words, classname=st.sampled_from(["", "k"]), result=st.sampled_from(Result))
groups = st.lists(
    st.builds(CaseGroup, name=st.sampled_from(["", "s"]), cases=st.lists(cases, min_size=1, max_size=4)),
    min_size=1,
    max_size=3,
)


@settings(max_examples=20)  # each writes two whole reports
@given(st.lists(groups, min_size=1, max_size=5), st.data())
def test_no_order_or_grouping_changes_a_byte_or_loses_a_case(files, data):
    texts = ["".join(render("made", each)) for each in files] + [
        "name,value,unit\na,1,s",
        "name,value,unit\nb,2,s",
    ]
    with tempfile.TemporaryDirectory() as scratch:
        flat, mixed = Folder(Path(scratch, "flat")), Folder(Path(scratch, "mixed"))
        for index, text in enumerate(texts):
            flat.write(f"{index}.xml", "")
            (flat.root / f"{index}.xml").write_text(text)
            mixed.write(f"{index}/inner/.keep", "")
            (mixed.root / f"{index}/inner/.keep").unlink()
            name, content = data.draw(
                st.sampled_from(
                    [
                        ("inner/junit.xml", text.encode()),
                        ("a.zip", zipped({"junit.xml": text})),
                        ("b.zip", zipped({"x/inner.zip": zipped({"deep/er/result": text})})),
                    ]
                )
            )
            (mixed.root / str(index) / name).write_bytes(content)
        for index, options in enumerate([{"status": "failed"}, {"attempt": 2}, {"level": "simulated"}]):
            evidence(flat.root / f"e{index}", **options)
            evidence(mixed.root / f"e{-index}/nested", **options)
        one = write(collect([flat.root]), Path(scratch, "one"))
        other = write(collect(data.draw(st.permutations(sorted(mixed.root.iterdir())))), Path(scratch, "other"))

        for name in ("junit.xml", "summary.json", "report.md", "report.html"):
            assert (one / name).read_bytes() == (other / name).read_bytes()
        merged = JUnitXml.fromfile(str(one / "junit.xml"))
        kinds = {"Failure": "failed", "Error": "error", "Skipped": "skipped"}
        found = Counter(
            (c.name, kinds[type(c.result[0]).__name__] if c.result else "passed") for s in merged for c in s
        )
        given_cases = Counter((case.name, case.result) for each in files for group in each for case in group.cases)
        assert found == given_cases + Counter({("case", "passed"): 2})
        assert merged.tests == found.total()


def test_equal_files_both_count_but_one_file_counts_once(tmp_path):
    folder = Folder(tmp_path)
    folder.write("a/junit.xml", PASSING)
    folder.write("b/junit.xml", PASSING)
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert collect([tmp_path, tmp_path / "a", tmp_path / "b/junit.xml"]).totals.total == 2


def test_its_own_output_is_never_read_back(tmp_path):
    folder = Folder(tmp_path)
    folder.write("a.xml", PASSING)
    folder.write("b.csv", "name,value,unit\na,1,s")
    first = folder.kernelgate("collect", ".", "--out", "report", "--json")
    plan(tmp_path / "plan.json", "build")
    (tmp_path / "old.zip").write_bytes(
        zipped({f"{file.name}.old": file.read_bytes() for file in (tmp_path / "report").iterdir()})
    )
    report = folder.read("report/report.md")
    assert folder.kernelgate("collect", ".", "--out", "report", "--json").summary == first.summary
    assert (first.code, folder.read("report/report.md")) == (0, report)


def test_it_overwrites_no_input(tmp_path):
    folder = Folder(tmp_path)
    folder.write("junit.xml", PASSING)
    assert folder.kernelgate("collect", ".", "--out", ".").code == 2
    assert folder.read("junit.xml") == PASSING


def test_bad_files_hide_no_others_and_the_reports_are_still_written(tmp_path):
    folder = Folder(tmp_path)
    for name, text in {"good.xml": PASSING, "cut.xml": PASSING[:-9], "empty.json": "", "bad.zip": "PK\x03\x04"}.items():
        folder.write(f"in/{name}", text)
    run = folder.kernelgate("collect", "in", "absent", "--out", "out", "--json")
    assert (run.code, run.codes, run.summary["tests"]["passed"]) == (1, ["missing-input", *["unreadable"] * 3], 1)
    assert {file.name for file in (tmp_path / "out").iterdir()} == {
        "junit.xml",
        "summary.json",
        "report.md",
        "report.html",
    }


def test_other_files_are_listed_in_a_folder_and_red_when_named(tmp_path):
    folder = Folder(tmp_path)
    for name, text in {
        "a.xml": PASSING,
        "notes.txt": "hello",
        "coverage.xml": "<coverage/>",
        "meta.json": "{}",
    }.items():
        folder.write(name, text)
    assert (codes(tmp_path), len(collect([tmp_path]).loose.not_measured)) == ([], 3)
    assert codes(tmp_path, tmp_path / "notes.txt") == ["unreadable"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (junit(), ["nothing-ran"]),
        (junit("<testcase><skipped/></testcase>"), ["nothing-ran"]),
        (junit("<testcase/>", "<testcase><failure/></testcase>"), ["case-failed"]),
        ("name,value,unit\na,1,s", []),
        ("name,value,unit\na,1,s\nb,0,s", ["benchmark-errored"]),
    ],
)
def test_the_verdict_without_a_plan(tmp_path, text, expected):
    (tmp_path / "result").write_text(text)
    assert codes(tmp_path) == expected


def test_limits_are_refused_before_anything_is_read(tmp_path, monkeypatch):
    with (tmp_path / "large.xml").open("wb") as file:
        file.write(PASSING.encode())
        file.truncate(sources.MAX_FILE_BYTES + 1)
    assert codes(tmp_path / "large.xml") == ["too-large"]

    nested = PASSING
    for _ in range(sources.MAX_ZIP_DEPTH + 1):
        nested = zipped({"inner.zip": nested})
    (tmp_path / "deep.zip").write_bytes(nested)
    assert codes(tmp_path / "deep.zip") == ["too-deep"]

    monkeypatch.setattr(sources, "MAX_UNZIPPED_BYTES", 10_000)
    (tmp_path / "wide.zip").write_bytes(zipped({f"{n}.zip": zipped({"a.xml": PASSING + " " * 6000}) for n in range(2)}))
    assert codes(tmp_path / "wide.zip") == ["too-large"]


def test_a_zips_names_write_nothing(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.zip").write_bytes(zipped({"../escaped.xml": PASSING, f"{tmp_path}/absolute.xml": PASSING}))
    assert Folder(tmp_path).kernelgate("collect", "in", "--out", "out", "--json").summary["tests"]["passed"] == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


def test_a_log_that_only_looks_like_json_is_no_result_but_a_cut_off_result_is_red(tmp_path):
    folder = Folder(tmp_path)
    folder.write("a.xml", PASSING)
    folder.write("build.log", 'options:\n{"debug": True}\n')
    assert codes(tmp_path) == []
    folder.write("bench.log", '{"n_prompt": 512, "avg_ns": 12')
    assert codes(tmp_path) == ["unreadable"]


@given(st.data())
def test_a_damaged_zip_of_evidence_is_a_problem_or_harmless_and_never_a_crash(data):
    with tempfile.TemporaryDirectory() as scratch:
        folder = evidence(Path(scratch, "made"))
        content = bytearray(zipped({file.name: file.read_bytes() for file in sorted(folder.iterdir())}))
        content[data.draw(st.integers(0, 1000)) % len(content)] ^= data.draw(st.integers(1, 255))
        Path(scratch, "a.zip").write_bytes(content)
        collection = collect([Path(scratch, "a.zip")], plan_file=plan(Path(scratch, "plan.json"), "correctness"))
        assert collection.problems or collection.totals.passed == 1


def test_a_red_manifest_that_names_no_problem_is_still_red(tmp_path):
    folder = Folder(evidence(tmp_path))
    folder.edit("manifest.json", '"status": "passed"', '"status": "failed"')
    assert codes(tmp_path) == ["unreadable"]
