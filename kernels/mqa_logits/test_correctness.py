"""The route that the arch takes, against float64."""

import pytest

from kernelgate.testing import sample_rows

from . import backend
from .indexer import Indexer
from .shapes import FULL, GENERIC_ONLY, HEADLINE, SMALL, best_route


def check(device, rng, shape, route, window=None):
    indexer = Indexer(device, rng, shape, window=window)
    queries = sample_rows(rng, shape.queries, 65 if shape.keys < 4096 else 8)
    with device.route(**{route: 1}):
        out = indexer()
    indexer.check(out, queries)


@pytest.mark.parametrize("shape", [*SMALL, *(pytest.param(shape, marks=pytest.mark.full) for shape in FULL)], ids=str)
def test_logits(device, rng, shape):
    device.claim("The -inf mask is the reference's, calc_diff is under 5e-6, and each element is within its bound.")
    if shape == HEADLINE and best_route(device.arch) == "tuned":
        device.claim(f"{shape} is served by the table row {backend.table(device.arch).nearest(**shape.sizes)}.")
    check(device, rng, shape, best_route(device.arch))


@pytest.mark.full
@pytest.mark.parametrize("shape", FULL, ids=str)
def test_causal(device, rng, shape):
    device.claim("With the causal ranges that are timed, the mask and both bounds hold too.")
    check(device, rng, shape, best_route(device.arch), window=shape.keys)


@pytest.mark.parametrize("shape", GENERIC_ONLY, ids=str)
def test_other_shapes(device, rng, shape):
    device.claim("Other depths and numbers of heads take the generic kernel.")
    check(device, rng, shape, "generic")
