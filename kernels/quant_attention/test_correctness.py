"""Each route against float64."""

import pytest

from flash.reference import assert_matches
from kernelgate.testing import sample_rows

from .attention import OFF, ON, ON_BUT_DECLINED, Attention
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


@pytest.mark.parametrize(
    "shape", [*FALLBACK, *MORE_NATIVE, *MORE_FALLBACK, *OTHER_FALLBACK, *full(FULL_FALLBACK)], ids=str
)
def test_declined(device, rng, shape):
    device.claim("Declined shapes and types take the F16 path, and agree with float64.")
    check(device, rng, shape, ON_BUT_DECLINED)
