"""The gates as the pure functions that they are."""

import pytest

from kernelgate.config.build import BuildStage
from kernelgate.config.schema import CaseStage
from kernelgate.evidence.cases import Case, Result
from kernelgate.evidence.cell import Cell, Level, Stage
from kernelgate.evidence.manifest import Binary, Build, Kernel, Role
from kernelgate.stages.cases import judge_cases
from kernelgate.stages.kernels import judge_kernels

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
    assert (
        codes(judge_kernels(Build(compiler=None, binaries=binaries).kernels, BuildStage(sources=["a.cu"]), ["a", "b"]))
        == expected
    )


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
