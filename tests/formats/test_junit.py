import pytest

from kernelgate.errors import GateError
from kernelgate.formats import read_results
from kernelgate.formats.junit import render
from tests.results import junit, read


@pytest.mark.parametrize(
    ("case", "result"),
    [
        ('<testcase status="run"/>', "passed"),
        ('<testcase status="notrun"/>', "skipped"),
        ('<testcase status="disabled"/>', "skipped"),
        ('<testcase status="fail"/>', "failed"),
        ("<testcase><failure/></testcase>", "failed"),
        ("<testcase><skipped/><failure/></testcase>", "failed"),
        ("<testcase><failure/><error/></testcase>", "error"),
        ("<testcase><flakyFailure/></testcase>", "passed"),
        ("<testcase><failure/><rerunFailure/></testcase>", "failed"),
        ('<testcase status="notrun"><skipped message="SKIP_RETURN_CODE=77"/></testcase>', "skipped"),
        ('<testcase status="notrun"><skipped message="Unable to find executable"/></testcase>', "error"),
    ],
)
def test_a_cases_result(case, result):
    assert [each.result for each in read(junit(case)).cases] == [result]


def test_cases_count_once_at_any_depth_and_equal_names_stay_apart():
    text = """<testsuite name="outer" tests="99" xmlns="urn:any"><testcase name="a"/>
        <testsuite name="inner"><testcase name="a"/><testcase name="a"/></testsuite><testcase name="b"/></testsuite>"""
    assert [(group.name, len(group.cases)) for group in read(text).groups] == [("outer / inner", 2), ("outer", 2)]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('<testsuite tests="3" failures="1"/>', "no-cases"),
        (junit("<testcase/>", '<error message="set-up"/>'), "suite-failed"),
    ],
)
def test_what_is_red_without_a_red_case(text, code):
    assert [problem.code for problem in read(text).problems] == [code]


def test_a_failures_text_may_be_in_its_output():
    [case] = read(junit('<testcase name="t"><failure message=""/><system-out>3 != 4</system-out></testcase>')).cases
    assert case.as_problem().message == "t: 3 != 4"


@pytest.mark.parametrize(("text", "seconds"), [("1,234.5", 1234.5), ("0,5", 0.5), ("-3", 0), ("nan", 0), ("soon", 0)])
def test_a_bad_duration_loses_no_case(text, seconds):
    assert read(junit(f'<testcase time="{text}"/>')).cases[0].seconds == seconds


CLEAN = '<?xml version="1.0" encoding="UTF-8"?>\n' + junit(
    '<properties><property name="card" value="V100"/></properties>\n',
    '<testcase name="größe&#10;&lt;1&gt;"><properties><property name="p" value="&quot;"/></properties>\n',
    '<failure message="red">line 1\nline 2</failure><system-out>out</system-out></testcase>\n',
    "<system-err>the suite's own</system-err>",
)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("line 1", "\x1b[1;31mline\x1b[0m\x00 \x071").encode(),
        CLEAN.replace("line 1", "&#27;[31mline&#x1b;[0m &#x7;1").encode(),
        ("\n\n" + CLEAN.replace("?>", "?><!-- c --><!DOCTYPE testsuites>")).encode(),
    ],
)
def test_files_as_people_save_them(data):
    assert read_results("file", data) == read(CLEAN)


def test_writing_keeps_properties_and_output():
    results = read(CLEAN)
    assert (results.groups[0].properties, results.groups[0].output) == ((("card", "V100"),), "the suite's own")
    assert read("".join(render("all", results.groups))) == results


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (CLEAN[:-30], "broken or cut off.*line 6"),
        ("<suites><case/></suites>", "not JUnit: its root is <suites>"),
        ('<!DOCTYPE t [<!ENTITY a "aaaa">]><testsuite name="&a;"/>', "entities, which are never expanded"),
        ('<!DOCTYPE t SYSTEM "t.dtd" [<!ENTITY a SYSTEM "secret.txt">]><testsuite>&a;</testsuite>', "never expanded"),
        ("<testsuite>" * 65 + "</testsuite>" * 65, "nested more than 64 deep"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_says_why(text, said):
    with pytest.raises(GateError, match=f"file cannot be read: .*{said}"):
        read(text)
