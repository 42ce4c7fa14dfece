"""Every variant that a tuning run may pick, on the archs that have a table."""

import pytest

from .backend import VARIANTS
from .indexer import Indexer
from .shapes import MANY_KEYS, SMALL, WINDOW, WINDOWED


@pytest.mark.parametrize("shape", SMALL + WINDOWED, ids=str)
def test_variants(device, rng, shape):
    device.claim("Every tuned variant agrees with float64.")
    indexer = Indexer(device, rng, shape, window=WINDOW if shape in WINDOWED else None)
    for kernel in VARIANTS[device.arch]:
        with device.route(tuned=1):
            indexer.check(indexer.launch(kernel))


def test_few_multiprocessors(device, rng):
    device.claim("Every tuned variant agrees with float64 where a persistent workgroup takes keys in several turns.")
    indexer = Indexer(device, rng, MANY_KEYS)
    for kernel in VARIANTS[device.arch]:
        with device.route(tuned=1):
            indexer.check(indexer.launch(kernel, multiprocessors=2))
