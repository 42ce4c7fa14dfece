import numpy as np
import pytest


@pytest.fixture
def values(rng):
    return rng.standard_normal(100, np.float32)
