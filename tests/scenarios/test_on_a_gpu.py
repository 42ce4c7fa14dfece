"""The CMake and Triton examples, where there is an sm_90 GPU."""

import pytest

from kernelgate.config.archs import ARCHS
from kernelgate.executors.machine import probe
from tests.projects import Folder


@pytest.mark.parametrize(
    ("example", "file", "old", "new"),
    [
        ("cmake_cuda", "row_sum.cu", "columns % 4 == 0", "columns % 4 == 4"),
        ("triton_norm", "norm.py", "and x.is_contiguous()", "and not x.is_contiguous()"),
    ],
)
def test_all_four_stages_pass_and_a_silent_fallback_is_red(tmp_path, example, file, old, new):
    if not probe(ARCHS["sm_90"]).gpu:
        pytest.skip("needs an sm_90 GPU")
    project = Folder.copy(f"examples/{example}", tmp_path / example)
    project.env.clear()
    run = project.run("sm_90", "--require", "hardware")
    assert [status for status, _ in run.stages.values()] == ["passed"] * 4, run.stderr
    print(project.read("evidence/report/report.md"))
    project.edit(file, old, new)
    run = project.run("sm_90", "--require", "hardware")
    assert [status for status, _ in run.stages.values()] == ["passed", "failed", "failed", "not-run"]
    assert "wrong-route" in run.codes
