import os
import signal
import subprocess
from contextlib import closing

import pytest

from kernelgate.errors import UsageError
from kernelgate.github.branches import is_admitted
from kernelgate.runner import guard
from kernelgate.runner.engine import ContainerSpec, Engine, Mount
from kernelgate.runner.state import write_guard
from tests.runner.image import IMAGE

PUSH = {"GITHUB_EVENT_NAME": "push", "GITHUB_REPOSITORY": "acme/kernels", "GITHUB_REF": "refs/heads/main"}


@pytest.fixture
def hook(tmp_path):
    """The hook under a worker, and beside a first process, that are there to be signalled. It gives the verdict."""

    def run(branches=("main",), spoil=lambda folder: None, **changes):
        folder = write_guard(tmp_path, guard.files("Acme/Kernels", branches))
        spoil(folder)
        with subprocess.Popen(["sleep", "120"]) as first:
            env = {"PATH": os.defpath, "KERNELGATE_GUARD_PID": str(first.pid), **PUSH, **changes}
            env = {name: value for name, value in env.items() if value is not None}
            env["KERNELGATE_GUARD_VERDICT"] = str(tmp_path / "verdict")
            worker = subprocess.run(["bash", "-c", f"bash -e {folder}/job-started.sh; exit $?"], env=env, timeout=120)
            ends = (-first.wait(120), worker.returncode)
        assert ends in [(signal.SIGUSR1, 0), (signal.SIGUSR2, -signal.SIGKILL)]
        return "admitted" if worker.returncode == 0 else (tmp_path / "verdict").read_text().strip().rpartition(": ")[2]

    return run


@pytest.mark.parametrize("event", ["push", "workflow_dispatch"])
def test_what_only_a_writer_can_start_is_admitted(hook, event):
    assert hook(GITHUB_EVENT_NAME=event) == "admitted"


@pytest.mark.parametrize("event", ["pull_request_target", "issue_comment", "workflow_run", "schedule", "*", "", None])
def test_every_other_event_is_denied_even_on_main(hook, event):
    assert hook(GITHUB_EVENT_NAME=event) == "only push and workflow_dispatch may use this runner"


@pytest.mark.parametrize("repository", ["fork/kernels", "acme/kernels2", "*", None])
def test_another_repository_is_denied(hook, repository):
    assert hook(GITHUB_REPOSITORY=repository) == "this runner serves Acme/Kernels"


@pytest.mark.parametrize("ref", ["refs/tags/main", "refs/pull/1/merge", "x\nrefs/heads/main", "main", None])
def test_what_is_no_branch_is_denied(hook, ref):
    assert hook(["**"], GITHUB_REF=ref) == "the ref is not among github.branches"


@pytest.mark.parametrize(
    ("patterns", "admitted", "denied"),
    [
        (["main"], "main", "main2"),
        (["ci/*"], "ci/a", "ci/a/b"),
        (["ci/**"], "ci/a/b", "my/ci/a"),
        (["v[0-9]+.x"], "v12.x", "v12ax"),
        (["mains?"], "main", "mainx"),
        ([r"c\+\+"], "c++", "cc"),
        (["a|b", "$(x){2}"], "$(x){2}", "a"),
        (["größe/*"], "größe/ü", "grosse/u"),
        (["ci/**", "!ci/wip/**", "ci/wip/ok"], "ci/wip/ok", "ci/wip/no"),
    ],
)
def test_branches_are_read_as_github_reads_them(hook, patterns, admitted, denied):
    verdicts = [hook(patterns, GITHUB_REF=f"refs/heads/{name}") == "admitted" for name in (admitted, denied)]
    assert verdicts == [is_admitted(name, patterns) for name in (admitted, denied)] == [True, False]


@pytest.mark.parametrize("pattern", ["+a", "v[0-9", "[z-a]", "a\\", "a\nadmit .*"])
def test_a_pattern_that_github_would_not_read(pattern):
    with pytest.raises(UsageError, match="is no branch filter"):
        guard.files("acme/kernels", [pattern])


@pytest.mark.parametrize(
    ("old", "new"),
    [("end\n", ""), ("format 1", "format 2"), ("main", "(main"), ("admit", "allow"), ("\n", "\r\n"), ("", None)],
)
def test_a_policy_that_cannot_be_read_denies(hook, old, new):
    def spoil(folder):
        policy = folder / "policy"
        policy.unlink() if new is None else policy.write_text(policy.read_text().replace(old, new))

    assert hook(spoil=spoil) == "the policy cannot be read"


def test_a_pull_request_is_denied_and_its_always_step_never_runs(serving, github, engine, eventually):
    fork = github.push(GITHUB_EVENT_NAME="pull_request", GITHUB_REF="refs/pull/7/merge")
    own, log = github.push(), []
    with serving("none", log=log) as (_, statuses):
        eventually(lambda: own.status == 0)
        assert statuses()[0].denied == 1
    assert (fork.ran, fork.status, own.ran) == ([], 128 + signal.SIGKILL, ["step", "always"])
    assert any("denied pull_request of refs/pull/7/merge" in line for line in log)
    assert (engine.containers(), github.runners) == ([], {})


@pytest.fixture
def bare(github, engine, tmp_path):
    """A runner's container with no `serve` over it, as on Kubernetes. It gives the exit status and the output."""

    def run(changes, meanwhile=lambda: None):
        files = {name: text for name, text in (guard.files("acme/kernels", ["main"]) | changes).items() if text}
        env = {"ACTIONS_RUNNER_INPUT_JITCONFIG": f"{github.url.rpartition(':')[2]}+{github.add_runner('bare')}"}
        mounts = [Mount(write_guard(tmp_path, files), guard.FOLDER)]
        spec = ContainerSpec("bare", IMAGE, guard.COMMAND, "1001:1001", "/", (), mounts, env, network="host")
        output = []
        with (
            closing(Engine(engine.address)) as ours,
            ours.running(spec, lambda *both: output.extend(both)) as container,
        ):
            meanwhile()
            while (status := container.wait(1)) is None:
                pass
        return status, b"".join(output).decode()

    return run


def test_a_hook_that_merely_fails_would_let_the_always_step_run(bare, github):
    job = github.push()
    bare({"job-started.sh": "exit 1"})
    assert job.ran == ["always"]


def test_a_job_is_warned_of_an_old_runner(bare, github):
    """The image's files are of 1970."""
    job = github.push()
    assert ("::warning::GitHub's runner in this image is over 30 days old" in bare({})[1], job.status) == (True, 0)


def test_a_denial_ends_the_container_even_if_the_runner_stays(bare, github):
    job = github.push(GITHUB_EVENT_NAME="pull_request", LINGERS="1")
    start = guard.files("acme/kernels", ["main"])["start.sh"].replace("{1..50}", "1")  # no need to sit out the 5 s
    assert (bare({"start.sh": start})[0], job.ran) == (77, [])


def test_no_runner_starts_without_the_guard(bare, github):
    assert bare({"job-started.sh": None}) == (
        1,
        f"{guard.FOLDER} cannot be read, and no runner starts without its guard.\n",
    )
    assert not github.seen("/job")


def test_sigterm_from_kubernetes_reaches_the_runner(bare, github, engine, eventually):
    def terminate():
        eventually(lambda: github.seen("/job"))
        engine.api.kill("bare", "SIGTERM")

    assert bare({}, terminate) == (0, "Runner exits on SIGINT\n")
