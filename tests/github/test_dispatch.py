import json
import sys
import zipfile
from types import SimpleNamespace

import pytest

from kernelgate import cli, report
from kernelgate.collect import Collection
from kernelgate.evidence.cases import Results
from kernelgate.evidence.cell import Problem
from kernelgate.git import git
from kernelgate.report.outline import outline
from tests.github.stand_in import COMMIT, DROPPED, REPLY_LOST, REPOSITORY, TOKEN, GitHub, error, listening, zipped
from tests.projects import Run


@pytest.fixture
def github():
    with listening(GitHub()) as github:
        yield github


@pytest.fixture
def reports(tmp_path):
    def report_files(*codes):
        collection = Collection([], Results(problems=[Problem(code=code, message=f"bad {code}") for code in codes]))
        report.write_reports(tmp_path / "made", collection, outline(collection))
        return {file.name: file.read_text() for file in (tmp_path / "made").iterdir()}

    return report_files


@pytest.fixture
def dispatch(github, tiny, monkeypatch, capsys):
    """The command in this process, on a clock that only its own waiting advances."""
    tiny.edit("kernelgate.yml", "  sm_90:\n", "  sm_90: {labels: [h100]}\n")
    git(tiny.root, "init", "--initial-branch=main")
    clock = []
    monkeypatch.chdir(tiny.root)
    monkeypatch.setenv("GH_TOKEN", TOKEN)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    monkeypatch.setattr(cli.dispatch, "time", SimpleNamespace(sleep=clock.append, monotonic=lambda: sum(clock)))
    monkeypatch.setattr(cli.terminal, "time", SimpleNamespace(monotonic=lambda: sum(clock)))

    def run(*words):
        monkeypatch.setattr(
            sys, "argv", ["kernelgate", "dispatch", "--api-url", github.url, "--repo", REPOSITORY, *words]
        )
        with pytest.raises(SystemExit) as ended:
            cli.main()
        printed = capsys.readouterr()
        assert TOKEN not in printed.out + printed.err
        return Run(ended.value.code, printed.out, printed.err)

    return run


def test_from_the_request_to_the_report(github, dispatch, reports, tiny):
    github.add_artifact("build-sm_90.tiny.1", {"big.tar": ""})
    for name in "abcd":
        github.add_artifact(f"evidence-{name}.1", {"manifest.json": name})
    github.add_artifact("report-perf.1", files := reports())
    run = dispatch("sm_90", "--suite", "tiny", "--against", "v1.0")

    [request] = github.seen("POST")
    assert request.body["ref"] == "main"
    assert request.body["inputs"] | {"request": ""} == {
        "archs": "sm_90",
        "suites": "tiny",
        "against": "v1.0",
        "request": "",
    }
    assert run.code == 0
    assert files["report.md"] in run.stdout
    for step in ("waiting for a runner: choose [h100]", "running: choose", "4 of 4 jobs done", "at another commit"):
        assert step in run.stderr
    folder = tiny.root / "kernelgate-runs/107"
    assert {file.name: file.read_text() for file in folder.iterdir() if file.is_file()} == files
    assert sorted(file.name for file in (folder / "evidence").iterdir()) == [
        f"evidence-{name}.1.zip" for name in "abcd"
    ]
    assert "kernelgate-runs" not in git(tiny.root, "status", "--porcelain")


def test_an_older_server_answers_204_and_the_run_is_found_among_others(github, dispatch, reports):
    github.is_old = True
    github.add_artifact("report-perf.1", reports())
    run = dispatch("--json")
    assert (run.code, run.summary["run"]["id"], run.summary["run"]["commit"]) == (0, 102, COMMIT)
    assert sum("perf" in started["display_title"] for started in github.runs.values()) == 1


def test_a_lost_reply_leads_to_the_run_and_not_to_a_second_one(github, dispatch, reports):
    github.add_artifact("report-perf.1", reports())
    github.trouble("POST", REPLY_LOST)
    assert (dispatch().code, len(github.seen("POST"))) == (0, 1)


@pytest.mark.parametrize("trouble", [DROPPED, error(502, "Bad Gateway")])
def test_a_request_of_unknown_fate_is_never_repeated(github, dispatch, trouble):
    github.trouble("POST", trouble)
    run = dispatch()
    [request] = github.seen("POST")
    assert run.code == 3
    assert f'look for "{request.body["inputs"]["request"]}"' in run.stderr


def test_a_rate_limit_and_a_lagging_read_cost_one_run(github, dispatch, reports):
    github.add_artifact("report-perf.1", reports())
    github.trouble("POST", error(429, "Slow down", Retry_After=42))
    github.trouble(r"runs/\d+$", error(404, "Not Found"), error(503, "Unavailable"))
    run = dispatch()
    assert (run.code, sum("perf" in started["display_title"] for started in github.runs.values())) == (0, 1)
    assert "Trying again in 42 s" in run.stderr


