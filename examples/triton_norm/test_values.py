import pytest
import torch
from norm import rms_norm


@pytest.mark.parametrize("width", [1, 1000, 4096])
def test_fused(draw, width):
    x, weight, expected = draw(33, width)
    torch.testing.assert_close(rms_norm(x, weight).double(), expected, atol=0, rtol=2**-7)
