"""`hardware` means that the GPU did work. The driver and CUPTI are stand-ins here."""

import subprocess
from pathlib import Path

import pytest

from kernelgate import pipeline
from kernelgate.config.load import load
from kernelgate.evidence.cell import Level
from kernelgate.evidence.manifest import Gpu
from kernelgate.executors import machine
from kernelgate.plan import Request

SANITIZER = """#!/bin/sh
while case $1 in --*) true ;; *) false ;; esac; do
  case $1 in --log-file=*) log=${1#*=} ;; esac
  shift
done
[ $KERNELGATE_CASE = good ] && : > $log || echo "========= Error: Race reported between Write access" > $log
exec "$@"
"""


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("driver"), Path(__file__).with_name("witnessed.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "libcupti.so"], check=True)
    subprocess.run(["cc", "-DPROGRAM", source, "-ldl", "-o", folder / "program"], check=True)
    (folder / "compute-sanitizer").write_text(SANITIZER)
    (folder / "compute-sanitizer").chmod(0o755)
    return folder


@pytest.fixture
def correctness(wrapped, tools, monkeypatch):
    monkeypatch.setenv("KERNELGATE_CUPTI", str(tools / "libcupti.so"))
    monkeypatch.setenv("PATH", str(tools), prepend=":")

    def run(arch, **stage):
        gpu = Gpu(arch=arch, name="card", driver="1", index=0, identity=wrapped.root.parent.name)
        monkeypatch.setattr(machine, "probe", lambda _: machine.Executor(Level.HARDWARE, (gpu,)))
        project = load(wrapped.declare(arch, correctness={"each": "a", **stage}).root / "kernelgate.yml")
        return pipeline.run(project, project.arch(arch), Request(), lambda *_: None)[-1].manifest

    return run


@pytest.mark.parametrize(
    ("arch", "command", "level", "codes", "is_unknown"),
    [
        ("sm_90", "program cuInit cuLaunchKernel", "hardware", [], False),
        ("sm_90", "program cuInit cuMemAlloc_v2 cuLaunchHostFunc", "built", ["no-gpu-work"], False),
        ("sm_90", "true", "built", ["no-gpu-work"], False),
        ("sm_90", "REFUSE=1 program cuLaunchKernel", "hardware", [], True),
        ("gfx942", "true", "hardware", [], True),
    ],
)
def test_a_launch_is_seen_or_missed_or_cannot_be_watched(correctness, arch, command, level, codes, is_unknown):
    manifest = correctness(arch, command=command)
    assert (manifest.cell.level, [problem.code for problem in manifest.problems]) == (level, codes)
    assert any("whether the GPU did any work" in gap for gap in manifest.not_measured) is is_unknown


def test_a_sanitizer_s_finding_makes_its_case_red(correctness):
    command = '[ -z "$CUDA_INJECTION64_PATH" ] || program cuLaunchKernel'
    [problem] = correctness("sm_90", each=["good", "racy"], command=command, sanitize=["racecheck"]).problems
    assert (problem.code, problem.message[:37]) == ("sanitizer", "racy: racecheck: Error: Race reported")
    assert "racecheck, because" in str(correctness("gfx942", command="true", sanitize=["racecheck"]).not_measured)
