"""The collector knows what should have run."""

import json
import shutil

import pytest

from kernelgate.collect import collect, summarize
from tests.results import evidence, junit, plan

BUILD = {"stage": "build"}


@pytest.fixture
def verdict(tmp_path):
    def collected(*made, stages=("correctness",), **planned):
        folders = [evidence(tmp_path / f"artifact-{-index}", **options) for index, options in enumerate(made)]
        summary = summarize(collection := collect(folders, plan_file=plan(tmp_path / "plan.json", *stages, **planned)))
        return [problem["code"] for problem in summary["problems"]], collection.exit_code, summary

    return collected


@pytest.mark.parametrize(
    ("made", "codes"),
    [
        ([{}], []),
        ([], ["missing-evidence"]),
        ([{"arch": "sm_70"}], ["missing-evidence"]),
        ([{"level": "simulated"}], ["level-too-low"]),
        ([{"level": "stand-in"}], ["level-too-low"]),
        ([{"inputs": "before"}], ["stale-evidence"]),
        ([{"inputs": "before", "status": "failed", "minute": 9}, {}], []),
        ([{"selection": "one"}], ["partial-evidence"]),
        ([{"status": "not-run"}], ["not-run"]),
        ([{"status": "failed"}], ["mismatch"]),
        ([{"status": "failed", "level": "simulated"}, {}], ["mismatch"]),
        ([{"status": "failed"}, {"level": "simulated", "attempt": 2}], ["mismatch"]),
        ([BUILD | {"binary": "other"}, {}], ["other-binaries"]),
    ],
)
def test_each_gap_is_a_named_problem(verdict, made, codes):
    assert verdict(*made)[:2] == (codes, 1 if codes else 0)


def test_a_missing_cell_stands_in_the_summary(verdict):
    [stage] = verdict()[2]["stages"]
    assert (stage["stage"], stage["status"], stage["level"]) == ("correctness", "not-run", "built")


def test_a_machine_fault_is_reported_as_such(verdict):
    fault = {"status": "machine-fault", "required": "hardware"}
    assert verdict(fault)[:2] == (["machine-fault"], 3)
    assert verdict(fault, {"level": "simulated", "attempt": 2})[:2] == (["machine-fault"], 3)
    assert verdict(fault, stages=("correctness", "equivalence"))[:2] == (["missing-evidence", "machine-fault"], 1)
    assert verdict(fault, {"attempt": 2})[:2] == ([], 0)
    assert verdict(fault | {"attempt": 2}, {})[:2] == (["machine-fault"], 3)


def test_only_throughput_below_hardware_may_be_not_run(verdict):
    not_run = {"stage": "throughput", "status": "not-run"}
    assert verdict(not_run, stages=["throughput"], level="simulated")[0] == []
    assert verdict(not_run, stages=["throughput"], level="hardware")[0] == ["not-run"]
    assert verdict(stages=["throughput"], level="simulated")[0] == ["missing-evidence"]


def test_timings_count_only_on_binaries_that_were_proven(verdict):
    assert verdict({"binary": "other"}, {"stage": "throughput"}, stages=["throughput"])[0] == ["other-binaries"]


def test_a_build_alone_can_be_the_whole_plan_but_is_not_enough_without_one(verdict, tmp_path):
    assert verdict(BUILD, stages=["build"])[0] == []
    assert [problem.code for problem in collect([tmp_path]).problems] == ["nothing-ran"]


def test_the_newest_attempt_counts_once_and_others_keep_their_result(verdict):
    # The later attempt has the earlier clock, and the folder that sorts first.
    made = [{"status": "failed", "minute": 9}, {"stage": "equivalence"}, {"attempt": 2}, {"attempt": 2}]
    codes, _, summary = verdict(*made, stages=["correctness", "equivalence"])
    assert (codes, summary["tests"]["total"]) == ([], 2)
    assert [(each["attempt"], each["flaky"]) for each in summary["stages"]] == [(2, True), (1, False)]
    assert verdict({}, {"attempt": 2, "status": "failed"})[0] == ["mismatch"]


def test_attempts_of_different_runs_are_not_compared(verdict):
    codes, _, summary = verdict({"run": "6", "attempt": 5, "status": "failed"}, {"minute": 1})
    assert (codes, summary["stages"][0]["flaky"]) == ([], False)


def test_contributed_evidence_is_marked_and_satisfies_no_plan(tmp_path, verdict):
    theirs = evidence(tmp_path / "theirs")
    summary = summarize(collect([], [theirs], plan(tmp_path / "plan.json", "correctness")))
    assert "Contributed evidence satisfies no plan" in summary["problems"][0]["message"]
    assert (summary["stages"][0]["contributed"], summary["tests"]["passed"]) == (True, 1)
    assert verdict({"run": "elsewhere"}, run="7")[0] == ["missing-evidence"]


def test_contributed_evidence_inside_a_given_folder_is_still_contributed(tmp_path):
    theirs = evidence(tmp_path / "all/theirs")
    collection = collect([tmp_path / "all"], [theirs], plan(tmp_path / "plan.json", "correctness"))
    assert [problem.code for problem in collection.problems] == ["missing-evidence"]


@pytest.mark.parametrize("text", [None, "", "{}", '{"format": 1, "cells": []}', '{"format": 2}'])
def test_a_plan_that_cannot_be_read_is_red_and_hides_nothing(tmp_path, text):
    if text is not None:
        (tmp_path / "plan").write_text(text)
    collection = collect([evidence(tmp_path / "a")], plan_file=tmp_path / "plan")
    assert ([problem.code for problem in collection.problems], collection.totals.passed) == (["unreadable-plan"], 1)


@pytest.mark.parametrize(
    ("file", "text", "code"),
    [
        ("junit.xml", junit("<testcase/>"), "damaged-evidence"),
        ("junit.xml", None, "damaged-evidence"),
        ("k.cubin", "other code", "binary-changed"),
        ("manifest.json", '{"format": 1, "kernelgate": "0", "ce', "unreadable"),
    ],
)
def test_evidence_that_was_changed_satisfies_nothing(tmp_path, file, text, code):
    folder = evidence(tmp_path / "a", "build")
    (folder / file).unlink() if text is None else (folder / file).write_text(text)
    collection = collect([folder], plan_file=plan(tmp_path / "plan.json", "build"))
    assert [problem.code for problem in collection.problems] == ["missing-evidence", code]


def test_from_a_real_run_through_a_zip_to_the_verdict(tiny):
    def collected(*words):
        assert tiny.kernelgate("plan", *words, "--out", "../plan.json").code == 0
        return tiny.kernelgate("collect", "../artifact.zip", "--out", "../report", "--plan", "../plan.json", "--json")

    ran = tiny.run("gfx1201")
    shutil.make_archive(tiny.root.parent / "artifact", "zip", tiny.root / "evidence")
    assert collected("gfx1201").summary == ran.summary
    assert collected("gfx1201", "--require", "hardware").codes == ["level-too-low", "level-too-low", "not-run"]
    assert collected("gfx1201", "sm_70").codes == ["missing-evidence"] * 4
    tiny.append("cases.py", "# edited")
    assert collected("gfx1201").codes == ["stale-evidence"] * 3
    assert json.loads((tiny.root.parent / "report/summary.json").read_text())["passed"] is False
