"""What each option of the `github` section adds to the workflows."""

import subprocess

import pytest
import yaml

from kernelgate.errors import GateError, UsageError
from kernelgate.git import git
from kernelgate.github.audit import audit_repository
from kernelgate.github.audit.dry_run import Trust
from kernelgate.github.workflows import apply, changes, generate
from kernelgate.github.workflows.paths import can_skip
from kernelgate.github.workflows.site import find_site
from tests.github.fleet import EVERY_OPTION, SETUP, fleet
from tests.projects import Folder


def jobs_of(project):
    """Every job, by its workflow and its id."""
    files = {name.removesuffix(".yml").partition("-")[2] or "hosted": text for name, text in generate(project).items()}
    return {f"{flow}/{name}": job for flow, text in files.items() for name, job in yaml.safe_load(text)["jobs"].items()}


def having(jobs, words):
    return {name for name, job in jobs.items() if words in str(job["steps"])}


BUILDS = {"hosted/archs", "gpu/build", "perf/build"}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    return jobs_of(fleet(tmp_path_factory.mktemp("fleet"), source=".", **EVERY_OPTION))


def test_set_up_comes_before_the_install_in_every_job_that_builds_or_tests(jobs):
    assert having(jobs, "./install.sh") == {*BUILDS, "hosted/tests", "gpu/test", "perf/time"}
    for name in having(jobs, "./install.sh"):
        at = jobs[name]["steps"].index(SETUP)
        assert [step["name"] for step in jobs[name]["steps"][at - 1 : at + 2 : 2]] == [
            "Check out",
            "Install kernelgate",
        ]


def test_a_model_that_set_up_fetches_is_there_for_the_plan_too_but_not_for_the_comment(tmp_path):
    Folder(tmp_path).write("src/model.bin", "")
    git(tmp_path, "init")

    def jobs():
        uses_model = fleet(tmp_path, lambda top: top["suites"]["ours"].update(inputs=["model.bin"]), **EVERY_OPTION)
        return jobs_of(uses_model)

    assert "hosted/collect" not in having(jobs(), "./install.sh")
    Folder(tmp_path).write(".gitignore", "*.bin")
    assert (ignored := jobs()).keys() - having(ignored, "./install.sh") == {"comment/comment", "nightly/history"}


def test_a_steps_inputs_stay_as_typed(tmp_path):
    project = fleet(tmp_path, setup=[{"uses": "a/b@v1", "with": {"include": "x", "version": 3.5, "fast": True}}])
    [step] = [step for step in jobs_of(project)["hosted/archs"]["steps"] if step.get("uses") == "a/b@v1"]
    assert step["with"] == {"include": "x", "version": "3.5", "fast": "true"}


def test_a_builder_for_each_arch_and_not_for_each_variant(tmp_path):
    def by_arch(top):
        top["suites"]["heavy"]["per_arch"] = {"sm_*": {"builder": {"labels": None, "image": "cuda:1"}}}

    jobs = jobs_of(fleet(tmp_path, by_arch))
    rows = (row for row in jobs["gpu/build"]["strategy"]["matrix"]["include"] if row["suite"] == "heavy")
    assert [(row["arch"], row["runner"]) for row in rows] == [("gfx942", "big-builder")]
    rows = (row for row in jobs["hosted/archs"]["strategy"]["matrix"]["include"] if row["suite"] == "heavy")
    assert [(row["arch"], row["image"]) for row in rows] == [("sm_70", "cuda:1")]
    with pytest.raises(UsageError, match="cannot differ by variant"):
        fleet(tmp_path, lambda top: top["suites"]["heavy"].update(variants={"v": {"builder": {"image": "a"}}}))


def test_only_builds_are_cached_and_other_tools_get_another_cache(jobs, tmp_path):
    assert having(jobs, "cache/restore") == having(jobs, "cache/save") == BUILDS

    def prefixes(jobs):
        return {step.get("with", {}).get("restore-keys") for name in BUILDS for step in jobs[name]["steps"]} - {None}

    assert len(prefixes(jobs)) == 1
    assert prefixes(jobs_of(fleet(tmp_path, **EVERY_OPTION | {"setup": []}))) != prefixes(jobs)
    plain = jobs_of(fleet(tmp_path, cache=False, against=False))
    assert (having(plain, "actions/cache"), having(plain, "--against")) == (set(), {"perf/choose", "perf/time"})
    assert plain["hosted/archs"]["timeout-minutes"] < jobs["hosted/archs"]["timeout-minutes"]


