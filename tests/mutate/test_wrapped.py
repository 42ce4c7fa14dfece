"""Mutants of a project with its own build and tests, each in a copy."""

import json

import pytest

SOURCE = """\
int clip(int x, int most) {
  return x > most ? most + 0 : x;
}
int never(int a) {
  return a * a - a;
}
long gap(int* a, int* b) { return a - b; }
"""
MAIN = "int clip(int, int);\nint main() { return clip(3, 9) != 3; }\n"


@pytest.fixture
def project(wrapped, junit, tmp_path):
    wrapped.write("ops/clip.c", SOURCE)
    wrapped.write("ops/test_main.c", MAIN)
    keeps_its_folder = (
        f'test -e "$KERNELGATE_BUILD/kept" || echo fresh >> {tmp_path}/builds; touch "$KERNELGATE_BUILD/kept"'
    )
    command = f'{keeps_its_folder}; cc ops/*.c -o "$KERNELGATE_BUILD/test"'
    build = {"sources": ["ops"], "command": command, "binaries": ["test"], "incremental": True}
    return wrapped.declare(build=build, correctness={"command": f'"$KERNELGATE_BUILD/test" && {junit("clip")}'})


def mutate(project, *words):
    return project.kernelgate("mutate", "cpu", "--json", *words)


def test_the_projects_own_build_and_tests_judge_each_mutant(project, tmp_path):
    changed_at = (project.root / "ops/clip.c").stat().st_ctime_ns
    run = mutate(project)
    assert {mutant["change"]: mutant["result"] for mutant in run.summary["mutants"]} == {
        "x > most -> true": "killed",
        "x > most -> false": "survived",
        "x > most -> x >= most": "survived",
        "most + 0 -> most + 1": "survived",
    }
    assert (run.code, run.summary["unexecuted"]) == (1, {"s": {"ops/clip.c": [5]}})
    assert (tmp_path / "builds").read_text() == "fresh\n"
    assert (project.root / "ops/clip.c").stat().st_ctime_ns == changed_at


def test_the_result_joins_the_comparison_in_changes_md_until_it_is_stale(project, tmp_path):
    project.commit()
    assert mutate(project, "--since", "HEAD").summary["mutants"] == []
    project.edit("ops/clip.c", "x > most ? most + 0 : x", "x + (most == 99)")
    assert project.run("cpu", "--against", "HEAD").code == 0
    assert mutate(project, "--since", "HEAD").code == 1
    changes = project.read("evidence/report/changes.md")
    assert all(text in changes for text in ("kernelgate: failed", "Against HEAD", "+ return x - (most == 99);"))

    def collected():
        project.kernelgate("plan", "--out", tmp_path / "plan.json")
        project.kernelgate("collect", "evidence", "--plan", tmp_path / "plan.json", "--out", tmp_path / "all")
        return {problem["code"] for problem in json.loads((tmp_path / "all/summary.json").read_text())["problems"]}

    assert collected() == {"survived"}
    project.append("ops/clip.c", "// more")
    assert "survived" not in collected()


def test_red_tests_and_a_suite_with_no_mutant_are_red(project):
    project.edit("ops/test_main.c", "!= 3", "!= 4")
    assert mutate(project).codes == ["red-before-mutation"]
    project.write("ops/clip.c", "int clip(int x, int most) { return x; }")
    assert mutate(project).codes == ["no-mutants"]
