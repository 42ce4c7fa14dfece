import pytest
import torch


@pytest.fixture
def draw():
    """Inputs on the GPU, and the float64 answer."""

    def inputs(rows, width):
        torch.manual_seed(width)
        x, weight = (torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in ((rows, width), (width,)))
        return x, weight, torch.nn.functional.rms_norm(x.double(), [width], weight.double(), 1e-6)

    return inputs
