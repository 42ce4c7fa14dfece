import json
import textwrap

import pytest
from typer.testing import CliRunner

from kernelgate.cli import application
from kernelgate.errors import UsageError
from tests.github.audit.sketches import LABEL, SAME, answers, codes, gpu, hosted, workflow


def test_a_label_outlives_a_push(audit):
    result = audit(ci=workflow(a=gpu(LABEL), b=gpu(f"{LABEL} && {SAME}")))
    assert ([(finding.job, finding.code) for finding in result.findings], result.passed) == (
        [("a", "label-outlives-push")],
        True,
    )
    assert codes(audit(ci=workflow("{pull_request: {types: [labeled]}}", a=gpu(LABEL)))) == []


@pytest.mark.parametrize(
    ("on", "expected"),
    [("[push, workflow_dispatch]", []), ("[push, pull_request]", ["other-event"]), ("schedule", ["other-event"])],
)
def test_strict_accepts_no_guard(audit, on, expected):
    assert codes(audit(ci=workflow(on, a=gpu(SAME), b=hosted()))) == []
    assert codes(audit(strict=True)) == expected


YAML = """\
    "on": [pull_request]
    x-pool: &pool {runs-on: [self-hosted]}
    jobs:
      a:
        if: &guard >-
          github.event_name == 'push' ||
          github.event.pull_request.head.repo.full_name == github.repository
        runs-on: &labels
          - gpu\t# a comment
      b: {runs-on: *labels}
      c: {<<: *pool, if: *guard}
      no: {runs-on: on}
"""


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_anchors_and_encodings(audit, tmp_path, encoding, line_end):
    (tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".github/workflows/ci.yaml").write_text(textwrap.dedent(YAML), encoding, newline=line_end)
    assert answers(audit()) == {"a": "yes guarded", "b": "yes yes", "c": "yes guarded", "no": "yes yes"}
    assert [finding.line for finding in audit().findings] == [10, 12]


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("on: push\njobs:\n  a: [\n", 4, "not valid YAML"),
        ("- push\n", 1, "expected a mapping"),
        ("jobs: {a: {}}\n", 1, "names of events"),
        ("on: push\njobs:\n", 2, "mapping of jobs"),
        ("on: push\njobs:\n  a: text\n", 3, 'for the job "a"'),
        ("on: pull_request\non: push\njobs: {a: {}}\n", 2, "given twice"),
        ("on: push\njobs:\n  a: {needs: b}\n", 3, "which is no job"),
        ("on: push\njobs:\n  a: {needs: a}\n", 3, "need each other"),
        ("on: &a [*a]\n", 1, "holds itself"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), 1, "holds over"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_is_red_and_hides_no_other(audit, text, line, message):
    result = audit(bad=text, good=workflow("push", a=gpu()))
    [finding] = result.findings
    assert (finding.code, finding.line, result.passed, answers(result)) == ("unreadable", line, False, {"a": "yes no"})
    assert message in finding.message


def test_the_command(audit, tmp_path, monkeypatch):
    audit(**{"a,b": workflow(job={"runs-on": "x\n::add-mask::y ##[error]"}, fine=hosted())})
    monkeypatch.chdir(tmp_path / ".github")
    as_json = CliRunner().invoke(application(), ["audit", "--json"], env={"GITHUB_ACTIONS": "true"})
    assert as_json.exit_code == 1
    assert json.loads(as_json.stdout)["jobs"] == [
        {"workflow": "a,b.yml", "job": "job", "line": 3, "self_hosted": "yes", "fork_pr": "yes"},
        {"workflow": "a,b.yml", "job": "fine", "line": 4, "self_hosted": "no", "fork_pr": "yes"},
    ]
    [annotation] = as_json.stderr.splitlines()
    assert annotation.startswith("::error file=.github/workflows/a%2Cb.yml,line=3,title=kernelgate%3A fork-reaches")
    text = CliRunner().invoke(application(), ["audit", str(tmp_path)], env={"GITHUB_ACTIONS": None}).output
    assert ".github/workflows/a,b.yml:3: error: a fork's pull request starts" in text
    assert SAME in text
    assert "\n::" not in text
    assert CliRunner().invoke(application(), ["audit", "--hosted", "x*"]).exit_code == 0


@pytest.mark.parametrize("name", [".", "missing"])
def test_a_wrong_folder_does_not_pass(tmp_path, name):
    with pytest.raises(UsageError, match="Name the top"):
        CliRunner().invoke(application(), ["audit", str(tmp_path / name)], catch_exceptions=False)
