"""Each test passes on a GPU, so each must pass in the interpreter."""

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

IS_AMD = torch.version.hip is not None
FP8 = torch.float8_e4m3fnuz if IS_AMD else torch.float8_e4m3fn


def randn(*shape, dtype=torch.float32):
    torch.manual_seed(0)
    return torch.randn(shape, device="cuda").to(dtype)


def mapped(function, x, dtype=None):
    out = torch.empty_like(x, dtype=dtype)
    map_kernel[(triton.cdiv(x.numel(), 64),)](x, out, x.numel(), function, 64)
    return out


@triton.jit
def map_kernel(x, out, n, function: tl.constexpr, block: tl.constexpr):
    at = tl.multiple_of(tl.program_id(0) * block, block) + tl.arange(0, block)
    tl.store(out + at, function(tl.load(x + at, at < n)), at < n)


@triton.jit
def same(x):
    return x


@triton.jit
def square_less_self(x):
    return x * x - 0 * x


@triton.jit
def library_calls(x):
    return libdevice.tanh(x) + libdevice.pow(tl.abs(x), 1.5) + libdevice.log1p(x * x) + tl.erf(x)


@triton.jit
def toward_zero(x):
    return x.to(tl.float16, fp_downcast_rounding="rtz")


@triton.jit
def divided(x):
    return (x // 3) * 100 + x % 3


def test_bf16_arithmetic_rounds_like_pytorch():
    x = randn(200, dtype=torch.bfloat16)
    assert torch.equal(mapped(square_less_self, x), x * x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, FP8], ids=["bf16", "fp8"])
def test_a_narrowing_cast_rounds_to_nearest_even(dtype):
    x = torch.cat([randn(200), torch.tensor([1.0625, 1.1875, 1.00390625, 2**-10], device="cuda")])
    assert torch.equal(mapped(same, x, dtype).float(), x.to(dtype).float())


def test_a_cast_to_fp8_saturates():
    x = torch.tensor([1e6, -1e6], device="cuda")
    assert mapped(same, x, FP8).float().tolist() == [torch.finfo(FP8).max, torch.finfo(FP8).min]


def test_a_cast_toward_zero():
    x = torch.tensor([1.0009, -1.0009, 2.0], device="cuda")
    assert mapped(toward_zero, x, torch.float16).tolist() == [1, -1, 2]


def test_libdevice():
    x = randn(200)
    assert_close(mapped(library_calls, x), x.tanh() + x.abs() ** 1.5 + (x * x).log1p() + x.erf())


def test_integer_division_truncates():
    assert mapped(divided, torch.tensor([-7, 7], device="cuda")).tolist() == [-201, 201]


@triton.jit
def scalars_kernel(out, epsilon, count, flag, pair, missing):
    total = epsilon.to(tl.float32) + count
    if flag and missing is None:
        total += pair[0] * pair[1]
    tl.store(out, total)


def test_scalar_arguments_are_typed_values():
    out = torch.empty(1, device="cuda")
    scalars_kernel[(1,)](out, 0.5, 1, True, (3, 2.5), None)
    assert out.item() == 9


@triton.jit
def halved_until_small(value):
    turns = 0
    while value > 1:
        value //= 2
        turns += 1
    return turns


@triton.jit
def control_kernel(out, n):
    row = tl.program_id(0)
    if row == 2:
        return
    total, other = 0, 0
    for index in range(n, row, -1):
        doubled: tl.constexpr = 2
        total, other = other + doubled * index.to(tl.int32), total
    for power in tl.static_range(3):
        total += 1 << power
    tl.store(out + row, total + halved_until_small(row * 5) if row % 2 else -other)


def test_branches_and_loops_differ_by_program():
    def expected(row):
        total = other = 0
        for index in range(5, row, -1):
            total, other = other + 2 * index, total
        return 0 if row == 2 else total + 7 + (row * 5).bit_length() - 1 if row % 2 else -other

    out = torch.zeros(7, dtype=torch.int32, device="cuda")
    control_kernel[(7,)](out, 5)
    assert out.tolist() == [expected(row) for row in range(7)]


@triton.jit
def later_unless_zero(earlier, later):
    if later == 0:
        later = earlier
    return later


@triton.jit
def reduce_kernel(x, sums, places, running, filled):
    rows, columns = tl.program_id(0) * 4 + tl.arange(0, 4), tl.arange(0, 16)
    at = rows[:, None] * 16 + columns[None, :]
    tile = tl.load(x + at)
    tl.store(sums + rows, tl.sum(tile, 1) + tl.max(tile))
    tl.store(places + rows, tl.argmax(tile, 1))
    tl.store(running + at, tl.cumsum(tile, 1, reverse=True))
    tl.store(filled + at, tl.associative_scan(tl.maximum(tile, 0), 1, later_unless_zero))


def test_reductions_and_scans():
    x = randn(8, 16)
    x[:, 0] = x[:, 0].abs()
    sums, places, running, filled = x.new_empty(8), x.new_empty(8), torch.empty_like(x), torch.empty_like(x)
    reduce_kernel[(2,)](x, sums, places, running, filled)
    assert_close(sums, x.sum(1) + x.view(2, -1).amax(1).repeat_interleave(4))
    assert_close(places, x.argmax(1).float())
    assert_close(running, x.flip(1).cumsum(1).flip(1))
    assert_close(filled, x.gather(1, ((x > 0) * torch.arange(16, device="cuda")).cummax(1).values))


