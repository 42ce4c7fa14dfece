"""A JIT suite with the real PyTorch, on the `cpu` arch, where its operators stand for kernels."""

import json

import pytest

from tests.projects import Folder

CONFIG = """
archs: {cpu: }
suites:
  sums:
    kind: jit
    path: .
    archs: [cpu]
    routes: {product: ["aten::mv"], plain: ["aten::sum"]}
    build: {sources: [sums.py], packages: [torch]}
    correctness: {tests: [test_values.py], routes: {product: 2, plain: 1}}
    throughput:
      {tests: [test_speed.py], routes: {product: 1, plain: 1}, budget_seconds: 0.001, allow_inconclusive: true}
"""
SUMS = """
import os
import torch
from kernelgate.testing import Arm
from kernelgate.timing import stopwatch

OFF, ON = Arm("off", "plain", {"FAST": None}), Arm("on", "product", {"FAST": "1"})
TAKEN = []
stopwatch.wall_clock = lambda: lambda: sum(TAKEN)
X = torch.arange(12.0, requires_grad=True).reshape(3, 4)

def takes(seconds, result):
    TAKEN.append(seconds)  # the clock moves only when work is done
    return result

def sums(x):
    return takes(1 if os.environ.get("FAST") else 2, _sums(x))

def _sums(x):
    return torch.mv(x, torch.ones(4, dtype=x.dtype)) if os.environ.get("FAST") else x.sum(1)
"""
VALUES = """
import torch
from kernelgate.testing import assert_close, assert_identical
from sums import *

def test_narrow_types_keep_their_bytes(device):
    with device.arm(OFF):
        plain = sums(X.bfloat16())
    with device.arm(ON):
        assert_identical(sums(X.bfloat16()), plain)
    assert_close(X.T.to(torch.float8_e4m3fn), X.T, atol=0)

def test_with_pytorchs_own_assert(device):
    with device.arm(ON):
        torch.testing.assert_close(sums(X), torch.tensor([6.0, 22, 38]))
"""
SPEED = """
from kernelgate.testing import assert_close
from sums import *

def test_speed(device):
    check = lambda out: assert_close(out, [6, 22, 38], atol=0)
    device.time("sums", lambda: sums(X), check=check, baseline=OFF, candidate=ON)
"""


@pytest.fixture
def project(tmp_path):
    folder = Folder(tmp_path)
    for name, text in {
        "kernelgate.yml": CONFIG,
        "sums.py": SUMS,
        "test_values.py": VALUES,
        "test_speed.py": SPEED,
    }.items():
        folder.write(name, text)
    return folder


def test_tensors_callables_and_peers_go_through_every_stage(project):
    peers = 'Peer("einsum", lambda: takes(0.5, torch.einsum("ij->i", X)), check), '
    peers += 'Peer("sum", lambda: takes(4, X.sum(1)), check, "plain")'
    project.edit("test_speed.py", "candidate=ON", f"candidate=ON, peers=lambda: [{peers}]")
    project.edit("test_speed.py", "import assert_close", "import Peer, assert_close")
    run = project.run("cpu")
    assert (run.code, run.stages["throughput"]) == (0, ("passed", "hardware"))
    timed = [each["name"].split("/")[-2] for each in run.summary["benchmarks"]]
    assert (set(timed), timed.count("sums")) == ({"sums", "sums against einsum", "sums against sum"}, 2)
    rows = json.loads(project.read("evidence/*/*/throughput-hardware/samples.json"))["rows"]
    assert [row["ratio"] for row in rows] == pytest.approx([0.5, 2, 0.25])
    assert "torch==" in project.read("evidence/report/report.md")


def test_a_silent_fallback_is_red(project):
    project.edit("sums.py", 'get("FAST") else x.sum', 'get("FASTER") else x.sum')
    assert project.run("cpu").codes == ["wrong-route"] * 2
