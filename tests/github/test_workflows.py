import json
import os
import re
import subprocess
from operator import itemgetter

import pytest
import yaml
from typer.testing import CliRunner

from kernelgate.cli import application
from kernelgate.errors import GateError, UsageError
from kernelgate.github.audit import audit_repository
from kernelgate.github.audit.dry_run import Trust
from kernelgate.github.workflows import generate
from kernelgate.github.workflows.site import own_commit
from tests.github.fleet import IMAGE, fleet
from tests.projects import Folder

URL = "git+https://example.com/kernelgate@v1"
HOSTED, GPU, PERF = "kernelgate.yml", "kernelgate-gpu.yml", "kernelgate-perf.yml"


def parsed(project):
    return {name: yaml.load(text, yaml.BaseLoader) for name, text in generate(project).items()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return fleet(tmp_path_factory.mktemp("fleet"), source=URL, branches=["main", "ci/**"])


@pytest.fixture(scope="module")
def flows(project):
    return parsed(project)


def kernelgate(project, *words):
    done = CliRunner().invoke(
        application(), ["workflows", *words, "--config", str(project.file)], catch_exceptions=False
    )
    assert done.exit_code == 0
    return done.output


def rows(job):
    return job["strategy"]["matrix"]["include"]


def step(job, name):
    [named] = [entry for entry in job["steps"] if entry["name"].startswith(name)]
    return named


def bash(script, folder, **variables):
    words = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(words, cwd=folder, env=os.environ | variables, capture_output=True, text=True)


def test_triggers(flows):
    push = {"branches": ["main", "ci/**"]}
    assert flows[HOSTED]["on"] == {"push": push, "pull_request": {}, "merge_group": {}}
    assert flows[GPU]["on"] == {"push": push, "workflow_dispatch": {}}
    assert list(flows[PERF]["on"]) == ["workflow_dispatch"]
    assert list(flows[PERF]["on"]["workflow_dispatch"]["inputs"]) == ["archs", "suites", "against", "request"]
    assert "${{ inputs.request }}" in flows[PERF]["run-name"]


def test_a_pull_request_gets_all_that_needs_no_runner_of_ours(flows):
    actual = [(row["arch"], row["suite"], row["stages"], row["image"]) for row in rows(flows[HOSTED]["jobs"]["archs"])]
    simulated = [(arch, "ours", "build correctness equivalence", "") for arch in ("gfx942", "sm_70", "sm_89", "sm_90")]
    assert actual == [*simulated, ("sm_90", "cmake", "build", IMAGE)]
    assert {row["runner"] for row in rows(flows[HOSTED]["jobs"]["archs"])} == {"ubuntu-24.04"}


def test_gpu_jobs_follow_labels_builders_and_shards(flows):
    jobs = flows[GPU]["jobs"]
    assert [(row["arch"], row["runner"]) for row in rows(jobs["build"]) if row["suite"] == "heavy"] == [
        ("gfx942", "big-builder"),
        ("sm_70", "big-builder"),
    ]
    assert [(row["arch"], row["suite"], row["shard"], row["runner"]) for row in rows(jobs["test"])] == [
        ("gfx942", "ours", "1", ["self-hosted", "mi300"]),
        ("gfx942", "ours", "2", ["self-hosted", "mi300"]),
        ("gfx942", "heavy", "1", ["self-hosted", "mi300"]),
        ("sm_89", "ours", "1", "l4"),
        ("sm_89", "ours", "2", "l4"),
        ("sm_90", "ours", "1", "h100"),
        ("sm_90", "ours", "2", "h100"),
        ("sm_90", "cmake", "1", "h100"),
    ]
    assert "--require hardware --shard" in step(jobs["test"], "Test")["run"]


def test_every_job_is_hardened(flows):
    assert len({flow["jobs"]["collect"]["name"] for flow in flows.values()}) == 3
    for flow in flows.values():
        assert (flow["permissions"], flow["jobs"]["collect"]["if"]) == ({"contents": "read"}, "always()")
        for job in flow["jobs"].values():
            assert int(job["timeout-minutes"]) > 0
            assert step(job, "Check out")["with"]["persist-credentials"] == "false"
            for entry in job["steps"]:
                assert "${{" not in entry["run"] if "run" in entry else re.search("@[0-9a-f]{40}$", entry["uses"])


def test_artifact_names_are_legal_and_unique(flows):
    names = [
        re.sub(r"\$\{\{ matrix\.(\w+) \}\}", lambda match, row=row: row[match[1]], step["with"]["name"])
        for job in ("build", "test")
        for row in rows(flows[GPU]["jobs"][job])
        for step in flows[GPU]["jobs"][job]["steps"]
        if "upload" in step.get("uses", "")
    ]
    assert len(set(names)) == len(names) == 2 * 6 + 8
    assert all(re.fullmatch(r"(build|evidence)-[\w.-]+\$\{\{ github.run_attempt \}\}", name) for name in names)


@pytest.mark.parametrize("result", ["success", "failure", "skipped", "cancelled", ""])
def test_the_collector_fails_unless_every_job_succeeded(flows, tmp_path, result):
    gate = flows[GPU]["jobs"]["collect"]["steps"][-1]
    results = gate["env"]["RESULTS"].replace("${{ needs.build.result }}", result)
    done = bash(gate["run"], tmp_path, RESULTS=results.replace("${{ needs.test.result }}", "success"))
    assert (gate["if"], done.returncode) == ("always()", int(result != "success"))


def test_the_newest_attempt_of_a_build_arrives_with_its_file_modes(flows, tmp_path):
    jobs, job = flows[GPU]["jobs"], {"JOB_ARCH": "cpu", "JOB_SUITES": "s"}
    unpack = step(jobs["test"], "Unpack")["run"]
    assert "cpu / s has no build" in bash(unpack, tmp_path, **job).stdout
    (tmp_path / "evidence/builds").mkdir(parents=True)
    for attempt in ("9", "10"):
        Folder(tmp_path).write(f"{attempt}/evidence/cpu/program", f"echo {attempt}")
        (tmp_path / attempt / "evidence/cpu/program").chmod(0o755)
        pack = step(jobs["build"], "Pack")["run"] + "cp evidence/builds/* ../evidence/builds"
        bash(pack, tmp_path / attempt, **job, GITHUB_RUN_ATTEMPT=attempt).check_returncode()
    assert bash(unpack + "evidence/cpu/program", tmp_path, **job).stdout == "10\n"


@pytest.mark.parametrize(("file", "flow", "level"), [(HOSTED, "hosted", "simulated"), (GPU, "gpu", "hardware")])
def test_the_plan_holds_exactly_what_the_jobs_run(project, flows, tmp_path, file, flow, level):
    kernelgate(project, "plan", flow, "--out", str(tmp_path / "plan.json"))
    plan = json.loads((tmp_path / "plan.json").read_text())
    assert {itemgetter("arch", "suite", "stage", "level")(planned["cell"]) for planned in plan["cells"]} == {
        (row["arch"], row["suite"], stage, "built" if stage == "build" else level)
        for job in flows[file]["jobs"].values()
        for row in (rows(job) if "strategy" in job else ())
        for stage in row["stages"].split()
    }
    assert "anything on sm_70 hardware, because the arch has no runner" in plan["not_measured"]


def test_perf_has_one_job_for_each_chosen_arch(project):
    def timed(*words):
        outputs = dict(line.split("=", 1) for line in kernelgate(project, "choose", *words).splitlines())
        return [(row["arch"], row["suite"], row["stages"]) for row in json.loads(outputs["timed"])["include"]]

    both = "equivalence throughput"
    assert timed() == [("gfx942", "ours", both), ("sm_90", "ours cmake", both)]
    assert timed("--archs= sm_90,gfx942 ", "--suites=ours") == [("gfx942", "ours", both), ("sm_90", "ours", both)]
    assert timed("--suites=cmake") == [("sm_90", "cmake", "throughput")]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--archs=sm90"], 'Did you mean "sm_90"'),
        (["--archs=sm_70"], "sm_70 has no runner"),
        (["--archs=sm_89"], "sm_89 has no throughput stage"),
        (["--suites=heavy"], 'unknown timed suite "heavy"'),
        (["--archs=gfx942 sm_90", "--suites=cmake"], "none of cmake is timed on gfx942"),
        (["--against=main"], "no branch or tag"),
    ],
)
def test_perf_refuses_what_would_measure_nothing(project, words, message):
    with pytest.raises(UsageError, match=message):
        kernelgate(project, "choose", *words)


