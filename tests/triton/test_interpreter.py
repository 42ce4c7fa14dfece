"""The tests of `project/` in the interpreter, under each supported Triton, and on a GPU if there is one."""

import os
import subprocess
import sys
from importlib import metadata

import pytest
from junitparser import JUnitXml

from kernelgate.config.archs import ARCHS
from kernelgate.executors.machine import probe
from kernelgate.executors.triton import SUPPORTED
from tests.projects import Folder

# What the message of each case in test_faults.py must hold. A text in braces is the comment on the line to be named.
FAILED = {
    "a_load_past_the_end": '{the load}: a load is out of bounds: it reaches byte 60 of "x", which has 60 bytes',
    "a_load_before_the_start": "{the load}: a load is out of bounds: it reaches byte -4",
    "a_store_past_the_end": "{the store}: a store is out of bounds",
    "a_load_that_lands_in_another_tensor": "{the load}: a load is out of bounds",
    "a_finding_that_the_test_catches": "{the load}: a load is out of bounds",
    "an_output_that_is_not_written": "nan",
    "an_atomic_past_the_end": "{the atomic}: an atomic is out of bounds",
    "a_false_assumption": "{the assumption}: tl.assume",
    "the_last_configuration_is_wrong": "with autotune configuration 3",
    "too_much_shared_memory": "out of resource: shared memory",
}
NOT_MEASURED = {
    "too_many_steps": "over 2,000 steps",
    "too_many_programs": "over 2,000 steps",
    "too_large_a_tensor": "over 4,194,304 elements",
    "inline_assembly": "{the assembly}: inline assembly",
    "torch_compile": "torch.compile",
    "a_timing": "it times a kernel",
    "autocast": "torch.autocast",
    "a_failure_that_is_expected_on_a_gpu": "it is marked xfail",
}


@pytest.fixture
def project(tmp_path):
    return Folder.copy("tests/triton/project", tmp_path / "project")


def results(project):
    cases = (case for suite in JUnitXml.fromfile(project.root / "evidence/report/junit.xml") for case in suite)
    return {case.name.removeprefix("test_"): case.result for case in cases}


@pytest.mark.parametrize(("version", "arch"), list(zip(SUPPORTED, ["sm_90", "gfx942"] * 2, strict=True)))
def test_what_is_right_passes_and_what_is_wrong_does_not(project, tmp_path, version, arch):
    if not metadata.version("triton").startswith(f"{version}."):
        install = ["install", "-q", "--no-deps", "--no-compile", "--target", tmp_path / "site", f"triton=={version}.*"]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
        project.env["PYTHONPATH"] = os.pathsep.join([str(tmp_path / "site"), project.environment.get("PYTHONPATH", "")])
    run = project.run(arch)
    stages = {s["suite"]: (s["status"], s["level"]) for s in run.summary["stages"] if s["stage"] == "correctness"}
    assert stages == {"language": ("passed", "simulated"), "faults": ("failed", "simulated")}
    assert f"triton {version}" in project.read("evidence/report/report.md")

    numbered = enumerate(project.read("test_faults.py").splitlines(), 1)
    lines = {line.partition("  # ")[2]: f"test_faults.py:{number}" for number, line in numbered}
    found, failed = results(project), FAILED | ({"too_high_a_grid": "allows 65,535"} if arch == "sm_90" else {})
    for kind, expected in (("Failure", failed), ("Skipped", NOT_MEASURED)):
        for name, text in expected.items():
            [result] = found[name]
            assert type(result).__name__ == kind, name
            assert text.format_map(lines) in result.message


def test_a_gpu_agrees(project):
    if not probe(ARCHS["sm_90"]).gpu:
        pytest.skip("needs an sm_90 GPU")
    project.env.clear()
    run = project.run("sm_90", "--suite", "language", "--require", "hardware")
    assert run.code == 0, run.stderr
