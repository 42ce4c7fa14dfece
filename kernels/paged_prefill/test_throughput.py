"""The flag off against on, in one binary."""

import numpy as np
import pytest

from .prefill import OFF, ON, Prefill
from .reference import attention
from .shapes import FULL
from .test_correctness import assert_matches


@pytest.mark.full
@pytest.mark.parametrize("shape", FULL, ids=str)
def test_speed(device, rng, shape):
    batch = shape.batch(rng)
    last = np.arange(len(batch.q))[-4:]

    def check(out):
        assert_matches(out.read(rows=last), attention(batch, last))

    device.time(shape.name, Prefill(device, batch), check=check, baseline=OFF, candidate=ON, flops=batch.flops)
