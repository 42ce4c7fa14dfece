"""The flag off against on, in one binary, and single prompts against other libraries."""

from functools import partial

import numpy as np
import pytest

from flash.peers import Dense

from .prefill import OFF, ON, Prefill
from .reference import attention
from .shapes import FULL
from .test_correctness import assert_matches


@pytest.mark.full
@pytest.mark.parametrize("shape", FULL, ids=str)
def test_speed(device, rng, shape):
    batch = shape.batch(rng)
    last = np.arange(len(batch.q))[-4:]
    expected = attention(batch, last)

    def check(out):
        assert_matches(out.read(rows=last), expected)

    def peers():
        return Dense(*batch.dense(), shape.layer.window).peers(last, expected)

    time = partial(device.time, check=check, baseline=OFF, candidate=ON, flops=batch.flops)
    time(
        shape.name, Prefill(device, batch), peers=peers if len(shape.requests) == 1 and device.arch == "sm_90" else None
    )
