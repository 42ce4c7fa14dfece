"""The real command, on a real engine, against the stand-ins for GitHub and its runner."""

import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from kernelgate.runner.state import read_status
from tests.github.stand_in import REPOSITORY, TOKEN
from tests.runner.image import IMAGE


@pytest.fixture
def words(github, engine, tmp_path):
    where = ["--api-url", github.url, "--engine", engine.address, "--state", tmp_path / "state", "--network", "host"]
    return ["runner", "serve", "--repo", REPOSITORY, *where, "--gpus", "none"]


@pytest.fixture
def serve(host, words, tmp_path):
    @contextmanager
    def started(*more):
        command = [sys.executable, "-m", "kernelgate", *words, *more]
        with (
            (tmp_path / "log").open("a") as log,
            subprocess.Popen(command, cwd=host.root, env=host.environment, stdout=log, stderr=log, umask=0o77) as child,
        ):
            try:
                yield child
            finally:
                child.kill()

    return started


def test_twenty_jobs_over_two_runners_leave_nothing_behind(serve, github, engine, eventually, tmp_path):
    # Each job fails if it finds what an earlier one left.
    jobs = [
        github.push("test -e /tmp/left -o -e ~/left && exit 9; touch /tmp/left ~/left || exit 8") for _ in range(20)
    ]
    with serve("--gpus", "none") as child:
        eventually(lambda: all(job.status is not None for job in jobs) or child.poll() is not None)
        child.terminate()
        assert child.wait(120) == 0
    assert [(job.ran, job.status) for job in jobs] == [(["step", "always"], 0)] * 20
    assert len({job.runner["name"] for job in jobs}) == 20
    assert {tuple(job.runner["labels"]) for job in jobs} == {("self-hosted", "plain")}
    counts = [slot.jobs for slot in read_status(tmp_path / "state").runners]
    assert (sum(counts), len(counts), min(counts) > 0) == (20, 2, True)
    assert (engine.containers(), engine.api.volumes()["Volumes"], github.runners) == ([], [], {})


def test_a_restart_after_a_kill_in_mid_job_removes_ours_and_no_others(
    serve, github, engine, eventually, host, tmp_path
):
    job = github.push("ask hold")
    with serve("--gpus", "none") as child:
        eventually(lambda: job.ran and len(engine.containers()) == 2)
        child.kill()
    ours, owner = {*engine.containers()}, job.runner["name"].rsplit("-", 2)[0]
    assert ours == {runner["name"] for runner in github.runners.values()}
    status = host.kernelgate("runner", "status", "--state", tmp_path / "state")
    assert (status.code, status.stdout.splitlines()[0]) == (3, "Not serving. The last that was known:")

    # Another `serve` on this host, and runners that people made.
    neighbour = f"{owner.rpartition('-')[0]}-00000000"
    engine.api.create_container(IMAGE, "true", name=f"{neighbour}-0-1", labels={"kernelgate.owner": neighbour})
    engine.api.create_container(IMAGE, "true", name="database")
    others = {github.add_runner(name) for name in (f"{neighbour}-0-1", f"{owner}0-0-1", "gpu-box", "mac")}
    with serve() as child:
        eventually(lambda: ours.isdisjoint(engine.containers()) and len(github.seen("DELETE")) >= 2)
        assert job.runner in github.runners.values()
        job.runner["busy"] = False  # GitHub has missed it at last
        later = github.push()
        eventually(lambda: later.status == 0)
        child.terminate()
        assert child.wait(120) == 0
    assert (sorted(engine.containers()), set(github.runners)) == (sorted([f"{neighbour}-0-1", "database"]), others)


def test_a_job_has_no_token_or_privilege_and_may_finish_after_sigterm(
    serve, github, engine, eventually, host, words, tmp_path
):
    look = "env; cat /proc/[0-9]*/{environ,cmdline} /proc/self/{status,mounts} /opt/kernelgate/guard/*"
    job = github.push(f"{look}; echo; echo looked; ask hold")
    with serve("--gpus", "none") as child:
        eventually(
            lambda: job.ran and b"\nlooked" in engine.api.logs(job.runner["name"]) and len(engine.containers()) == 2
        )
        eventually(lambda: sorted(slot.state for slot in read_status(tmp_path / "state").runners) == ["busy", "idle"])
        status = host.kernelgate("runner", "status", "--state", tmp_path / "state", "--json")
        assert (status.code, status.summary["format"], status.summary["serving"]) == (0, 1, True)
        assert "admitted push of refs/heads/main" in status.stdout
        assert "another `kernelgate runner serve` uses" in host.kernelgate(*words).stderr

        seen = engine.api.logs(job.runner["name"]).decode()
        described = json.dumps([engine.api.inspect_container(name) for name in engine.containers()])
        child.send_signal(signal.SIGTERM)
        eventually(lambda: engine.containers() == [job.runner["name"]])  # the idle one goes at once
        waiting = github.push()
        github.release()
        assert child.wait(120) == 0
    assert (job.ran, job.status, waiting.runner, github.runners) == (["step", "always"], 0, None, {})

    stored = "".join(file.read_text() for file in (tmp_path / "state").rglob("*") if file.is_file())
    assert "ACTIONS_RUNNER_INPUT_JITCONFIG" in described
    assert TOKEN not in seen + described + stored + (tmp_path / "log").read_text()
    for fact in ("Uid:\t1001", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1"):
        assert fact in seen
    assert re.search(r" /opt/kernelgate/guard \w+ ro,", seen)
    assert engine.address.removeprefix("unix://") not in seen
    ignored = int(seen.partition("SigIgn:")[2].split()[0], 16)
    assert not ignored & 1 << signal.SIGINT - 1, "cancelling a job would not reach its step"
