"""The correctness stage of an arch that the table does not name."""

import pytest

from .attention import ON_BUT_DECLINED
from .shapes import FALLBACK, MORE_FALLBACK, NATIVE
from .test_correctness import check


@pytest.mark.parametrize("shape", [*NATIVE, *FALLBACK, *MORE_FALLBACK], ids=str)
def test_every_shape_takes_the_f16_path(device, rng, shape):
    device.claim("This arch takes the F16 path even with the flag on.")
    check(device, rng, shape, ON_BUT_DECLINED)
