import numpy as np
import pytest

from kernelgate.testing import assert_close


@pytest.mark.parametrize("n", [1, 256, 1000])
def test_saxpy(device, rng, n):
    x, y = rng.standard_normal((2, n), np.float32)
    out = device.output(n, np.float32)
    device.launch("saxpy", (n + 255) // 256, 256, out, 3.0, device.input(x), device.input(y), n)
    assert_close(out, 3 * x.astype(np.float64) + y, atol=1e-5)
