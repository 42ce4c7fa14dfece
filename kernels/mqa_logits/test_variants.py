"""Every variant that a tuning run may pick, on the archs that have a table."""

import numpy as np
import pytest

from .backend import VARIANTS
from .indexer import Indexer, assert_matches
from .shapes import SMALL, WINDOW, WINDOWED


@pytest.mark.parametrize("shape", SMALL + WINDOWED, ids=str)
def test_variants(device, rng, shape):
    device.claim("Every tuned variant agrees with float64.")
    indexer = Indexer(device, rng, shape, window=WINDOW if shape in WINDOWED else None)
    for kernel in VARIANTS[device.arch]:
        with device.route(tuned=1):
            assert_matches(indexer.launch(kernel), indexer.reference(np.arange(shape.queries)))
