"""The flag off against on, in one binary."""

import pytest

from .prefill import OFF, ON, Prefill
from .shapes import FULL


@pytest.mark.full
@pytest.mark.parametrize("shape", FULL, ids=str)
def test_speed(device, rng, shape):
    batch = shape.batch(rng)
    device.time(shape.name, Prefill(device, batch), baseline=OFF, candidate=ON, flops=batch.flops)
