"""changes.md, and the merged JUnit file of a verdict that no case shows."""

from kernelgate.binaries.names import short_name, short_names
from kernelgate.collect import Collection, summarize
from kernelgate.evidence.cases import Case, Result, Results
from kernelgate.evidence.cell import Problem, Stage, Status
from kernelgate.evidence.doubts import Doubt
from kernelgate.evidence.manifest import Against, Build, CaseChange, Evidence, Kernel, KernelChange
from kernelgate.evidence.rows import Row, Verdict
from kernelgate.formats import stage_folder
from kernelgate.report import markdown
from kernelgate.report.outline import one_screen, outline
from tests.projects import REPOSITORY

STORED = stage_folder.read_folder(REPOSITORY / "tests/stored/format_1/equivalence").manifest


def kernel(name, registers):
    return Kernel(name=name, symbol=name, shared_bytes=0, max_threads=1, parameter_bytes=(), registers=registers)


def changed(times):
    names = [*(f"ns::gemm<{n}>" for n in range(5)), *(f"norm{n}" for n in range(times))]
    against = Against(
        ref="main",
        commit="c",
        build=Build(compiler=None, binaries=()),
        kernels=[KernelChange(before=kernel(name, 32), after=kernel(name, 40)) for name in names],
        cases=[CaseChange(case=f"case{n}", before="passed", after=None) for n in range(times)],
    )
    more = {
        "cell": STORED.cell.model_copy(update={"stage": Stage.THROUGHPUT}),
        "against": against,
        "problems": [Problem(code="missing-case", message=f"case{n}\nis gone") for n in range(times)],
        "doubts": [Doubt(code="flaky", message=f"{n}") for n in range(times)],
        "not_measured": [f"thing {n}" for n in range(times)],
    }
    rows = [
        Row(name=f"r{n}", verdict=Verdict.SLOWER, ratio=1 + n, threshold=0.05, against="main") for n in range(times)
    ]
    return Collection([Evidence(STORED.model_copy(update=more), rows=rows)])


def test_however_much_changed_it_fits_one_screen_with_the_worst_first():
    text = markdown.render_on_one_screen(one_screen(changed(300)))
    assert len(text.splitlines()) <= 40
    for shown in ("| r299 |", "| case0 | removed |", "… and 299 more", "## Doubts", "## Not measured"):
        assert shown in text


def test_instances_of_a_template_share_a_line():
    assert "| gemm\\<…\\> × 5 | changed | 32 → 40 |" in markdown.render_on_one_screen(one_screen(changed(1)))


def test_the_full_report_opens_with_the_changes_and_folds_long_lists():
    page = outline(changed(30))
    assert next(iter(page.sections)) == "Changes"
    assert "<details><summary>30 lines</summary>" in markdown.render(page)


def test_names_are_shortened():
    assert short_name("ggml::mul_mat<(ggml_type)12, std::true_type>") == "mul_mat<12, true_type>"
    assert len(short_name(f"gemm<{'Shape<1, 2>, ' * 50}7>")) == 72


def test_names_that_differ_only_in_their_middle_stay_apart():
    names = [f"bcast<{'float, ' * n}int>" for n in (12, 13)]
    assert short_names([*names, "ns::other<(int)1>"]) == {name: name for name in names} | {
        "ns::other<(int)1>": "other<1>"
    }


def test_the_junit_file_is_red_for_a_problem_that_no_case_shows():
    collection = Collection([], Results(problems=[Problem(code="missing-evidence", message="m")]))
    assert [case.is_red for group in collection.junit_groups for case in group.cases] == [True]
    assert collection.totals.total == 0


def test_a_problem_is_not_counted_as_a_case():
    problem = Problem(code="stale-lock", message="m")
    failed = {"status": Status.FAILED, "problems": [problem]}
    build_cell = STORED.cell.model_copy(update={"stage": Stage.BUILD})
    build = Evidence(STORED.model_copy(update=failed | {"cell": build_cell}), [Case.of_gate(problem)])
    own = [Case("a", "kernelgate", Result.PASSED), Case("b", "kernelgate", Result.ERROR)]  # a project's own class
    collection = Collection([build, Evidence(STORED.model_copy(update=failed), [*own, Case.of_gate(problem)])])
    page = outline(collection)
    assert page.facts[0] == "2 cases: 1 passed, 1 failed, 0 skipped."
    assert [row[1:4] for row in page.sections["Cases"][0].rows] == [["1", "1", "0"]]
    assert summarize(collection)["tests"]["total"] == 2
    assert sum(case.is_red for group in collection.junit_groups for case in group.cases) == 3
    assert not any("case" in fact for fact in outline(Collection([build])).facts)
