import pytest

from kernelgate.errors import GateError
from kernelgate.evidence.cases import Property
from kernelgate.formats.junit import render
from kernelgate.formats.results import read_results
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
    assert [found.result for found in read(junit(case)).cases] == [result]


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


@pytest.mark.parametrize(("encoding", "name"), [("Shift_JIS", "行列積"), ("KOI8-R", "ядро"), ("ISO-8859-2", "jądro")])
@pytest.mark.parametrize("output", ["plain", "\x1b[1;32mgreen\x1b[0m"])
def test_a_declared_encoding_is_used(encoding, name, output):
    body = junit(f'<testcase name="{name}"><system-out>{output}</system-out></testcase>')
    [case] = read(f'<?xml version="1.0" encoding="{encoding}"?>{body}', encoding).cases
    assert case.name == name


@pytest.mark.parametrize(("declared", "saved"), [("UTF-8", "cp1252"), ("UTF-16", "utf-8"), ("UTF-8", "utf-32")])
def test_a_wrong_declaration_loses_nothing(declared, saved):
    assert read(CLEAN.replace("UTF-8", declared), saved) == read(CLEAN)


@pytest.mark.parametrize(
    ("header", "inside", "codes"),
    [
        ('failures="1"', "", ["hidden-failures"]),
        ('errors="1"', "<skipped/>", ["hidden-failures"]),
        ('failures="2"', "<failure/>", ["hidden-failures"]),
        ('failures="2"', "<failure/><failure/>", []),
        ('failures="1"', "<flakyFailure/>", []),
        ('failures="0" errors=""', "", []),
    ],
)
def test_a_header_may_not_count_more_failures_than_its_cases_show(header, inside, codes):
    case = f'<testcase name="a">{inside}</testcase>'
    for outer, inner in (header, ""), ("", header), (header, header):
        results = read(f"<testsuites {outer}><testsuite {inner}>{case}</testsuite></testsuites>")
        assert [problem.code for problem in results.problems] == codes


def of_pytest(tests, *cases, name="pytest"):
    header = f'name="{name}" errors="0" failures="0" skipped="0" tests="{tests}" time="1" hostname="h"'
    return read(f"<testsuites><testsuite {header}>{''.join(cases)}</testsuite></testsuites>")


def named(name, inside=""):
    return f'<testcase classname="k" name="{name}">{inside}</testcase>'


def verdicts(results):
    return [(case.name, "flaky" if case.values(Property.FLAKY) else case.result) for case in results.cases]


@pytest.mark.parametrize("suite", ["pytest", "renamed"])
@pytest.mark.parametrize("finished", [0, 1])
def test_an_interrupted_pytest_is_red(suite, finished):
    results = of_pytest(finished, *[named("a")] * finished, '<testcase time="0.000"/>', name=suite)
    assert results.cases[-1].as_problem().code == "interrupted"


@pytest.mark.parametrize(
    ("tests", "cases", "expected"),
    [
        (1, [named("a")] * 3, [("a", "flaky")]),
        (2, [named("a"), named("b"), named("a")], [("b", "passed"), ("a", "flaky")]),
        (1, [named("a"), named("a", "<failure/>")], [("a", "failed")]),
        (1, [named("a"), named("a", "<skipped/>")], [("a", "skipped")]),
        (1, [named("a"), named("a", "<failure/>"), named("a", "<error/>")], [("a", "failed"), ("a", "error")]),
        (9, [named("a")] * 2, [("a", "flaky")]),
        (2, [named("a")] * 2, [("a", "passed")] * 2),
    ],
    ids=["third try", "xdist", "never passes", "then skips", "and teardown", "with subtests", "truly two"],
)
def test_the_tries_of_a_pytest_test_are_one_case(tests, cases, expected):
    assert verdicts(of_pytest(tests, *cases)) == expected


@pytest.mark.parametrize(("tag", "result"), [("flakyError", "flaky"), ("rerun", "flaky"), ("rerunFailure", "failed")])
def test_tries_inside_a_case(tag, result):
    assert verdicts(read(junit(named("a", f"<{tag}/>")))) == [("a", result)]


SKIPPED_CPU = "Backend 2/2: CPU\n  Skipping CPU backend\n2/2 backends passed\n"
CUT = "...\n[This part of the test output was removed since it exceeds the threshold of 1024 bytes.]\n"


def under_ctest(output):
    [case] = read(junit(f'<testcase name="t" status="run"><system-out>{output}</system-out></testcase>')).cases
    return case


@pytest.mark.parametrize(
    "output",
    [
        f"Backend 1/2: CUDA0\n  Skipping\n{SKIPPED_CPU}[NON-XML-CHAR-0x1B][1;32mOK",
        f"Backend 1/2: CUDA0\n  ADD(n=1): not supported [CUDA0]\n  0/0 tests passed\n{SKIPPED_CPU}",
        f"Backend 1/1: CPU\n  Skipping CPU backend\n{CUT}",
        "[NON-XML-CHAR-0x1B][0;32m[==========] [NON-XML-CHAR-0x1B][mRunning 0 tests from 0 test suites.",
        "[==========] 2 tests from 1 test suite ran.\n[  PASSED  ] 0 tests.\n[  SKIPPED ] 2 tests, listed below:",
        "=====\nNo tests ran\n",
        "[doctest] test cases: 0 | 0 passed | 0 failed | 4 skipped",
        "===== no tests ran in 0.01s =====",
        "3 skipped, 1 warning in 0.20s",
        "Ran 0 tests in 0.000s\n\nOK",
        "Ran 2 tests in 0.000s\n\nOK (skipped=2)",
    ],
    ids=range(11),
)
def test_ctest_around_a_program_that_tested_nothing(output):
    case = under_ctest(output)
    assert case.is_red
    assert "tested nothing" in case.message
    assert not read(junit(named("about a runner", f"<system-out>{output}</system-out>"))).cases[0].is_red


@pytest.mark.parametrize(
    "output",
    [
        f"Backend 1/2: CUDA0\n  ADD(n=1): OK\n  1/1 tests passed\n{SKIPPED_CPU}",
        f"Backend 1/2: CUDA0\n  ADD(n=1): not supported [CUDA0]\n{CUT}",
        f"Backend 1/2: BLAS\n  Skipping\nBackend 2/2: CUDA0\n  ADD(n=1): not supported [CUDA0]\n  ADD(n{CUT}",
        f"Backend 1/2: CUDA0\n  ADD(n=1): not supported [CUDA0]\n{CUT}{SKIPPED_CPU}",
        "[  PASSED  ] 0 tests.\n[  PASSED  ] 10 tests.",
        "no tests ran in 0.01s\n1 passed, 3 skipped in 0.20s",
        "Ran 10 tests in 0.100s\n\nOK (skipped=2)",
        "12/12 tests passed",
        "all fine",
    ],
    ids=range(9),
)
def test_ctest_around_a_program_that_tested_something(output):
    assert under_ctest(output).result == "passed"
