"""Whichever way dispatch goes, the logits are the same."""

import pytest

from kernelgate.testing import Arm, assert_calc_diff

from . import backend
from .dispatch import FLAG
from .indexer import Indexer
from .shapes import SMALL, best_route


@pytest.mark.parametrize("shape", SMALL, ids=str)
def test_without_the_backend(device, rng, shape):
    route = "fixed" if device.arch == "gfx942" else "generic"
    device.claim(f"Where the tuned backend cannot be imported, the {route} kernel gives the same logits.")
    indexer = Indexer(device, rng, shape)
    with device.arm(Arm("no backend", route, without=(backend.__name__,))):
        out = indexer()
    device.assert_unchanged(out)
    with device.route(best_route(device.arch)):
        assert_calc_diff(out, indexer(), 1e-7 if device.arch == "sm_90" else 1e-12)  # its FP8 sums are coarser


def test_switched_off(device, rng, monkeypatch):
    device.claim("With acceleration switched off, no kernel runs.")
    indexer = Indexer(device, rng, SMALL[1])
    with device.route(best_route(device.arch)):
        accelerated = indexer()
    monkeypatch.setenv(FLAG, "0")
    with device.route(generic=0):
        on_host = indexer()
    indexer.check(on_host)
    assert_calc_diff(accelerated, on_host, 5e-6)
