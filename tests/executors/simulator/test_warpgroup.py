"""wgmma in the simulator and, where there is one, on a GPU."""

from itertools import product

import numpy as np
import pytest
from ml_dtypes import bfloat16

from kernelgate.errors import GateError

TYPES = {"f16": np.float16, "bf16": bfloat16}


def multiply(device, name, columns, held=0, transposed=0, mistake=0):
    rng = np.random.default_rng(4)
    a, b = (rng.standard_normal(shape).astype(TYPES[name]) for shape in ((64, 128), (128, columns)))
    out, shared = device.output((2, 64, columns), np.float32), 256 * (128 + 2 * columns + max(64, columns))
    arguments = out, device.input(a), device.input(b), held, transposed, mistake
    device.launch(f"product<kg::{name}, {columns}>", 1, 256, *arguments, shared=shared)
    return *out.read(), a.astype(np.float64) @ b.astype(np.float64)


@pytest.mark.parametrize("on_gpu", [False, True], ids=["simulated", "gpu"])
@pytest.mark.parametrize(("name", "columns"), [("f16", 32), ("bf16", 64), ("bf16", 128), ("f16", 256)])
def test_every_form_gives_the_bits_of_mma_sync(load, on_gpu, name, columns):
    for held, transposed in product((0, 1), repeat=2):
        ours, tiles, exact = multiply(load("warpgroup.cu", "sm_90", on_gpu=on_gpu), name, columns, held, transposed)
        assert np.allclose(ours, exact, rtol=0, atol=1e-4)
        assert np.array_equal(ours, tiles)


@pytest.mark.parametrize(
    ("mistake", "code"), [(1, "missing-fence"), (2, "missing-barrier"), (4, "missing-barrier"), (5, "divergent-wave")]
)
def test_each_mistake_is_found(load, mistake, code):
    with pytest.raises(GateError, match=r"at warpgroup\.cu:\d+") as error:
        multiply(load("warpgroup.cu", "sm_90"), "f16", 32, mistake=mistake)
    assert error.value.code == code


def test_sums_are_not_there_until_they_are_awaited(load):
    ours, tiles, _ = multiply(load("warpgroup.cu", "sm_90"), "f16", 32, mistake=3)
    assert (ours.any(), tiles.all()) == (False, True)
