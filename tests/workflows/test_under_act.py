"""The generated workflows' real steps on examples/crc32, from the checkout to the collector."""

import json
import shutil
import subprocess
from functools import partial

import pytest

from kernelgate import __version__
from tests.github.stand_in import REPOSITORY, GitHub, listening
from tests.projects import CRC32_WITH_A_CLOCK, Folder
from tests.workflows.pull_request import comment_on, merge


@pytest.fixture
def project(tmp_path, wheel):
    """cpu has a runner. gfx1201 has none, and its suite is wrapped, so it can only be built."""
    folder = Folder.copy("examples/crc32", tmp_path / "crc32")
    shutil.copy(wheel, folder.root)
    folder.edit("kernelgate.yml", "  cpu:\n", "  cpu: {labels: [self-hosted, cpu]}\n  gfx1201:\n")
    no_kernels = "    per_arch: {gfx1201: {build: {counts: {'*': 0}}}}\n"
    folder.edit("kernelgate.yml", "    archs: [cpu]\n", "    archs: [cpu, gfx1201]\n" + no_kernels)
    folder.edit("kernelgate.yml", *CRC32_WITH_A_CLOCK)
    folder.append("kernelgate.yml", f"github:\n  source: {wheel.name}\n  tests: kernelgate audit --strict\n")
    assert folder.kernelgate("workflows").code == 0
    folder.commit()
    return folder


def stages(summary):
    return {(stage["arch"], stage["stage"], stage["status"], stage["level"]) for stage in summary["stages"]}


PROVEN = {
    ("cpu", "build", "passed", "built"),
    ("cpu", "correctness", "passed", "hardware"),
    ("cpu", "equivalence", "passed", "hardware"),
}


def test_a_pull_request_is_green_with_kernelgate_from_a_git_url(project, act, wheel, source):
    project.edit("kernelgate.yml", wheel.name, f"git+file://localhost{source}")
    assert project.kernelgate("workflows").code == 0
    merge(project)
    run = act(project, "pull_request", "kernelgate.yml")
    assert run.code == 0, run.log
    assert run.jobs["kernelgate"] == "success"
    assert stages(run.summary("report-hosted.1")) == {*PROVEN, ("gfx1201", "build", "passed", "built")}
    assert "gfx1201 / crc32 but its build" in run.report("report-hosted.1")


def test_a_forks_pull_request_is_compared_with_its_base_and_gets_one_comment(project, act, tmp_path):
    """A new push loses a case, which only the base shows. The base is built once, since it is cached."""
    project.edit("kernelgate.yml", "[cpu, gfx1201]", "[cpu]")
    project.edit("kernelgate.yml", "    per_arch: {gfx1201: {build: {counts: {'*': 0}}}}\n", "")
    project.edit("kernelgate.yml", "  tests: kernelgate audit --strict\n", "  comment: true\n")
    project.edit("kernelgate.yml", "command: cc ", "command: tally; cc ")
    tool = f'printf \'#!/bin/sh\\necho >> {tmp_path}/builds\' > "$RUNNER_TEMP/tally"; chmod +x "$RUNNER_TEMP/tally"'
    setup = json.dumps([{"run": f'{tool}; echo "$RUNNER_TEMP" >> "$GITHUB_PATH"'}])
    project.edit("kernelgate.yml", "  comment: true\n", f"  comment: true\n  setup: {setup}\n")
    assert project.kernelgate("workflows").code == 0
    base = project.commit()
    with listening(GitHub()) as github:
        project.write("NEWS", "harmless")
        head = merge(project)
        run = act(project, "pull_request", "kernelgate.yml", STAND_IN_WORKSPACE=tmp_path / "work")
        assert run.code == 0, run.log
        assert (told := comment_on(act, project, github, run, head)).code == 0, told.log
        [first] = (comment["body"] for comment in github.comments.values())
        assert "kernelgate: passed" in first
        assert f"Against origin/main, commit {base[:12]}" in first

        subprocess.run(["git", "-C", project.root, "checkout", "-q", base], check=True)
        project.edit("test_crc32.py", "def test_", "def test_renamed_")
        head = merge(project)
        run = act(project, "pull_request", "kernelgate.yml", STAND_IN_WORKSPACE=tmp_path / "work")
        assert {problem["code"] for problem in run.summary("report-hosted.1")["problems"]} == {"missing-case"}, run.log
        assert (told := comment_on(act, project, github, run, head)).code == 0, told.log
        [second] = (comment["body"] for comment in github.comments.values())
        assert ("kernelgate: failed" in second, "is now gone" in second) == (True, True)
    assert (tmp_path / "builds").read_text() == "\n" * 3