def test_only_the_repositorys_own_commits_are_compared_with(tmp_path):
    folder, commits = Folder(tmp_path), {}
    for name in ("old", "main", "refs/remotes/origin/release/1", "refs/tags/v1", "refs/remotes/pull/7/head"):
        folder.write("file", name)
        commits[name] = folder.commit()
        if name.startswith("refs/"):
            bash(f"git update-ref {name} HEAD; git reset --hard HEAD~", tmp_path).check_returncode()
    assert own_commit(tmp_path, "HEAD~1") == own_commit(tmp_path, commits["old"][:10]) == commits["old"]
    assert own_commit(tmp_path, "release/1") == commits["refs/remotes/origin/release/1"]
    assert own_commit(tmp_path, "v1") == commits["refs/tags/v1"]
    for ref in (commits["refs/remotes/pull/7/head"], "pull/7/head", "--all", "^HEAD", "HEAD~1..HEAD", "HEAD:file"):
        with pytest.raises(UsageError, match="may be a fork's code"):
            own_commit(tmp_path, ref)


def test_writing_checking_and_removing(tmp_path):
    project, folder = fleet(tmp_path, source=URL), tmp_path / ".github/workflows"
    with pytest.raises(GateError, match=r"in kernelgate.yml, kernelgate-gpu.yml, kernelgate-perf.yml"):
        kernelgate(project, "--check")
    assert not folder.exists()
    assert kernelgate(project).count("Wrote") == 3
    assert audit_repository(tmp_path, Trust(), strict=True).findings == []
    (folder / GPU).write_bytes((folder / GPU).read_bytes().replace(b"\n", b"\r\n"))  # as git checks it out on Windows
    assert "up to date" in kernelgate(project, "--check")
    Folder(folder).edit(GPU, "  workflow_dispatch:", "  pull_request:")
    with pytest.raises(GateError, match=r"in kernelgate-gpu.yml\. Run"):
        kernelgate(project, "--check")

    def no_runners(document):
        document["archs"] = dict.fromkeys(document["archs"])
        del document["suites"]["heavy"]

    assert kernelgate(fleet(tmp_path, no_runners)).count("Removed") == 2
    assert [file.name for file in folder.iterdir()] == [HOSTED]


