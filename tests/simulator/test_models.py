"""The simulator's instructions against NumPy. Where there is a GPU, it must give the same answers."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from kernelgate.config.archs import ARCHS


@pytest.fixture(params=["gfx1201", "gfx942", "sm_70", "sm_90", "gfx1201-gpu", "sm_90-gpu"])
def device(request, load):
    return load("models.cu", request.param.removesuffix("-gpu"), on_gpu=request.param.endswith("-gpu"))


with_tiles = pytest.mark.parametrize("device", ["gfx1201", "sm_90", "gfx1201-gpu", "sm_90-gpu"], indirect=True)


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


@with_tiles
def test_tile_products(device):
    a, b = both = small_integers(2, 16, 16)
    out = device.output((2, 16, 16), np.float32)
    device.launch("tiles", 1, 32, out, device.input(both.astype(bfloat16)))
    assert np.array_equal(out.read(), [a @ b, a @ b.T])


@pytest.mark.parametrize("device", ["gfx1201", "gfx1201-gpu"], indirect=True)
def test_the_lane_layout_of_gfx12_wmma(device):
    a, b, c = small_integers(3, 16, 16)
    lane, e = np.ogrid[:32, :8]
    n, k, row = lane % 16, 8 * (e // 4) + 4 * (lane // 16) + e % 4, 8 * (lane // 16) + e
    d = device.input(c[row, n])
    device.launch("bare_wmma", 1, 32, d, device.input(a[n, k].astype(bfloat16)), device.input(b[k, n].astype(bfloat16)))
    assert np.array_equal(d.read(), (a @ b + c)[row, n])
