import numpy as np
import pytest
from ml_dtypes import bfloat16

from kernelgate.testing import random_normal, sample_rows


@pytest.mark.parametrize("shape", [(3, 5), (700, 100, 16), (70_000, 17)])
def test_random_arrays_are_normal_and_repeat_no_row(shape):
    values = random_normal(np.random.default_rng(0), shape, bfloat16, deviation=3)
    rows = values.reshape(-1, shape[-1])
    assert (values.shape, values.dtype) == (shape, bfloat16)
    assert len({row.tobytes() for row in rows}) == len(rows)
    assert values.astype(np.float32).std() == pytest.approx(3, rel=4 / min(values.size, 2**16) ** 0.5)


def test_a_sample_has_both_ends_and_no_row_twice():
    rng = np.random.default_rng(0)
    rows = sample_rows(rng, 12, 11).tolist()
    assert (rows[0], rows[-1], len(rows), rows) == (0, 11, 11, sorted(set(rows)))
    assert sample_rows(rng, 3, 11).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="cannot be of 1"):
        sample_rows(rng, 12, 1)
