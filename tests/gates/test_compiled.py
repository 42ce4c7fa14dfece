"""The gates on what Triton compiles, and on the kernels in its sources."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from kernelgate.config.load import load
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cases import Case, Result
from kernelgate.evidence.cell import Level, Problem
from kernelgate.evidence.manifest import Binary, Build, Compiler, Counts, Evidence, Kernel, Resources, Role
from kernelgate.evidence.outcome import Expectations, Outcome
from kernelgate.executors.triton import require_supported
from kernelgate.executors.triton.sources import kernel_names
from kernelgate.formats import stage_folder
from kernelgate.gates.against import compare_with_base
from kernelgate.gates.cases import judge_cases, judge_counts
from kernelgate.gates.compiled import judge_compiled
from kernelgate.plan import Request, plan
from tests.projects import REPOSITORY

SMALL, LARGE, OTHER = "add(BLOCK=16)", "add(BLOCK=64)", "add(BLOCK=32)"
LOCKED = {
    symbol: Resources(registers=registers, shared_bytes=0, code_bytes=100)
    for symbol, registers in ((SMALL, 20), (LARGE, 40))
}


def compiled(registers):
    figures = {"shared_bytes": 0, "max_threads": 128, "parameter_bytes": (), "code_bytes": 100}
    kernels = [Kernel(name=s.partition("(")[0], symbol=s, registers=n, **figures) for s, n in registers.items()]
    binary = Binary(file="a.cubin", role=Role.MACHINE_CODE, sha256="", size_bytes=1000, kernels=kernels)
    return Build(compiler=Compiler(name="triton", version="3.9.0"), binaries=[binary])


@pytest.fixture
def codes(wrapped):
    def judge(registers, level=Level.SIMULATED, *, is_whole=True, compiler="triton 3.9.0", **gates):
        build = {"sources": ["source"], "packages": ["triton"], "lock": "kernels.lock", **gates}
        wrapped.declare("sm_90", build=build, correctness={"pytest": []})
        [variant] = load(wrapped.root / "kernelgate.yml").all_variants
        outcome = Outcome(level, expectations=Expectations(locked={compiler: LOCKED} if compiler else {}))
        findings = judge_compiled(variant, compiled(registers), outcome, is_whole=is_whole)
        return [finding.code for finding in findings if isinstance(finding, Problem)]

    return judge


def test_a_simulated_run_is_held_to_each_specialization(codes):
    assert codes({SMALL: 20, LARGE: 40}) == []
    assert codes({SMALL: 40, LARGE: 40}) == ["resource-growth"]
    assert codes({SMALL: 20, OTHER: 20}) == ["stale-lock", "unlocked-kernel"]
    assert codes({SMALL: 20}, is_whole=False) == []
    assert codes({SMALL: 20}, compiler=None) == ["no-lock"]


def test_a_gpu_may_launch_other_specializations_within_the_functions_figures(codes):
    assert codes({OTHER: 40}, Level.HARDWARE) == []
    assert codes({OTHER: 60}, Level.HARDWARE) == ["resource-growth"]
    assert codes({"sub(BLOCK=16)": 20}, Level.HARDWARE) == ["unlocked-kernel"]


def test_another_tritons_figures_gate_only_the_functions(codes):
    assert codes({OTHER: 200}, compiler="triton 3.6.0") == []
    assert codes({"sub(BLOCK=16)": 20}, compiler="triton 3.6.0") == ["unlocked-kernel"]


def test_counts_and_size(codes):
    assert codes({SMALL: 20, LARGE: 40}, counts={"add": 3}, size={"bytes": 999}) == ["kernel-count", "size-budget"]


def test_helpers_are_no_kernels(tmp_path):
    source = """
