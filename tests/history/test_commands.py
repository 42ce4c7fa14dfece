"""`history` and `bisect` from end to end, on a benchmark that prints the time that its source holds."""

import json
import shutil
import subprocess

import lxml.html
import pytest

from kernelgate.history import files
from kernelgate.history.series import History
from tests.projects import REPOSITORY, Folder, Wrapped

BUILD = {"sources": ["ms"], "command": 'grep "^[0-9]" ms > "$KERNELGATE_BUILD/ms"', "binaries": ["ms"]}
BENCH = {"commands": {"b": 'printf "name,value,unit\\nrow,%s,ms\\n" $(cat "$KERNELGATE_BUILD/ms")'}}
STORED = REPOSITORY / "tests/stored/format_1"


def git(folder, *words):
    author = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *author, *words], cwd=folder, text=True)


def test_bisect_in_a_subfolder_steps_past_what_fails_and_leaves_the_working_tree_alone(tmp_path):
    top, project = Folder(tmp_path / "top"), Wrapped(tmp_path / "top/project")
    project.declare(build=BUILD, correctness={"each": "a", "command": "! grep -q 999 ms"}, throughput=BENCH)
    commits = [project.write("ms", text) or top.commit() for text in ("100", "no", "999", "100.0", "103")]
    project.write("ms", "work in progress")
    before = git(top.root, "status", "--porcelain", "--ignored"), sorted(top.root.rglob("*"))

    run = project.kernelgate("bisect", "cpu", "--good", commits[0], "--bad", "HEAD", "--json")
    assert (run.code, run.summary["commit"], run.summary["row"]) == (0, commits[4], "b: row"), run.stderr
    assert run.summary["ratio"] == pytest.approx(1.03)
    assert "skipped, because correctness did not pass" in run.stderr
    assert (git(top.root, "status", "--porcelain", "--ignored"), sorted(top.root.rglob("*"))) == before

    for good, bad, code in ((0, 1, "untimeable"), (1, 4, "ref-failed")):
        run = project.kernelgate("bisect", "cpu", "--good", commits[good], "--bad", commits[bad], "--json")
        assert (run.code, run.summary["commit"], run.codes) == (1, None, [code])
        assert "build did not pass" in run.messages


def test_bisect_times_no_code_of_the_working_tree(wrapped):
    """Both commits would seem as fast as the working tree, whose folder is on PATH."""
    wrapped.declare(correctness={"each": "a", "command": "true"}, throughput={"commands": {"b": "bench"}})
    commits = []
    for milliseconds in (100, 110, 50):
        wrapped.write("bin/bench", f"#!/bin/sh\nprintf 'name,value,unit\\nrow,{milliseconds},ms\\n'")
        (wrapped.root / "bin/bench").chmod(0o755)
        commits.append(wrapped.commit())
    wrapped.env["PATH"] = f"{wrapped.root}/bin:{wrapped.environment['PATH']}"
    run = wrapped.kernelgate("bisect", "cpu", "--good", commits[0], "--bad", commits[1], "--json")
    assert (run.summary["commit"], run.summary["ratio"]) == (commits[1], pytest.approx(1.1))


def test_bisect_refuses_before_it_builds(tiny):
    tiny.commit()
    run = tiny.kernelgate("bisect", "sm_90", "--good", "HEAD", "--bad", "nowhere")
    assert (run.code, '--bad "nowhere" names no commit' in run.stderr) == (2, True)
    assert tiny.kernelgate("bisect", "sm_90", "--good", "HEAD", "--bad", "HEAD").code == 3


