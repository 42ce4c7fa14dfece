"""None of these tests may pass in the interpreter. A comment marks each line that a finding must name."""

import contextlib

import pytest
import torch
import triton
import triton.language as tl


def ones(count):
    return torch.ones(count, device="cuda")


@triton.jit
def read(pointers):
    return tl.load(pointers)  # the load


@triton.jit
def copy_kernel(x, out, shift):
    at = tl.program_id(0) * 4 + tl.arange(0, 4)
    tl.store(out + at, read(x + at + shift))  # the store


def test_a_load_past_the_end():
    copy_kernel[(4,)](ones(15), ones(16), 0)


def test_a_load_before_the_start():
    copy_kernel[(1,)](ones(4), ones(4), -1)


def test_a_store_past_the_end():
    copy_kernel[(4,)](ones(16), ones(15), 0)


def test_a_load_that_lands_in_another_tensor():
    x, out = ones(4), ones(4)
    copy_kernel[(1,)](x, out, (out.data_ptr() - x.data_ptr()) // 4)


def test_a_finding_that_the_test_catches():
    with contextlib.suppress(Exception):
        copy_kernel[(4,)](ones(15), ones(16), 0)


def test_an_output_that_is_not_written():
    out = torch.empty(8, device="cuda")
    copy_kernel[(1,)](torch.zeros(4, device="cuda"), out, 0)
    assert not out.any()


@triton.jit
def count_kernel(out):
    tl.assume(tl.program_id(0) < 3)  # the assumption
    tl.atomic_add(out + tl.program_id(0), 1.0)  # the atomic


def test_an_atomic_past_the_end():
    count_kernel[(3,)](ones(2))


def test_a_false_assumption():
    count_kernel[(4,)](ones(4))


@triton.autotune([triton.Config({"block": size}) for size in (16, 32, 8)], [])
@triton.jit
def tuned_kernel(out, block: tl.constexpr):
    tl.store(out + tl.arange(0, block), 0.0, tl.arange(0, block) < 16)


def test_the_last_configuration_is_wrong():
    tuned_kernel[(1,)](out := ones(16))
    assert not out.any()


@triton.jit
def hungry_kernel(a, out):
    tile = tl.load(a + tl.arange(0, 16)[:, None] * 2048 + tl.arange(0, 2048)[None, :])
    other = tl.load(a + tl.arange(0, 2048)[:, None] * 16 + tl.arange(0, 16)[None, :])
    tl.store(out, tl.sum(tl.dot(tile, other, input_precision="tf32")))


def test_too_much_shared_memory():
    hungry_kernel[(1,)](ones(32768), ones(1), num_warps=8)


@triton.jit
def endless_kernel(flag):
    while tl.load(flag) > 0:
        pass


def test_too_many_steps():
    endless_kernel[(1,)](ones(1))


def test_too_many_programs():
    endless_kernel[(1 << 30,)](ones(1) - 1)


def test_too_high_a_grid():
    endless_kernel[(1, 1 << 16)](ones(1) - 1)


def test_too_large_a_tensor():
    with pytest.raises(BaseException):  # noqa: B017, PT011
        torch.randn(1 << 20, 1 << 20, device="cuda")
    pytest.fail("it went on")


@triton.jit
def assembly_kernel(x):
    move: tl.constexpr = "v_mov_b32 $0, $1" if tl.target_info.is_hip() else "mov.b32 $0, $1;"
    registers: tl.constexpr = "=v,v" if tl.target_info.is_hip() else "=r,r"
    tl.store(x, tl.inline_asm_elementwise(move, registers, [tl.load(x)], tl.float32, True, 1))  # the assembly


def test_inline_assembly():
    assembly_kernel[(1,)](ones(1))


def test_torch_compile():
    torch.compile(torch.sin)(ones(1))


def test_a_timing():
    triton.testing.do_bench(lambda: None)


@pytest.mark.xfail(reason="a GPU rounds otherwise")
def test_a_failure_that_is_expected_on_a_gpu():
    copy_kernel[(4,)](ones(16), out := torch.zeros(16, device="cuda"), 0)
    assert out.all()


def test_autocast():
    with torch.autocast("cuda"):
        pass