import triton
@triton.jit
def stores(x): tl.store(x, 1)
@triton.jit
def doubles(x): return 2 * x
@triton.autotune([], [])
@triton.jit(debug=True)
def outer(x): stores(x); both(x)
@triton.jit
def both(x): pass
@numba.jit
def on_the_host(x): both[(1,)](x)
"""
    (file := tmp_path / "ops.py").write_text(source)
    assert kernel_names([file]) == ("both", "outer")
    file.write_text(source + "def (")
    with pytest.raises(GateError, match=r"ops\.py is not valid Python"):
        kernel_names([file])


@pytest.mark.parametrize("version", ["3.5.1", "3.10.0", "4.6.0"])
def test_an_untested_triton_is_refused(version):
    require_supported("3.6.0+git1234")
    with pytest.raises(MachineFault, match=r"works with 3\.6 to 3\.9"):
        require_supported(version)


def test_a_case_that_was_not_measured_is_listed_and_is_no_pass(wrapped):
    [variant] = load(wrapped.declare(correctness={"pytest": []}).root / "kernelgate.yml").all_variants
    passed = Case("a", "", Result.PASSED, properties=(("route", "fast"),))
    large, section = passed._replace(name="b").unmeasured("too large"), variant.entry.correctness
    assert list(judge_cases([passed, large], section, "sm_90", None)) == ["b, beyond the simulator: too large"]
    assert list(judge_cases([large], section, "sm_90", None))[-1].code == "no-cases"
    counts = Counts(cases=2, routes={"fast": 2}, full_routes=None)
    assert not list(judge_counts(counts, [passed, large], Level.SIMULATED))
    assert [problem.code for problem in judge_counts(counts, [large, large], Level.SIMULATED)] == ["route-count"]


PASSED = Case("a", "", Result.PASSED)
FAILED, SKIPPED = (PASSED._replace(result=result) for result in (Result.FAILED, Result.SKIPPED))


@pytest.fixture
def compared(wrapped):
    """Each side is a case, and the specializations that it launched."""
    wrapped.declare("sm_90", build={"sources": ["source"], "packages": ["triton"]}, correctness={"pytest": []})
    *_, task = plan(load(wrapped.root / "kernelgate.yml"), Request())
    task = replace(task, at_base=task, base=SimpleNamespace(ref="main", commit="c"))
    stored = stage_folder.read_folder(REPOSITORY / "tests/stored/format_1/equivalence").manifest
    built = Build(compiler=None, binaries=(), packages=["triton==3.9.0"], functions=["add", "sub"])

    def compare(before, now, functions=built.functions):
        old, new = (compiled(dict.fromkeys(symbols, 20)) if symbols else None for _, *symbols in (before, now))
        at_base = Evidence(stored.model_copy(update={"cell": task.cell(), "compiled": old}), before[:1])
        outcome = Outcome(Level.SIMULATED, build=built.model_copy(update={"functions": functions}), cases=now[:1])
        outcome.compiled = dict.fromkeys(new.binaries if new else (), b"")
        compare_with_base(task, outcome, built, at_base)
        return [(change.verb, change.kernel.title) for change in outcome.against.kernels], outcome

    return compare


@pytest.mark.parametrize("case", [FAILED, SKIPPED], ids=lambda case: case.result)
@pytest.mark.parametrize("reached", [[SMALL], []], ids=["some", "none"])
def test_a_specialization_that_a_case_did_not_reach_is_neither_removed_nor_added(compared, case, reached):
    whole, short = [PASSED, SMALL, LARGE], [case, *reached]
    for sides, where in (((whole, short), "now"), ((short, whole), "at main")):
        changes, outcome = compared(*sides)
        assert (changes, outcome.against.unchanged_kernels) == ([], len(reached))
        [gap] = outcome.not_measured
        assert (LARGE in gap, f"not reached {where}" in gap) == (True, True)


def test_a_size_is_not_compared_with_less_than_the_whole_in_silence(compared):
    whole, short = [PASSED, SMALL, LARGE], [FAILED, SMALL]
    assert compared(whole, whole)[1].size_base.name == "main"
    assert compared(whole, short)[1].size_base is None
    assert compared(short, whole)[1].size_base.name == "main (where some cases do not pass)"


def test_a_specialization_is_removed_if_the_cases_pass_without_it_or_its_function_is_gone(compared):
    assert compared([PASSED, SMALL, LARGE], [PASSED, SMALL])[0] == [("removed", LARGE)]
    assert compared([PASSED, SMALL, "sub(N=1)"], [FAILED], ["add"])[0] == [("removed", "sub(N=1)")]
