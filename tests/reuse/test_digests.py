"""A kernel's digest changes with all that it runs or reads, and not with its neighbours or its place."""

import pytest

from kernelgate.binaries import listings
from kernelgate.binaries.digests import kernel_digests
from kernelgate.reuse import python_source
from kernelgate.reuse.dependencies import Kernels

SOURCE = """
__constant__ float table[4] = {1, 2, 3, 4};
__device__ __attribute__((noinline)) float twice(float x) { return x * 2; }
__global__ void plain(float* x) { x[0] = 1; }
__global__ void __launch_bounds__(64) user(float* x) {
  const float own[40] = {5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  x[0] = twice(table[threadIdx.x]) + own[threadIdx.y];
}
"""
EDITS = {
    ("__constant__", "// A comment.\n__constant__"): set(),
    ("x[0] = 1;", "for (int i = 0; i < x[1]; ++i) x[i] = x[i + 9] / 3;"): {"plain"},
    ("{1, 2, 3, 4}", "{1, 2, 3, 5}"): {"user"},
    ("{5, 6, 7", "{5, 6, 0"): {"user"},
    ("x * 2", "x * 3"): {"user"},
    ("(64)", "(128)"): {"user"},
}


@pytest.mark.parametrize("arch", ["gfx1201", "gfx942", "sm_70", "sm_90"])
def test_machine_code_and_ptx(arch, compile_for):
    def digests(text):
        file = compile_for(arch, text)
        return [kernel_digests(own) for own in (file, file.with_suffix(".ptx")) if own.exists()]

    before = digests(SOURCE)
    for (old, new), expected in EDITS.items():
        for form, (was, now) in enumerate(zip(before, digests(SOURCE.replace(old, new)), strict=True)):
            changed = {name for name in was if was[name] != now[name]}
            has_all_data = arch.startswith("sm_") and form == 0 and "{" in old  # a cubin does not say who reads what
            assert changed >= expected if has_all_data else changed == expected, (new, form)


def test_a_brace_of_inline_assembly_does_not_end_a_function():
    ptx = ".func f()\n{\nret %d;\n}\n.entry a()\n{\n{\nnop;\n}\ncall f;\n}\n.entry b()\n{\nret;\n}\n"
    before, after = listings.of_ptx(ptx % 1), listings.of_ptx(ptx % 2)
    assert (before["a"] != after["a"], before["b"] == after["b"]) == (True, True)


def test_the_numbers_that_nvcc_draws_for_a_compile_do_not_count():
    ptx = ".entry _ZN40_GLOBAL__N__{0}_4_a_cu_{1}_{2}1kEi(.param .u32 _GLOBAL__N__{0}_4_a_cu_{1}_{2}_0)\n{{\nret;\n}}\n"
    first, second = ptx.format("9244a1ff", "d92040fd", 201), ptx.format("0badf00d", "1fba42ee", 193)
    assert listings.of_ptx(first) == listings.of_ptx(second)


TRITON = """
import triton

@triton.jit
def helper(x):
    return x + 1

@triton.jit
def passed(x):
    return x + 2

@triton.jit
def first(x):
    helper(x)

@triton.jit
def second(x, function):
    function(x + 3)

def run(x):
    first[(1,)](x)
    second[(1,)](x, passed)
"""


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("def run(x):", "# A comment.\ndef run( x ):", set()),
        ("x + 1", "x + 9", {"first"}),
        ("x + 3", "x + 9", {"second"}),
        ("x + 2", "x + 9", {"first", "second"}),  # host code may pass it to any kernel
        ("@triton.jit\ndef first", "@triton.autotune([])\n@triton.jit\ndef first", {"first", "second"}),
    ],
)
def test_triton(old, new, changed):
    def depends(text, kernel):
        module = python_source.read(text.encode(), has_triton=True)
        kernels = Kernels({}, [module])
        return module.host, kernels.with_callees({kernel, *kernels.beyond_launches})

    assert {k for k in ("first", "second") if depends(TRITON, k) != depends(TRITON.replace(old, new), k)} == changed
