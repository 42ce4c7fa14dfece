import pytest
from arms import ON
from norm import rms_norm

from kernelgate.testing import assert_relative_l2


@pytest.mark.parametrize("width", [1, 1000, 4096])
def test_fused(device, draw, width):
    x, weight, expected = draw(33, width)
    with device.arm(ON):
        out = rms_norm(x, weight)
    assert_relative_l2(out, expected, 3e-3)