def test_a_file_of_someone_elses_is_kept(tmp_path):
    Folder(tmp_path).write(f".github/workflows/{PERF}", "name: mine\n")
    with pytest.raises(UsageError, match="so it is kept"):
        kernelgate(fleet(tmp_path))
    assert [file.read_text() for file in tmp_path.glob(".github/workflows/*")] == ["name: mine\n"]


def test_a_project_below_the_top_of_its_repository(tmp_path):
    Folder(tmp_path).write(".git/HEAD", "")
    Folder(tmp_path).write("vendor/kernelgate-1-py3-none-any.whl", "")
    kernelgate(fleet(tmp_path / "gpu code", source="../vendor/kernelgate-1-py3-none-any.whl"))
    job = yaml.safe_load(Folder(tmp_path).read(f".github/workflows/{HOSTED}"))["jobs"]["tests"]
    assert step(job, "Install")["env"]["SOURCE"] == "./vendor/kernelgate-1-py3-none-any.whl"
    assert step(job, "Check the")["run"] == "kernelgate workflows --check --config='gpu code/kernelgate.yml'"


def test_kernelgate_comes_from_where_the_noxfile_gets_it_and_never_by_name(tmp_path):
    project = fleet(tmp_path)
    assert "cannot install kernelgate" in kernelgate(project)
    assert "pip" not in "".join(generate(project).values()).replace("ensurepip", "")
    Folder(tmp_path).write(
        "noxfile.py", f'# /// script\n# dependencies = [\n#   "nox", "kernelgate @ {URL}",\n# ]\n# ///\n'
    )
    assert step(parsed(project)[GPU]["jobs"]["test"], "Install")["env"]["SOURCE"] == URL


