"""The simulator's instructions against NumPy. Where there is a GPU, it must give the same answers."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e4m3fnuz

from kernelgate.config.archs import ARCHS


@pytest.fixture(params=["gfx1201", "gfx942", "sm_70", "sm_90", "gfx1201-gpu", "sm_90-gpu"])
def device(request, load):
    return load("models.cu", request.param.removesuffix("-gpu"), on_gpu=request.param.endswith("-gpu"))


def on(*archs):
    return pytest.mark.parametrize(
        "device", [*archs, *(f"{arch}-gpu" for arch in archs if arch != "sm_70")], indirect=True
    )


def fp8(arch):
    return float8_e4m3fnuz if arch == "gfx942" else float8_e4m3fn


def small_integers(*shape):
    return np.random.default_rng(1).integers(-8, 9, shape).astype(np.float32)


@pytest.mark.parametrize("share", [1, 4])
def test_shuffles_and_ballots_have_the_archs_wave_size(device, share):
    wave = ARCHS[device.arch].wave_size
    width, lane = wave // share, np.arange(128)
    values, out = np.random.default_rng(0).standard_normal(128), device.output((128, 5), np.float64)
    device.launch("shuffles", 1, 128, out, device.input(values), width)
    sources = [
        lane // width * width + 3,
        lane ^ 5,
        lane + 2 * (lane % width < width - 2),
        lane - 2 * (lane % width >= 2),
    ]
    votes = (values > 0).reshape(-1, wave).sum(axis=1).repeat(wave)
    assert np.array_equal(out.read().T, [*values[sources], votes])


def test_three_dimensions_and_a_template_name(device):
    out = device.output((24, 30), np.int32)
    device.launch("indices<100>", (2, 3, 4), (5, 3, 2), out)
    assert np.array_equal(out.read(), np.arange(24)[:, None] * 100 + np.arange(30))


def test_rounding_to_bf16(device):
    ties_and_edges = [0x3F808000, 0x3F818000, 0x3F808001, 0x7F7FFFFF, 0xFF800000, 0x00000001, 0x80000000, 0x7FFFFFFF]
    values = np.array(ties_and_edges, np.uint32).view(np.float32)
    out = device.output(8, bfloat16)
    device.launch("round_to_bf16", 1, 8, out, device.input(values))
    assert out.read().view(np.uint16).tolist() == [0x3F80, 0x3F82, 0x3F81, 0x7F80, 0xFF80, 0, 0x8000, 0x7FFF]


def test_fp16_rounds_as_numpy_does(device):
    rng, count = np.random.default_rng(2), 4096
    operands = rng.integers(0x7C00, size=(count, 3, 2), dtype=np.uint16) | rng.choice(
        np.uint16([0, 0x8000]), (count, 3, 2)
    )
    a, b, c = operands.view(np.float16).astype(np.float64).transpose(1, 0, 2)
    ties = (a[:, 0] + (operands[:, 0, 0] ^ 1).view(np.float16)) / 2
    values = np.float32([*ties[:2000], *(a * b)[:2092, 0], 65519.9, 65520, -np.inf, -0.0])
    outputs = device.output(count, np.float16), device.output(count, np.float32), device.output((count, 2), np.float16)
    device.launch("halves", count // 64, 64, *outputs, device.input(values), device.input(operands))
    with np.errstate(over="ignore"):
        expected = values.astype(np.float16), a[:, 0].astype(np.float32), (a * b + c).astype(np.float16)
    assert [out.read().tobytes() for out in outputs] == [each.tobytes() for each in expected]


def test_every_finite_e4m3_is_the_archs_own_kind(device):
    values = np.arange(256, dtype=np.uint8).view(fp8(device.arch))
    values = values[~np.isnan(values)]
    out = device.output(len(values), np.float32)
    device.launch("widen_e4m3", 1, len(values), out, device.input(values))
    assert np.array_equal(out.read(), values.astype(np.float32))


def tile_products(device, name, dtype):
    a, b = both = small_integers(2, 16, 16)
    out = device.output((4, 16, 16), np.float32)
    device.launch(f"tiles<kg::{name}>", 1, ARCHS[device.arch].wave_size, out, device.input(both.astype(dtype)))
    return out.read(), np.array([a @ b, a @ b.T, a @ b @ np.ones((16, 16)), a @ b @ b])


@on("gfx1201", "sm_90")
def test_bf16_tiles(device):
    out, expected = tile_products(device, "bf16", bfloat16)
    assert np.array_equal(out[:3], expected[:3])


@on("gfx942", "sm_70", "sm_75", "sm_90")
def test_fp16_tiles(device):
    assert np.array_equal(*tile_products(device, "f16", np.float16))


@on("gfx942", "gfx950", "gfx1201", "sm_70", "sm_75", "sm_90")
def test_fp8_tiles(device):
    a, b = small_integers(2, 16, 64)
    out, inputs = device.output((16, 16), np.float32), [device.input(x.astype(fp8(device.arch))) for x in (a, b[:11])]
    device.launch("fp8_tile", 1, ARCHS[device.arch].wave_size, out, *inputs, 11)
    assert np.array_equal(out.read(), a @ b[np.minimum(np.arange(16), 10)].T)


# From the vendors' manuals: for each of A, B and D, the product, row and column of element e of lane i.
def wmma(i, e):
    k = 8 * (e // 4) + 4 * (i // 16) + e % 4
    return (0, i % 16, k), (0, k, i % 16), (0, 8 * (i // 16) + e, i % 16)


def mfma(each):
    return lambda i, e: ((0, i % 16, i // 16 * each + e), (0, i // 16 * each + e, i % 16), (0, i // 16 * 4 + e, i % 16))


def m16n8(i, e):
    group, pair = i >> 2, i % 4 * 2 + (e & 1)
    return (0, group + 4 * (e & 2), pair + 2 * (e & 4)), (0, pair + 4 * (e & 2), group), (0, group + 4 * (e & 2), pair)


def m8n8k4(by_rows):
    def layout(i, e):
        product, high = i % 16 // 4, 4 * (i >= 16)
        b = (i % 4, e + high) if by_rows else (e, i % 4 + high)
        return (
            (product, i % 4 + high, e),
            (product, *b),
            (product, (i & 1) + (e & 2) + high, (e & 4) + (i & 2) + (e & 1)),
        )

    return layout


INSTRUCTIONS = [  # arch, kernel, type, layout, and the products, M, N and K
    ("gfx1201", "wmma", bfloat16, wmma, (1, 16, 16, 16)),
    ("gfx942", "mfma_f16", np.float16, mfma(4), (1, 16, 16, 16)),
    ("gfx942", "mfma_fp8", float8_e4m3fnuz, mfma(8), (1, 16, 16, 32)),
    ("gfx950", "mfma_fp8", float8_e4m3fn, mfma(8), (1, 16, 16, 32)),
    ("sm_90", "m8n8k4_by_columns", np.float16, m8n8k4(False), (4, 8, 8, 4)),
    ("sm_90", "m8n8k4_by_rows", np.float16, m8n8k4(True), (4, 8, 8, 4)),
    ("sm_90", "m16n8k8", np.float16, m16n8, (1, 16, 8, 8)),
    ("sm_90", "m16n8k16_f16", np.float16, m16n8, (1, 16, 8, 16)),
    ("sm_90", "m16n8k16_bf16", bfloat16, m16n8, (1, 16, 8, 16)),
]


@pytest.mark.parametrize("on_gpu", [False, True], ids=["simulated", "gpu"])
@pytest.mark.parametrize("instruction", INSTRUCTIONS, ids=lambda each: f"{each[0]}-{each[1]}")
def test_a_matrix_instruction_on_random_fragments(load, instruction, on_gpu):
    arch, kernel, dtype, layout, (products, m, n, k) = instruction
    device, wave, rng = load("models.cu", arch, on_gpu=on_gpu), ARCHS[arch].wave_size, np.random.default_rng(3)
    a, b = (rng.standard_normal((products, *shape)).astype(dtype) for shape in ((m, k), (k, n)))
    c = rng.standard_normal((products, m, n), np.float32)

    def fragments(matrix, which):
        return matrix[layout(*np.ogrid[:wave, : matrix.size // wave])[which]]

    d = device.input(fragments(c, 2))
    device.launch(kernel, 1, wave, d, device.input(fragments(a, 0)), device.input(fragments(b, 1)))
    assert np.allclose(d.read(), fragments(a.astype(np.float64) @ b.astype(np.float64) + c, 2), rtol=0, atol=1e-5)
