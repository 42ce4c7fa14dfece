"""Mutants of a Triton kernel, under the project's own pytest and with no GPU."""

KERNEL = """\
import torch
import triton
import triton.language as tl

@triton.jit
def doubled(x):
    return x + x

@triton.jit
def scale_kernel(x, out, n, BLOCK: tl.constexpr, NEGATE: tl.constexpr):
    i = tl.arange(0, BLOCK)
    _ = tl.zeros((2, BLOCK), tl.int32).reshape(2 * BLOCK)  # a mutant of this does not compile
    value = doubled(tl.load(x + i))
    if NEGATE:
        value = -value
    tl.store(out + i, value, mask=i < n)
    tl.minimum(i, n)

def scale(x):
    out = torch.empty_like(x)
    scale_kernel[(1,)](x, out, len(x), 64, False)
    return out
"""
TEST = """\
import torch
from ops import scale

def test_whole():
    x = torch.arange(64.0, device="cuda")
    assert torch.equal(scale(x), 2 * x)
"""


def test_each_kind_of_result(wrapped):
    wrapped.write("ops.py", KERNEL)
    wrapped.write("test_ops.py", TEST)
    build = {"sources": ["ops.py"], "packages": ["torch", "triton"]}
    wrapped.declare("sm_90", build=build, correctness={"pytest": ["test_ops.py", "-n", "2"]})
    run = wrapped.kernelgate("mutate", "sm_90", "--json")
    assert {mutant["change"]: mutant["result"] for mutant in run.summary["mutants"]} == {
        "x + x -> x - x": "killed",
        "x + i -> x - i": "killed",
        "out + i -> out - i": "killed",
        "drop tl.store(out + i, value, mask=i < n)": "killed",
        "i < n -> i <= n": "survived",
        "i < n -> True": "survived",
        "drop tl.minimum(i, n)": "equivalent",
        "tl.minimum(i, n) -> tl.maximum(i, n)": "equivalent",
    }, run.messages
    assert (run.code, run.summary["unexecuted"], wrapped.read("ops.py")) == (1, {"s": {"ops.py": [15]}}, KERNEL)