@pytest.mark.parametrize("form", ["{}", "https://git.example/acme/kernels/actions/runs/{}/job/5?pr=1"])
def test_attaching_starts_nothing_and_takes_the_last_attempts_report(github, dispatch, reports, tmp_path, form):
    github.add_artifact("report-perf.9", reports("slower"))
    github.add_artifact("report-perf.10", reports())
    for attempt in "12":
        github.add_artifact("evidence-a", {"attempt": attempt})
    run = dispatch("--run", form.format(github.add_run()), "--out", str(tmp_path / "out"))
    assert (run.code, github.seen("POST")) == (0, [])
    assert zipfile.Path(tmp_path / "out/evidence/evidence-a.zip", "attempt").read_text() == "2"


@pytest.mark.parametrize(
    ("conclusion", "reported", "code", "codes"),
    [
        ("failure", ["slower", "machine-fault"], 1, ["slower", "machine-fault"]),
        ("failure", ["machine-fault"], 3, ["machine-fault"]),
        ("success", ["slower"], 1, ["slower"]),
        ("cancelled", [], 1, ["run-failed"]),
        ("success", None, 1, ["missing-artifact"]),
        ("failure", None, 1, ["run-failed", "missing-artifact"]),
    ],
)
def test_it_passes_only_if_github_and_the_report_agree(github, dispatch, reports, conclusion, reported, code, codes):
    github.conclusion, github.job_conclusions = conclusion, {"sm_90 / time": conclusion}
    if reported is not None:
        github.add_artifact("report-perf.1", reports(*reported))
    run = dispatch("--json")
    assert (run.code, run.codes, run.summary["passed"]) == (code, codes, False)
    assert ("run-failed" in codes) == (f"sm_90 / time: {conclusion}" in run.messages)


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda github, artifact: artifact["listed"].update(expired=True), "expired-artifact"),
        (lambda github, artifact: github.trouble("zip", error(410, "Gone")), "expired-artifact"),
        (lambda github, artifact: artifact["listed"].update(created_at="2026-03-01T09:00:00Z"), "stale-report"),
        (lambda github, artifact: artifact.update(data=zipped({"another": ""})), "damaged-artifact"),
        (
            lambda github, artifact: artifact.update(data=b"<html>") or artifact["listed"].pop("digest"),
            "damaged-artifact",
        ),
        (lambda github, artifact: github.add_artifact("report-2", {"../report.md": ""}), "damaged-artifact"),
    ],
)
def test_a_report_that_cannot_be_had_is_red_even_beside_an_old_copy(github, dispatch, reports, tmp_path, spoil, code):
    spoil(github, github.add_artifact("report-perf.1", files := reports()))
    run = dispatch("--json", "--out", str(tmp_path / "made"))
    assert (run.code, run.codes) == (1, [code])
    assert {file.name: file.read_text() for file in (tmp_path / "made").iterdir()} == files


def test_lost_evidence_and_an_unknown_format_are_red(github, dispatch, reports):
    github.add_artifact("evidence-a.1", {}, expired=True)
    github.add_artifact("report-perf.1", reports() | {"summary.json": json.dumps({"format": 2, "passed": True})})
    run = dispatch("--json")
    assert (run.code, run.codes) == (1, ["expired-artifact", "unreadable"])


def test_a_reports_text_stays_text(github, dispatch, reports):
    github.add_artifact("report-perf.1", reports() | {"report.md": "\x1b]0;title\x07\n::error::forged"})
    printed = dispatch().stdout
    assert "\x1b" not in printed
    assert "::error" not in printed


def test_giving_up_says_how_to_come_back(github, dispatch):
    run = dispatch("--minutes", "0.1")
    assert run.code == 3
    assert f"--repo {REPOSITORY} --run 101" in run.stderr


def test_a_branch_that_the_guard_would_deny_gets_a_warning(dispatch):
    assert '"idea" is not among github.branches' in dispatch("sm_120", "--ref", "idea").stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sm_9"], 'Did you mean "sm_90"'),
        (["sm_70"], "sm_70 has no runner"),
        (["--suite", "tin"], 'Did you mean "tiny"'),
        (["--ref", "unpushed"], '"unpushed" must be pushed'),
        (["--run", "latest"], "neither the number"),
        (["--run", "5"], "404"),
        (["--run", "5", "sm_90"], "Leave out"),
        (["--out", "scale.cu"], "Name a folder"),
    ],
)
def test_a_mistake_costs_no_run(github, dispatch, words, message):
    run = dispatch(*words)
    assert (run.code, github.runs) == (2, {})
    assert message in run.stderr


def test_the_timing_goes_into_the_pull_requests_comment_or_the_command_fails(github, dispatch, reports, tiny):
    github.add_artifact("report-perf.1", reports() | {"changes.md": "changed"})
    run = dispatch("--comment", "--json")
    assert (run.code, run.codes, "no open pull request is at c0ffee" in run.messages) == (1, ["no-comment"], True)
    github.open_pull_request(7, COMMIT)
    assert dispatch("--comment", "--out", "out").code == 0
    assert ["kernelgate: timing passed" in comment["body"] for comment in github.comments.values()] == [True]
    assert tiny.read("out/changes.md") == "changed"
