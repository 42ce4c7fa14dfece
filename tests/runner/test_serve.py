"""`serve` in trouble: sick GPUs, a sick GitHub, and a runner that misbehaves."""

import os

import pytest

from kernelgate.config.archs import Vendor
from kernelgate.errors import MachineFault, UsageError
from kernelgate.executors.base import Card, Node
from kernelgate.runner import serve
from kernelgate.runner.engine import Engine, Mount
from tests.github.stand_in import DROPPED, REPLY_LOST, error

RADEON = "PCI-0007-00-00"  # as the HIP stand-in has it


def radeon(**fields):
    return Card(vendor=Vendor.AMD, identity=RADEON, arch="gfx1201", **fields)


@pytest.fixture
def health_is(monkeypatch, tmp_path):
    """A script in the place of the health check's Python."""
    script = tmp_path / "bin/python3"
    script.parent.mkdir(mode=0o755)
    monkeypatch.setattr(serve, "OWN_PACKAGE", Mount(script.parent, "/opt/bin"))

    def write(text):
        (new := script.with_name("new")).write_text(f"#!/bin/sh\n{text}\n")
        new.chmod(0o755)
        new.replace(script)

    return write


def test_the_real_health_check_runs_in_the_image_and_the_job_gets_its_device_files(
    serving, github, eventually, tmp_path, request
):
    pytest.importorskip("hip", reason="hip-python has wheels for x86-64 only")
    if os.geteuid():
        pytest.skip("only root can make a device file")
    os.mknod(device := tmp_path / "renderD128", 0o20660, os.makedev(1, 5))  # another /dev/zero
    os.chown(device, 0, 4242)
    (rocm := request.getfixturevalue("_hip_stand_in")).chmod(0o755)
    job = github.push(f"head -c1 {device} || exit 9; ask hold")
    cards = [radeon(nodes=[Node(path=str(device), group=4242)]), Card(vendor=Vendor.AMD, identity="b", arch="gfx90a")]
    with serving(cards=cards, mounts=[f"{rocm}:/opt/rocm"]) as (service, statuses):
        eventually(lambda: job.ran or statuses()[0].state == "out-of-service")
        assert job.ran, statuses()[0].detail
        service.stop()
        github.release()
        eventually(lambda: statuses()[0].state == "stopped")
    assert (job.status, job.runner["labels"], len(statuses())) == (0, ["self-hosted", "gfx1201"], 1)


@pytest.mark.parametrize(
    ("sickness", "reason"),
    [
        ("echo noise; echo 'holds 9 MiB' >&2; exit 1", "status 1: holds 9 MiB"),
        ("sleep 600", "did not end within 0.1 s"),
    ],
)
def test_a_sick_gpu_takes_no_job_until_it_is_well(serving, github, engine, eventually, health_is, sickness, reason):
    health_is(sickness)
    job = github.push()
    with serving(cards=[radeon()], intervals={"health": 0.1 if "sleep" in sickness else 120}) as (service, statuses):
        eventually(lambda: reason in statuses()[0].detail)
        assert (statuses()[0].state, github.seen("POST")) == ("out-of-service", [])
        health_is(f'test "$*" = "-P -m kernelgate.runner.health gfx1201 {RADEON}"')
        vars(service.intervals)["health"] = 120
        eventually(lambda: job.status == 0)
    assert engine.containers() == []


def test_a_gpu_that_is_lost_while_idle_is_withdrawn_and_the_others_serve_on(serving, github, eventually, health_is):
    health_is("true")
    with serving("0", "none", cards=[radeon()], intervals={"renewal": 0.05}) as (service, statuses):
        eventually(lambda: len(github.runners) == 2)
        health_is("echo the GPU is lost; exit 1")
        eventually(lambda: "the GPU is lost" in statuses()[0].detail)
        vars(service.intervals)["renewal"] = 600
        job = github.push()
        eventually(lambda: job.status == 0)
        assert all("plain" in runner["labels"] for runner in list(github.runners.values()))
    assert "plain" in job.runner["labels"]


def test_a_gpu_that_is_missing_at_the_start_serves_once_it_is_back(serving, github, eventually, health_is):
    health_is("true")
    job, cards = github.push(), []
    with serving(RADEON, cards=cards) as (_, statuses):
        eventually(lambda: "is not among this host's GPUs" in statuses()[0].detail)
        cards.append(radeon())
        eventually(lambda: job.status == 0)


def test_failures_of_the_api_back_off_and_a_lost_registration_is_swept(serving, github, eventually):
    github.trouble("POST", error(503, "Unavailable"), DROPPED, REPLY_LOST, error(409, "Conflict"), error(502, "Bad"))
    job, log = github.push(), []
    with serving("none", log=log):
        eventually(lambda: job.status == 0)
    waits = [line.rpartition("Next try in ")[2] for line in log if "unregistered" in line]
    assert (waits, github.runners) == (["0.02 s.", "0.04 s.", "0.08 s.", "0.1 s.", "0.1 s."], {})


def test_a_runner_that_exits_0_without_a_job_is_no_success(serving, github, eventually):
    github.rejects_listeners = True
    with serving("none") as (_, statuses):
        eventually(lambda: "status 0 and no job: Listener exits" in statuses()[0].detail)
    assert (statuses()[0].jobs, github.runners) == (0, {})


def test_a_job_that_ends_before_the_guard_sees_it_is_a_normal_turn(serving, github, eventually):
    mistyped, later, log = github.push(MISTYPED_ACTION="1"), github.push(), []
    with serving("none", log=log) as (_, statuses):
        eventually(lambda: statuses()[0].jobs == 2 and later.status == 0)
    assert (mistyped.ran, mistyped.status) == ([], 102)
    assert not [line for line in log if "out-of-service" in line]


def test_a_runner_that_hangs_after_its_job_is_removed_and_a_long_job_is_not(serving, github, engine, eventually):
    job = github.push("ask hold")
    with serving("none", intervals={"renewal": 0.05}):
        eventually(lambda: len(github.seen(r"GET .*runners/\d+")) >= 2)
        assert engine.containers() == [job.runner["name"]]
        github.runners.clear()
        eventually(lambda: job.runner["name"] not in engine.containers())


def test_a_job_that_is_on_its_way_when_told_to_stop_still_runs(serving, github, engine, eventually):
    with serving("none") as (service, _):
        eventually(lambda: github.seen("/job"))
        [runner] = github.runners.values()
        runner["busy"] = True
        service.stop()
        eventually(lambda: len(github.seen("DELETE")) >= 2)
        job = github.push()
        eventually(lambda: job.status == 0)
    assert engine.containers() == []


def test_an_image_that_is_missing_costs_no_registration(serving, github, host, eventually):
    host.edit("kernelgate.yml", 'plain], image: "localhost/', 'plain], image: "localhost/no-')
    with serving("none") as (_, statuses):
        eventually(lambda: "has no image localhost/no-stand-in:1" in statuses()[0].detail)
    assert not github.seen("POST")


def test_a_token_that_may_not_manage_runners_stops_it_at_once(serving, github):
    github.trouble("runners", error(403, "Resource not accessible"))
    with pytest.raises(UsageError, match="Administration: write"), serving("none"):
        pass


def test_no_engine(tmp_path):
    with pytest.raises(MachineFault, match="is absent or closed to us"):
        Engine(f"unix://{tmp_path}/no")
    with pytest.raises(UsageError, match="expected unix:///PATH"):
        Engine("tcp://127.0.0.1:1")