def test_steps_under_the_threshold_add_up_until_they_are_accepted(wrapped, tmp_path):
    def history(*words):
        return wrapped.kernelgate("history", *words, "--store", tmp_path / "store")

    wrapped.declare(build=BUILD, correctness={"each": "a", "command": "true"}, throughput=BENCH).write("ms", "100")
    commits = [wrapped.commit()]
    assert history("show", "--json").codes == ["no-history"]
    for milliseconds, codes in (("104", []), ("108", ["drifted"])):
        wrapped.write("ms", milliseconds)
        commits.append(wrapped.commit())
        assert (wrapped.run("cpu", "--against", "HEAD~1").code, history("add", "evidence").code) == (0, 0)
        shown = history("show", "--json")
        assert shown.codes == codes
    [row] = shown.summary["rows"]
    assert (shown.code, row["drift"], row["since"]) == (1, pytest.approx(1.08), commits[0])
    assert [point["commit"] for point in row["points"]] == commits
    assert (history("newest").stdout, "Already had" in history("add", "evidence").stdout) == (f"{commits[2]}\n", True)

    assert history("accept", "b: raw", "--reason", "a typing mistake").code == 2
    assert history("accept", "b: *", "--reason", "<img src=x> it now masks").code == 0
    assert history("show").code == 0
    page = lxml.html.parse(tmp_path / "store/history.html").getroot()
    assert ("<img src=x> it now masks" in page.text_content(), page.findall(".//img")) == (True, [])

    wrapped.write("ms", "1")
    wrapped.run("cpu", "--stage", "build")
    added = history("add", "evidence")
    assert (added.code, "not committed" in added.stdout) == (1, True)
    assert history("add", "ms").code == 1


@pytest.fixture
def entry():
    return next(files.read(STORED / "history", files.Entry, pytest.fail))


def test_two_writers_do_not_conflict_and_each_device_has_its_series(entry, tmp_path):
    git(tmp_path, "init", "-q", "--initial-branch=one")
    git(tmp_path, "commit", "-q", "--allow-empty", "-m", "start")
    git(tmp_path, "branch", "two")
    for branch, days in (("one", 1), ("two", 2)):
        git(tmp_path, "checkout", "-q", branch)
        files.write(tmp_path, entry)
        own = {"device": branch, "finished": entry.finished.replace(day=days)}
        files.write(tmp_path, entry.model_copy(update=own))
        assert Folder(tmp_path).kernelgate("history", "show", "--store", ".").code == 0
        git(tmp_path, "add", ".")
        git(tmp_path, "commit", "-qm", branch)
    git(tmp_path, "merge", "-q", "--no-edit", "one")
    assert {key.device for key in History.read(tmp_path).series} == {entry.device, "one", "two"}


def test_a_file_that_cannot_be_read_is_red_and_hides_no_other(tmp_path):
    shutil.copytree(STORED / "history", tmp_path / "store")
    Folder(tmp_path).write("store/runs/newer.json", json.dumps({"format": 2}))
    Folder(tmp_path).write("store/accepted/cut.json", '{"format": 1, "ar')
    run = Folder(tmp_path).kernelgate("history", "show", "--store", "store", "--json")
    assert (run.code, run.codes, len(run.summary["rows"])) == (1, ["unreadable"] * 2, 3)
    assert "newer kernelgate" in run.messages


def test_a_name_in_the_evidence_cannot_lead_out_of_the_store(entry, tmp_path):
    files.write(tmp_path / "store", entry.model_copy(update={"arch": "..", "suite": "../../up"}))
    [file] = tmp_path.rglob("*.json")
    assert file.is_relative_to(tmp_path / "store/runs")


def test_the_page_plots_only_the_figures_of_a_kernel_that_changed(entry, tmp_path):
    name, resources = next(iter(entry.kernels.items()))
    later = {"finished": entry.finished.replace(year=2100), "kernels": {name: resources._replace(registers=1)}}
    for own in (entry, entry.model_copy(update=later)):
        files.write(tmp_path, own)
    Folder(tmp_path).kernelgate("history", "show", "--store", ".", "--out", "page.html")
    captions = [own.text_content() for own in lxml.html.parse(tmp_path / "page.html").xpath("//figcaption/p[1]")]
    assert captions[len(entry.rows) + 1 :] == [f"{name}: registers {resources.registers} → 1"]
