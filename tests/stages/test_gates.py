"""The gates as the pure functions that they are."""

import pytest

from kernelgate.config.schema import CaseStage, TimedStage
from kernelgate.evidence.cases import Case, Result
from kernelgate.evidence.cell import Cell, Level, Stage
from kernelgate.evidence.manifest import Binary, Build, Kernel, Role
from kernelgate.evidence.rows import Row, Samples
from kernelgate.stages.cases import judge_cases
from kernelgate.stages.kernels import judge_kernels
from kernelgate.stages.rows import judge_rows

CELL = Cell(arch="sm_90", suite="s", stage=Stage.CORRECTNESS, level=Level.HARDWARE)


def codes(problems):
    return [problem.code for problem in problems]


def binary(*names, role=Role.MACHINE_CODE):
    kernels = [Kernel(name=name, symbol=name, shared_bytes=0, max_threads=1, parameter_bytes=()) for name in names]
    return Binary(file="f", role=role, sha256="", size_bytes=0, kernels=kernels)


@pytest.mark.parametrize(
    ("binaries", "expected"),
    [
        ([binary("a"), binary("b"), binary("a", "b", role=Role.PTX)], []),
        ([binary("a"), binary("b", role=Role.SIMULATOR)], ["missing-kernel"]),
        ([binary("a", "b", "c")], ["unexpected-kernel"]),
        ([binary("a", "b"), binary("b")], ["duplicate-kernel"]),
        ([binary()], ["missing-kernel"] * 2),
    ],
)
def test_kernels(binaries, expected):
    assert codes(judge_kernels(Build(compiler=None, binaries=binaries), ["a", "b"])) == expected


RAN = Case("ran", "", Result.PASSED, properties=(("route", "new"), ("route", "new")))
SKIPPED = Case("skipped[1]", "", Result.SKIPPED)
SKIP = {"case": "skipped[*]", "reason": "why"}


@pytest.mark.parametrize(
    ("cases", "declared", "expected"),
    [
        ([RAN], {"routes": {"new": 1}, "cases": 1}, []),
        ([RAN], {}, ["route-count"]),
        ([RAN], {"routes": {"new": 2}}, ["route-count"]),
        ([RAN], {"routes": {"new": 1}, "cases": 2}, ["case-count"]),
        ([RAN], {"routes": {"new": 1}, "full_routes": {"new": 1}}, ["route-count"]),
        ([], {}, ["no-cases"]),
        ([RAN, SKIPPED], {"routes": {"new": 1}}, ["undeclared-skip"]),
        ([RAN, SKIPPED], {"routes": {"new": 1}, "skips": [SKIP]}, []),
        ([RAN, SKIPPED], {"routes": {"new": 1}, "skips": [SKIP | {"archs": ["sm_70"]}]}, ["undeclared-skip"]),
        ([SKIPPED], {"skips": [SKIP]}, ["no-cases"]),
    ],
)
def test_cases(cases, declared, expected):
    assert codes(judge_cases(cases, CaseStage.model_validate(declared), CELL, None)) == expected


def row(seconds, route="new", flops=None):
    baseline = Samples(arm="off", route="old", seconds=(1, 1))
    return Row(
        name="r", baseline=baseline, candidate=Samples(arm="on", route=route, seconds=(seconds,) * 2), flops=flops
    )


@pytest.mark.parametrize(
    ("rows", "floor", "expected"),
    [
        ([row(1.009)], None, []),
        ([row(1.011)], None, ["slower"]),
        ([], None, ["no-rows"]),
        ([row(1), row(1)], None, ["duplicate-row"]),
        ([row(0.5, flops=1e12)], {"speedup": 2, "tflops": 2}, []),
        ([row(0.51, flops=1e12)], {"speedup": 2, "tflops": 2}, ["floor"] * 2),
        ([row(0.51)], {"speedup": 2, "device": "H200"}, []),
        ([row(0.1)], {"tflops": 2}, ["floor"]),
        ([row(0.1, route=None)], {"speedup": 2}, ["floor"]),
        ([row(0.1)], {"speedup": 2, "row": "gone"}, ["missing-row"]),
    ],
)
def test_rows(rows, floor, expected):
    declared = TimedStage.model_validate({"floors": [{"row": "r", "device": "H100"} | floor] if floor else []})
    assert codes(judge_rows(rows, declared, "NVIDIA H100 80GB HBM3", complete=True)) == expected