def test_only_the_gpu_workflow_reuses_and_only_on_a_push(tmp_path):
    jobs = jobs_of(fleet(tmp_path, reuse=True))
    assert having(jobs, "--reuse") == having(jobs, ".kernelgate/passes") == {"gpu/test"}
    [test] = (step for step in jobs["gpu/test"]["steps"] if "--reuse" in step.get("run", ""))
    assert "github.event_name == 'push'" in test["env"]["JOB_REUSE"]


def test_the_jobs_that_may_write_are_hosted_and_take_nothing_from_a_fork(jobs):
    writers = {name: job for name, job in jobs.items() if "write" in job.get("permissions", {}).values()}
    assert {name: job["runs-on"] for name, job in writers.items()} == dict.fromkeys(
        ["comment/comment", "nightly/dispatch", "nightly/history"], "ubuntu-24.04"
    )
    [checkout] = [step for step in writers["comment/comment"]["steps"] if "uses" in step]
    assert checkout["with"].keys() <= {"persist-credentials", "submodules"}


def test_every_option_passes_the_strict_audit_and_its_files_go_when_it_is_off(tmp_path):
    for github, count in ((EVERY_OPTION, 5), ({}, 3)):
        site = find_site(fleet(tmp_path, **github))
        apply(changes(site, generate(site.project)), site.config)
        assert len(list(tmp_path.glob(".github/workflows/*"))) == count
        assert audit_repository(tmp_path, Trust(), strict=True).findings == []


def test_a_nightly_run_keeps_a_history_and_pairs_where_the_gpu_runner_can_build(tmp_path):
    def without_builders(top):
        del top["suites"]["cmake"]["builder"]

    def nightly(*change, **github):
        return generate(fleet(tmp_path, *change, nightly="0 3 * * *", **github))["kernelgate-nightly.yml"]

    assert ["history newest" in text for text in (nightly(without_builders), nightly())] == [True, False]
    assert ["contents: write" in text for text in (nightly(), nightly(history=None))] == [True, False]
    with pytest.raises(UsageError, match="Give it its own"):
        nightly(history="main")


def test_a_nightly_run_with_nothing_to_time_is_refused(tmp_path):
    project = fleet(tmp_path, lambda top: top.update(archs=dict.fromkeys(top["archs"])), nightly="0 3 * * MON-FRI")
    with pytest.raises(UsageError, match="nightly has nothing to time"):
        generate(project)


def test_a_pull_request_is_skipped_only_if_nothing_that_it_changes_can_matter(tmp_path):
    folder = Folder(tmp_path)
    for name in ("src/a [1]/prompt.md", "src/tests/test_old.py", "src/tests/test_new.py"):
        folder.write(name, name)

    def with_names(top):
        top["suites"]["ours"].update(inputs=["a [1]"], test_folders=["tests"])

    site = find_site(fleet(tmp_path, with_names, paths_ignore=["docs/**", "**/*.md", "src/**", "**/*.yml"]))
    base = folder.commit()
    skipped = {
        "echo >> README.md; mkdir docs; echo >> docs/a.py": True,
        "echo >> src/tests/notes.md": True,
        "echo >> README.md; echo >> new.cuh": False,
        "echo >> src/k.cu": False,
        "echo >> 'src/a [1]/prompt.md'": False,
        "mv src/tests/test_old.py old.md": False,
        "echo >> kernelgate.yml": False,
        "mkdir -p .github/workflows; echo >> .github/workflows/kernelgate-gpu.yml": False,
    }
    for change, expected in skipped.items():
        git(tmp_path, "reset", "--hard", base)
        subprocess.run(change, shell=True, cwd=tmp_path, check=True)
        folder.commit()
        assert can_skip(site, base) is expected, change
    with pytest.raises(GateError, match="Is that commit fetched"):
        can_skip(site, "origin/none")


def test_a_suite_whose_programs_are_simulated_is_tested_on_a_pull_request(tmp_path):
    def simulated(top):
        top["suites"]["heavy"].update(simulate=True, builder=None)

    rows = jobs_of(fleet(tmp_path, simulated))["hosted/archs"]["strategy"]["matrix"]["include"]
    found = {row["arch"]: (row["stages"], row["extras"]) for row in rows if row["suite"] == "heavy"}
    assert found == {"gfx942": ("build", ""), "sm_70": ("build correctness", "clang,inventory")}
