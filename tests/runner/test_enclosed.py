"""`--container`."""

import json
import os
from dataclasses import replace
from functools import partial

import pytest

from kernelgate.config.archs import ARCHS, Vendor
from kernelgate.config.load import load
from kernelgate.errors import MachineFault, UsageError
from kernelgate.executors import machine, visibility
from kernelgate.executors.base import Card
from kernelgate.plan import Request, plan
from kernelgate.runner import enclosed
from kernelgate.runner.engine import Container


@pytest.fixture
def tasks_for(host, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(host.root)

    def planned(arch="cpu"):
        project = load(host.root / "kernelgate.yml")
        variants = [replace(variant, arch=ARCHS[arch]) for variant in project.variants("cpu", "echo").values()]
        return plan(project, Request(variants, out=tmp_path / "out"))

    return planned


@pytest.fixture
def run(tasks_for, engine, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", engine.address)
    # The test's machine has no bridge network.
    monkeypatch.setattr(enclosed, "ContainerSpec", partial(enclosed.ContainerSpec, network="none"))
    yield lambda arch="cpu": enclosed.run_in_container(tasks_for(arch), ["run", arch, "--container", "--json"])
    assert engine.containers() == []


def test_the_stages_run_in_the_image_and_every_file_is_the_callers(run, host, tmp_path, monkeypatch, capfd):
    if (caller := os.getuid()) == 0:  # then pass for someone else
        caller = 1234
        monkeypatch.setattr(enclosed.os, "getuid", lambda: caller)
        for folder in (host.root, tmp_path / "out", tmp_path / "cache/kernelgate"):
            folder.mkdir(parents=True, exist_ok=True)
            os.chown(folder, caller, -1)
    before = set(tmp_path.rglob("*"))
    host.write("build.sh", 'test -x /home/runner/run.sh && touch made-inside "$KERNELGATE_BUILD/program"')
    assert run() == 0
    assert [stage["status"] for stage in json.loads(capfd.readouterr().out)["stages"]] == ["passed"]
    assert " --container" in (tmp_path / "out/report/report.md").read_text().partition("Reproduce")[2]
    created = set(tmp_path.rglob("*")) - before
    assert {host.root / "made-inside", tmp_path / "out/report/report.md"} <= created
    assert {path.stat().st_uid for path in created} == {caller}


@pytest.fixture
def python_does(monkeypatch):
    return lambda script: monkeypatch.setattr(enclosed, "_SCRIPT", script)


def test_a_red_run_stays_red_and_an_image_that_lacks_a_package_is_a_machine_fault(run, python_does):
    real = enclosed._SCRIPT
    python_does("exit 1")
    assert run() == 1
    python_does(real.replace("python3", "python3 -S"))
    with pytest.raises(MachineFault, match="ended with status 127"):
        run()


def test_ctrl_c_removes_the_container(run, python_does, engine, monkeypatch):
    def interrupted(*_):
        assert len(engine.api.containers()) == 1
        raise KeyboardInterrupt

    python_does("sleep 600")
    monkeypatch.setattr(Container, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run()


def test_the_time_limit_removes_the_container(run, python_does, host):
    python_does("sleep 600")
    host.edit("kernelgate.yml", "[program]", "[program], stage_seconds: 0.01")
    with pytest.raises(MachineFault, match=r"did not end within 0\.04 s"):
        run()


def test_a_gpu_that_is_passed_must_be_used(run, python_does, monkeypatch, tmp_path, capfd):
    monkeypatch.setattr(enclosed, "find_cards", lambda: [Card(vendor=Vendor.AMD, identity="a", arch="gfx1201")])
    monkeypatch.setattr(machine, "LOCK_FOLDER", tmp_path / "locks")
    python_does(f'echo "$@"; ls -d {tmp_path}/locks; echo hidden=$HIP_VISIBLE_DEVICES$ROCR_VISIBLE_DEVICES')
    for name in visibility.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    run("gfx1201")
    assert {"--require=hardware", f"{tmp_path}/locks"} <= set(capfd.readouterr().out.split())
    for name, value, seen in (("ROCR_VISIBLE_DEVICES", "2", "hidden=2"), ("HIP_VISIBLE_DEVICES", "-1", "hidden=-12")):
        monkeypatch.setenv(name, value)
        run("gfx1201")
        assert {"--require=hardware", seen} & set(capfd.readouterr().out.split()) == {seen}


def test_which_cards_go_in():
    h100, igpu = (
        Card(vendor=Vendor.NVIDIA, identity="a", arch="sm_90"),
        Card(vendor=Vendor.AMD, identity="b", arch="gfx1103"),
    )
    chosen = {
        arch: enclosed.choose_cards(ARCHS[arch], [h100, igpu]) for arch in ("sm_90", "sm_70", "sm_120", "gfx1201")
    }
    assert chosen == {"sm_90": [h100], "sm_70": [h100], "sm_120": [], "gfx1201": []}
    with pytest.raises(MachineFault, match="nvidia0 cannot be used: lost"):
        enclosed.choose_cards(ARCHS["sm_90"], [Card(vendor=Vendor.NVIDIA, identity="nvidia0", fault="lost")])


def test_an_arch_with_no_image(tasks_for):
    with pytest.raises(UsageError, match=r"needs archs\.sm_70\.image"):
        enclosed.run_in_container(tasks_for("sm_70"), [])