def test_only_self_hosted_builders_leave_a_pull_request_the_tests(tmp_path):
    project = fleet(tmp_path, lambda document: document.update(suites={"heavy": document["suites"]["heavy"]}))
    flows = parsed(project)
    assert (list(flows), list(flows[HOSTED]["jobs"])) == ([HOSTED, GPU], ["tests", "collect"])


def test_users_text_stays_text(tmp_path):
    labels, tests = ["1e3", "0x1F", "on", "a: b #c", "null", "é"], "echo 'a'\n\njobs:\n  x: \"y\"\n"
    project = fleet(tmp_path, lambda document: document["archs"].update(sm_90={"labels": labels}), tests=tests)
    assert rows(parsed(project)[GPU]["jobs"]["test"])[-1]["runner"] == labels
    assert "['1e3', '0x1F', 'on', " in generate(project)[GPU]
    assert step(parsed(project)[HOSTED]["jobs"]["tests"], "Test")["run"] == tests


@pytest.mark.parametrize(
    ("github", "message"),
    [
        ({"gpu_events": ["push", "pull_request"]}, r"kernelgate.yml:\d+: github.gpu_events.1: a fork could then"),
        ({"gpu_events": ["pull_request_target"]}, "a fork could then"),
        ({"gpu_events": ["dispatch"]}, 'Did you mean "workflow_dispatch"'),
        ({"runner": "self-hosted"}, "pull requests from forks run here"),
        ({"branches": ["refs/heads/main"]}, "expected the name of a branch"),
        ({"branches": ["!old"]}, "only excludes"),
        ({"source": "kernelgate"}, "expected a git"),
        ({"source": "../outside.whl"}, "cannot install"),
        ({"setup": [{"name": "nothing"}]}, r"kernelgate.yml:\d+: github.setup.0: a step has either"),
        ({"setup": [{"run": "a", "evn": {}}]}, 'Did you mean "env"'),
        ({"setup": [{"run": ["a"]}]}, '"run" should be text'),
        ({"history": "--force"}, "a branch of its own"),
        ({"nightly": "daily"}, "five fields of cron"),
        ({"nightly": "0 24 * * *"}, 'its hour is "24"'),
        ({"paths_ignore": ["**/*"]}, "would match every file"),
        ({"paths_ignore": ["!src/**"]}, "expected a path from the top"),
        ({"tests": "echo ${{ github.head_ref }}"}, "github.tests: found"),
    ],
)
def test_bad_config_is_refused(tmp_path, github, message):
    with pytest.raises(UsageError, match=message):
        generate(fleet(tmp_path, **github))


def test_a_time_limit_outlasts_every_variant(tmp_path, flows):
    def slow_variant(document):
        document["suites"]["cmake"]["variants"] = {"debug": {"build": {"stage_seconds": 7200}}}

    limits = [
        variant[GPU]["jobs"]["build"]["timeout-minutes"] for variant in (flows, parsed(fleet(tmp_path, slow_variant)))
    ]
    assert limits == ["45", "165"]


def test_more_jobs_than_a_matrix_holds_are_refused(tmp_path):
    def many(document):
        document["suites"]["ours"]["shards"] = document["suites"]["cmake"]["shards"] = 64

    with pytest.raises(UsageError, match="257 jobs"):
        generate(fleet(tmp_path, many))
