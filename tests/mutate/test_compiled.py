"""All mutants in one simulator build, from the command to the report."""

import json

import pytest

from tests.projects import Folder

KERNEL = """\
__global__ void sum(float* out, const float* x, int n) {
  __shared__ float tile[64];
  const int half = 64 / 2, i = threadIdx.x;
  static_assert(half == 32);
  tile[i] = x[i];
  __syncthreads();
  volatile long left = (x + n) - x;
  while (left) left -= 1;
  if (i < n) out[i] = *(tile + (63 - i));
  if (n > 99) {
    out[i] = x[i] * x[i];
  }
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
"""
TEST = """\
import numpy as np
import pytest
from kernelgate.testing import assert_identical

def check(device, rng, n):
    x, out = rng.standard_normal(64, np.float32), device.output(n, np.float32)
    device.launch("sum", 1, 64, out, device.input(x), n)
    assert_identical(out, x[::-1][:n])

seen = []

@pytest.mark.parametrize("case", ["first", "second"])
def test_whole(device, rng, case):
    assert not seen  # that a case fails after another must kill nothing
    seen.append(case)
    check(device, rng, 64)
"""
CONFIG = """\
archs: {gfx1201: {toolchain: clang}}
suites:
  s:
    path: .
    archs: [gfx1201]
    build: {sources: [sum.cu], kernels: [sum], lock: absent.lock}
    correctness: {tests: [test_sum.py]}
"""


@pytest.fixture
def project(tmp_path):
    folder = Folder(tmp_path / "project")
    for name, text in {"sum.cu": KERNEL, "test_sum.py": TEST, "kernelgate.yml": CONFIG}.items():
        folder.write(name, text)
    return folder


def mutate(project, *words):
    return project.kernelgate("mutate", "gfx1201", "--json", *words)


def results(run):
    return {mutant["change"]: mutant["result"] for mutant in run.summary["mutants"]}


def test_each_kind_of_result(project):
    run = mutate(project)
    found, by_change = results(run), {mutant["change"]: mutant for mutant in run.summary["mutants"]}
    assert (run.code, project.read("sum.cu")) == (1, KERNEL)
    assert (found["drop __syncthreads()"], found["i < n -> true"]) == ("killed", "survived")
    assert found['drop __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront")'] == "equivalent"
    assert "64 / 2 -> 64 * 2" not in found  # a constant
    assert "(x + n) - x -> (x + n) + x" not in found  # it does not compile
    assert by_change["drop left -= 1"]["why"].endswith("by its time limit")
    assert run.summary["unexecuted"] == {"s": {"sum.cu": [11]}}
    assert run.summary["mutants"][0]["result"] == "survived"
    assert 0 < run.summary["score"] < 1
    survivor = by_change["i < n -> true"]
    assert survivor["after"].startswith("if (true) out[i]")
    assert survivor["reproduce"] == "kernelgate mutate gfx1201 --suite s --only sum.cu:9"
    assert "+ if (true) out[i]" in run.stderr
    assert "+ if (true) out[i]" in project.read("evidence/report/changes.md")


def test_an_acceptance_outlasts_moved_lines_and_is_red_when_out_of_date(project):
    def accept(*names):
        section = {"accepted": [{"reason": "no case is ragged", "mutants": [f"sum.cu: sum: {name}" for name in names]}]}
        project.write("kernelgate.yml", f"{CONFIG}    mutate: {json.dumps(section)}\n")

    accept("i < n -> true", "i < n -> i <= n")
    project.write("sum.cu", f"\n\n{KERNEL}")
    run = mutate(project, "--only", "sum.cu:11")
    assert (run.code, results(run)["i < n -> true"], run.summary["score"]) == (0, "accepted", 1)

    accept("i < n -> true", "i < m -> i <= m")
    project.append("test_sum.py", "def test_ragged(device, rng):\n    check(device, rng, 60)")
    run = mutate(project, "--only", "sum.cu:11")
    assert (run.code, run.codes) == (1, ["accepted-mutant-killed", "unused-pattern"])
    assert 'Did you mean "sum.cu: sum: i < n -> i <= n"?' in run.messages


def test_red_tests_kill_nothing(project):
    project.edit("test_sum.py", "x[::-1]", "x")
    run = mutate(project, "--only", "sum.cu:9")
    assert (run.code, run.codes, run.summary["mutants"]) == (1, ["red-before-mutation"], [])