def test_a_pull_request_of_ignored_paths_passes_and_says_that_nothing_ran(project, act):
    project.edit("kernelgate.yml", "  tests: kernelgate audit --strict\n", "  paths_ignore: [docs/**]\n")
    assert project.kernelgate("workflows").code == 0
    project.commit()
    project.write("docs/guide.txt", "words")
    merge(project)
    run = act(project, "pull_request", "kernelgate.yml")
    assert (run.code, run.jobs["kernelgate"], list(run.artifacts.iterdir())) == (0, "success", []), run.log
    assert "No suite ran" in run.printed


def test_a_missing_artifact_of_one_arch_is_red(project, act):
    run = act(project, "push", "kernelgate.yml", STAND_IN_LOSES="evidence-gfx1201.*")
    assert [job for job, result in run.jobs.items() if result != "success"] == ["kernelgate"], run.log
    [problem] = run.summary("report-hosted.1")["problems"]
    assert (run.code, problem["code"]) == (1, "missing-evidence")
    assert problem["message"].startswith("gfx1201 / crc32 / build")


def test_drift_is_red_although_the_other_jobs_are_only_skipped(project, act):
    project.edit("kernelgate.yml", "[self-hosted, cpu]", "[self-hosted, other]")
    project.commit()
    run = act(project, "pull_request", "kernelgate.yml")
    assert (run.code, run.jobs["kernelgate tests"], run.jobs["kernelgate"]) == (1, "failure", "failure"), run.log
    assert "The job archs ended in: skipped." in run.printed


def test_a_push_builds_on_one_runner_and_tests_in_shards_on_another(project, act):
    project.edit("kernelgate.yml", "    path: .\n", "    path: .\n    shards: 2\n")
    project.edit("test_crc32.py", '["0", "1"]', '[{"1/2": "0", "2/2": "1"}[os.environ["KERNELGATE_SHARD"]]]')
    assert project.kernelgate("workflows").code == 0
    project.commit()
    run = act(project, "push", "kernelgate-gpu.yml")
    assert run.code == 0, run.log
    assert stages(run.summary("report-gpu.1")) == PROVEN
    assert (len(run.jobs), run.summary("report-gpu.1")["tests"]["passed"]) == (4, 8 + 2)
    assert "gfx1201 hardware, because the arch has no runner" in run.report("report-gpu.1")
    assert not list(run.artifacts.glob("evidence-*/**/crc32/build-built/bin"))


def test_a_second_push_reuses_the_passes_of_the_first(project, act):
    """act gives each job other folders, as the runners of one host do."""
    project.edit("kernelgate.yml", "  tests: kernelgate audit --strict\n", "  reuse: true\n")
    assert project.kernelgate("workflows").code == 0
    commits, reused = [], []
    for news in "first", "second":
        project.write("NEWS.md", news)
        commits.append(project.commit())
        run = act(project, "push", "kernelgate-gpu.yml")
        assert run.code == 0, run.log
        reused.append({commit for stage in run.summary("report-gpu.1")["stages"] for commit in stage.get("reused", ())})
    assert reused == [set(), {commits[0]}], run.printed


