"""Each route against float64."""

import numpy as np
import pytest

from flash.reference import assert_matches
from kernelgate.testing import assert_relative_l2, sample_rows

from .attention import OFF, ON, ON_BUT_DECLINED, Attention
from .dispatch import Shape
from .shapes import FALLBACK, FULL, FULL_FALLBACK, MORE_FALLBACK, MORE_NATIVE, NATIVE, OTHER_FALLBACK


def full(shapes):
    return [pytest.param(shape, marks=pytest.mark.full) for shape in shapes]


def check(device, rng, shape, *arms):
    attention, tokens = Attention(device, rng, shape), sample_rows(rng, shape.queries, 65 if shape.keys < 200 else 8)
    expected = attention.reference(tokens)
    for arm in arms:
        with device.arm(arm):
            assert_matches(attention().read()[tokens], expected)


@pytest.mark.parametrize("shape", [*NATIVE, *full(FULL)], ids=str)
def test_admitted(device, rng, shape):
    device.claim("The native route is off by default, and both routes agree with float64.")
    check(device, rng, shape, OFF, ON)


@pytest.mark.parametrize("head_size", [256, 512])
def test_many_tiles_of_widely_spread_scores(device, rng, head_size):
    """Every ring of tiles wraps around, and the output is rescaled in any step."""
    shape = Shape(head_size, 6, "q8_0", "q8_0", queries=9, keys=330)
    attention = Attention(device, rng, shape, spread=12)
    with device.arm(ON):
        out = attention()
    assert_relative_l2(out, attention.reference(np.arange(shape.queries)), 5e-3)  # the keys' rounding is spread too


@pytest.mark.parametrize(
    "shape", [*FALLBACK, *MORE_NATIVE, *MORE_FALLBACK, *OTHER_FALLBACK, *full(FULL_FALLBACK)], ids=str
)
def test_declined(device, rng, shape):
    device.claim("Declined shapes and types take the F16 path, and agree with float64.")
    check(device, rng, shape, ON_BUT_DECLINED)