@triton.jit
def dot_kernel(a, b, out):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at).T))


@pytest.mark.parametrize("dtype", [torch.bfloat16, FP8], ids=["bf16", "fp8"])
def test_a_dot_of_narrow_types(dtype):
    (a, b), out = randn(2, 32, 32, dtype=dtype), torch.empty(32, 32, device="cuda")
    dot_kernel[(1,)](a, b, out)
    assert_close(out, a.float() @ b.float().T, atol=0.02, rtol=0)


@triton.jit
def atomic_kernel(halves, largest, lock, turns):
    lanes = tl.arange(0, 8)
    tl.atomic_add(halves + lanes % 2, 1.0)
    tl.atomic_max(largest, -1.5 * tl.program_id(0) - 1)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(turns, tl.load(turns) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_atomics():
    halves, largest = torch.zeros(2, dtype=torch.bfloat16, device="cuda"), torch.full([1], -9.0, device="cuda")
    lock, turns = torch.zeros(2, 1, dtype=torch.int32, device="cuda")
    atomic_kernel[(3,)](halves, largest, lock, turns)
    assert (halves.tolist(), largest.item(), turns.item()) == ([12, 12], -1, 3)


@triton.jit
def table_kernel(table, out):
    lanes = tl.arange(0, 8)
    rows = tl.load(table + lanes // 4).to(tl.pointer_type(tl.float32))
    tl.store(out + lanes, tl.load(rows + lanes % 4))


def test_pointers_from_a_table():
    rows, out = [randn(4), randn(4) * 2], torch.empty(8, device="cuda")
    table_kernel[(1,)](torch.tensor([row.data_ptr() for row in rows], device="cuda"), out)
    assert_close(out, torch.cat(rows))


@triton.jit
def descriptor_kernel(source, out, rows):
    target = tl.make_tensor_descriptor(out, [rows, 16], [16, 1], [4, 16])
    for start in range(0, rows, 4):
        target.store([start, 0], source.load([start, 0]) + 1)


def test_descriptors_of_the_host_and_of_the_kernel():
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    x, out = randn(10, 16), torch.empty(10, 16, device="cuda")
    descriptor_kernel[(1,)](TensorDescriptor.from_tensor(x, [4, 16]), out, 10)
    assert_close(out, x + 1)


@triton.jit
def block_kernel(x, out, n):
    source, target = tl.make_block_ptr(x, [n], [1], [0], [4], [0]), tl.make_block_ptr(out, [n], [1], [0], [4], [0])
    for _ in range(0, n, 4):
        tl.store(target, tl.load(source, boundary_check=[0], padding_option="zero") + 1, boundary_check=[0])
        source, target = tl.advance(source, [4]), tl.advance(target, [4])


@pytest.mark.skipif(triton.__version__.startswith("3.9"), reason="block pointers are gone")
def test_block_pointers():
    x, out = randn(10), torch.empty(10, device="cuda")
    block_kernel[(1,)](x, out, 10)
    assert_close(out, x + 1)


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return mapped(square_less_self, x)

    @staticmethod
    def backward(context, gradient):
        assert gradient.is_cuda
        return mapped(same, 2 * context.saved_tensors[0] * gradient) + torch.zeros(1, device="cuda")


def test_a_custom_backward_launches_a_kernel():
    leaf = torch.randn(200, requires_grad=True)
    Square.apply(leaf.to("cuda")).sum().backward()
    assert_close(leaf.grad, 2 * leaf.detach())


def test_tensors_know_their_place():
    host, layer = torch.ones(2), torch.nn.Linear(2, 2).to("cuda")
    moved = host.cuda().add_(1)
    assert (host.device.type, moved.device, host.sum().item()) == ("cpu", torch.device("cuda:0"), 2)
    checkpoint(layer, moved, use_reentrant=False).sum().backward()
    assert layer.weight.grad.is_cuda
    assert moved.cpu().numpy().tolist() == [2, 2]
    assert torch.randn(2, generator=torch.Generator("cuda"), device=moved.device).is_cuda
    with torch.device("cuda"), torch.cuda.device(moved.device), torch.cuda.stream(torch.cuda.Stream()):
        assert torch.ones(2).is_cuda
    with pytest.raises(RuntimeError, match="same device"):
        host + moved
    with pytest.raises(TypeError, match="numpy"):
        moved.numpy()
    with pytest.raises(ValueError, match="cpu tensor"):
        mapped(same, torch.ones(200))


def test_the_host_sees_the_arch():
    target, card = triton.runtime.driver.active.get_current_target(), torch.cuda.get_device_properties(0)
    assert (target.backend, torch.version.cuda is None) == ("hip" if IS_AMD else "cuda", IS_AMD)
    assert str(target.arch) == (card.gcnArchName.split(":")[0] if IS_AMD else f"{card.major}{card.minor}")


@triton.autotune([triton.Config({"block": size}) for size in (16, 32, 64)], ["n"], reset_to_zero=["out"])
@triton.jit
def tuned_kernel(x, out, n, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.atomic_add(out, tl.sum(tl.load(x + at, at < n, other=0)))


def test_an_autotuned_kernel():
    x, out = randn(100), torch.zeros(1, device="cuda")
    tuned_kernel[lambda chosen: (triton.cdiv(100, chosen["block"]),)](x, out, 100)
    assert_close(out[0], x.sum())
