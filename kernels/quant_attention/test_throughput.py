"""The flag off against on, in one binary. The casts count in the baseline's time, and declined rows show the noise."""

from functools import partial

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

    time = partial(device.time, check=check, baseline=OFF, flops=shape.flops)
    if shape in FULL:
        time(
            str(shape),
            attention,
            candidate=ON,
            peers=partial(attention.peers, last) if device.arch == "sm_90" else None,
        )
    else:
        time(f"f16-{shape}", attention, candidate=ON_BUT_DECLINED)
