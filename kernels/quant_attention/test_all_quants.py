"""The cases that the all-quants build adds to the equivalence stage."""

import pytest

from .shapes import MORE_FALLBACK, MORE_NATIVE
from .test_equivalence import check


@pytest.mark.parametrize("shape", MORE_NATIVE, ids=str)
def test_more_native(device, rng, shape):
    check(device, rng, shape, native=1, f16=0)


@pytest.mark.parametrize("shape", MORE_FALLBACK, ids=str)
def test_more_fallback(device, rng, shape):
    check(device, rng, shape, native=0, f16=3)