def test_a_runner_that_has_the_same_version_still_gets_the_projects_own(project, act, tmp_path):
    metadata = f"Metadata-Version: 2.1\nName: kernelgate\nVersion: {__version__}\n"
    Folder(tmp_path).write(f"image/kernelgate-{__version__}.dist-info/METADATA", metadata)
    runner = {"PYTHONPATH": tmp_path / "image", "STAND_IN_INSTALLS_PIP": "1"}
    run = act(project, "pull_request", "kernelgate.yml", "--job", "tests", **runner)
    assert (run.code, run.jobs) == (0, {"kernelgate tests": "success"}), run.log


def test_a_missing_artifact_of_a_gpu_job_is_red(project, act):
    run = act(project, "push", "kernelgate-gpu.yml", STAND_IN_LOSES="evidence-cpu.crc32.shard-1.*")
    assert [job for job, result in run.jobs.items() if result != "success"] == ["kernelgate GPU"], run.log
    assert {problem["code"] for problem in run.summary("report-gpu.1")["problems"]} == {"missing-evidence"}


def test_perf_against_a_branch(project, act):
    subprocess.run(["git", "-C", project.root, "branch", "release/1"], check=True)
    project.write("NEWS", "a later commit")
    project.commit()
    run = act(project, "workflow_dispatch", "kernelgate-perf.yml", "--input=archs=cpu", "--input=against=release/1")
    assert run.code == 0, run.log
    assert stages(run.summary("report-perf.1")) == {*PROVEN, ("cpu", "throughput", "passed", "hardware")}
    base = subprocess.check_output(["git", "-C", project.root, "rev-parse", "release/1"], text=True)
    assert base[:7] in run.report("report-perf.1")


def test_a_missing_artifact_of_a_timing_is_red(project, act):
    run = act(project, "workflow_dispatch", "kernelgate-perf.yml", STAND_IN_LOSES="evidence-cpu.timed.*")
    assert [job for job, result in run.jobs.items() if result != "success"] == ["kernelgate perf"], run.log
    assert {problem["code"] for problem in run.summary("report-perf.1")["problems"]} == {"missing-evidence"}


def test_the_nightly_run_keeps_a_history_and_is_red_once_it_has_drifted(project, act):
    project.edit("kernelgate.yml", "github:\n", "github:\n  nightly: 17 3 * * *\n")
    assert project.kernelgate("workflows").code == 0
    first = project.commit()

    def night(*against):
        """The perf run is made here, and GitHub's stand-in hands it out."""
        project.run("cpu", *against)
        evidence, github = project.root / "evidence", GitHub()
        github.add_artifact("report-perf.1", {file.name: file.read_text() for file in evidence.glob("report/*")})
        files = (file for file in evidence.glob("cpu/*/*/*") if file.is_file())
        github.add_artifact("evidence-cpu.timed.1", {str(f.relative_to(evidence)): f.read_bytes() for f in files})
        github.add_run = partial(github.add_run, polls=3)
        with listening(github):
            variables = {"GITHUB_API_URL": github.url, "GITHUB_REPOSITORY": REPOSITORY}
            run = act(project, "schedule", "kernelgate-nightly.yml", **variables)
        return run, github.seen("dispatches")[0].body["inputs"].get("against")

    run, against = night()
    assert (run.code, against) == (0, None), run.log
    project.edit("kernelgate.yml", "2 - CRC_TABLE", "3 - CRC_TABLE")
    project.commit()
    run, against = night("--against", first)
    assert (run.jobs["history"], against) == ("failure", first), run.log
    assert f"100.0% worse than {first[:8]}" in run.printed
    assert "1 of 1 rows drifted" in (run.artifacts / "history.1/history.html").read_text()
    stored = subprocess.check_output(["git", "-C", project.root, "ls-tree", "-r", "--name-only", "kernelgate-history"])
    assert [name.rpartition(b"/")[0] for name in stored.split()] == [b"", b"runs/cpu/crc32", b"runs/cpu/crc32"]
