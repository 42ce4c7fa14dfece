"""The flag off against on, in one binary. The casts count in the baseline's time, and declined rows show the noise."""

import numpy as np
import pytest

from flash.reference import assert_matches

from .attention import OFF, ON, ON_BUT_DECLINED, Attention
from .shapes import FULL, FULL_FALLBACK


@pytest.mark.full
@pytest.mark.parametrize("shape", FULL + FULL_FALLBACK, ids=str)
def test_speed(device, rng, shape):
    attention, last = Attention(device, rng, shape), np.array([shape.queries - 1])

    def check(out):
        assert_matches(out.read(rows=last)[:, : shape.group], attention.reference(last, kv_heads=1))

    name, candidate = (str(shape), ON) if shape in FULL else (f"f16-{shape}", ON_BUT_DECLINED)
    device.time(name, attention, check=check, baseline=OFF, candidate=candidate, flops=shape.flops)
