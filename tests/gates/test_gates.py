"""The gates as the pure functions that they are."""

import pytest

from kernelgate.binaries.names import kernel_name
from kernelgate.config.build import BuildStage, Slack
from kernelgate.config.load import load
from kernelgate.config.stages import CaseStage
from kernelgate.evidence.cases import Case, Result
from kernelgate.evidence.cell import Level, Problem
from kernelgate.evidence.manifest import Binary, Build, Kernel, Resources, Role
from kernelgate.evidence.outcome import Expectations
from kernelgate.gates.build import judge_build, judge_kernels, judge_lock, judge_log, resources_of
from kernelgate.gates.cases import judge_cases, judge_counts


def codes(problems):
    return [problem.code for problem in problems if isinstance(problem, Problem)]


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
        codes(judge_kernels(Build(compiler=None, binaries=binaries), BuildStage(sources=["a.cu"]), ["a", "b"]))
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
    stage = CaseStage.model_validate(declared)
    assert (
        codes([*judge_cases(cases, stage, "sm_90", None), *judge_counts(stage.counts, cases, Level.HARDWARE)])
        == expected
    )


def kernels(*symbols, arch="gfx90a"):
    sizes = {"shared_bytes": 0, "max_threads": 1, "parameter_bytes": (), "code_bytes": 100}
    return [Kernel(name=kernel_name(symbol), symbol=symbol, arch=arch, **sizes) for symbol in symbols]


@pytest.mark.parametrize(
    ("found", "gates", "declared", "expected"),
    [
        (kernels("fa_1", "gemm", "gemm"), {"within": ["fa_*"]}, ["fa_1"], []),
        (kernels("fa_1", "fa_2", "gemm"), {"within": ["fa_*"]}, ["fa_1"], ["unexpected-kernel"]),
        (kernels("fa_1", "fa_softcap"), {"forbidden": ["*softcap*"]}, None, ["forbidden-kernel"]),
        (kernels("gemm"), {"counts": {"fa_*": 0}}, None, []),
        (kernels("fa_1"), {"counts": {"fa_*": 0}}, None, ["kernel-count"]),
        (kernels("fa_1", "fa_1"), {"counts": {"fa_*": 2}}, None, ["kernel-count"]),
        (kernels("_Z1kf", "_Z1kd"), {}, ["k"], []),
        (kernels("k", arch="gfx90a:xnack+") + kernels("k", arch="gfx90a:xnack-"), {"counts": {"k": 1}}, ["k"], []),
    ],
)
def test_patterns_in_a_large_library(found, gates, declared, expected):
    build = Build(compiler=None, binaries=[binary().model_copy(update={"kernels": found})])
    assert codes(judge_kernels(build, BuildStage(sources=["a.cu"], **gates), declared)) == expected


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ({}, []),
        ({"registers": 48, "code_bytes": 110, "spill_bytes": 0}, []),
        ({"registers": 49}, ["resource-growth"]),
        ({"code_bytes": 111}, ["resource-growth"]),
        ({"shared_bytes": 1}, ["resource-growth"]),
        ({"spill_bytes": 12}, ["resource-growth"]),
    ],
)
def test_growth_within_the_slack_and_an_existing_spill_pass(now, expected):
    then = Resources(registers=40, shared_bytes=0, stack_bytes=8, spill_bytes=8, code_bytes=100)
    assert codes(judge_lock({"k": then.model_copy(update=now)}, "c", {"c": {"k": then}}, Slack())) == expected


def test_the_lock_tells_overloads_apart_and_misses_no_kernel():
    found = resources_of(kernels("_Z1kf", "_Z1kd", "kk", "other"), ["k*"])
    assert list(found) == ["k(float)", "k(double)", "kk"]
    assert codes(judge_lock(found, "c", {"c": {"kk": found["kk"]}}, Slack())) == ["unlocked-kernel"] * 2


def test_a_wgmma_that_ptxas_has_serialised_is_a_doubt():
    warning = (
        "ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async instructions are serialized due to "
        "insufficient register resources for the wgmma pipeline in the function '_Z4gemmILi64EEvPf'"
    )
    [doubt] = judge_log(f"ptxas info    : Used 168 registers\n{warning}\n")
    assert (doubt.code, "of gemm<64>, due to insufficient" in doubt.message) == ("serialised-wgmma", True)


def test_so_is_the_one_warning_that_ptxas_words_differently():
    [doubt] = judge_log(
        "wgmma.mma_async instructions are serialized due to insufficient register resources for the function 'k'"
    )
    assert doubt.message.endswith("of k, due to insufficient register resources.")


@pytest.mark.parametrize("key", ["within", "must_launch"])
def test_a_pattern_that_gates_no_kernel(wrapped, key):
    [variant] = load(
        wrapped.declare(build={"sources": ["source"], key: ["a*", "typo*"]}).root / "kernelgate.yml"
    ).all_variants
    findings = judge_build(variant, Build(compiler=None, binaries=[binary("add")]), Expectations(), None)
    assert [found.message[:25] for found in findings if isinstance(found, Problem)] == [
        f'"{key}" names "typo*", and'[:25]
    ]
