"""Each route against float64."""

import pytest

from kernelgate.testing import assert_close, assert_relative_l2

from . import dispatch
from .prefill import OFF, ON, Prefill
from .reference import attention, sample_tokens
from .shapes import ADMITTED, DECLINED, FULL, SHARED_OUT

both_routes = pytest.mark.parametrize("arm", [OFF, ON], ids=lambda arm: arm.route)


def assert_matches(out, expected):
    # Rounding to BF16 alone costs 1.7e-3 in relative L2, and up to 2^-8 of an element.
    assert_relative_l2(out, expected, 3e-3)
    assert_close(out, expected, atol=2**-7, rtol=2**-7)


@both_routes
@pytest.mark.parametrize("shape", ADMITTED, ids=str)
def test_admitted(device, rng, shape, arm):
    batch = shape.batch(rng)
    with device.arm(arm):
        out = Prefill(device, batch)()
    assert_matches(out, attention(batch))


def test_more_tiles_than_multiprocessors(device, rng, monkeypatch):
    monkeypatch.setattr(dispatch, "MULTIPROCESSORS", 3)
    batch = SHARED_OUT.batch(rng)
    with device.arm(ON):
        out = Prefill(device, batch)()
    assert_matches(out, attention(batch))


@pytest.mark.parametrize("shape", DECLINED, ids=str)
def test_declined(device, rng, shape):
    batch = shape.batch(rng)
    with device.arm(OFF):
        out = Prefill(device, batch)()
    assert_matches(out, attention(batch))


@pytest.mark.full
@both_routes
@pytest.mark.parametrize("shape", FULL, ids=str)
def test_full_size(device, rng, shape, arm):
    device.claim(f"At full size, both shapes reach {arm.route} through the paged interface and agree with float64.")
    batch = shape.batch(rng)
    tokens = sample_tokens(rng, batch)
    with device.arm(arm):
        out = Prefill(device, batch)()
    assert_matches(out.read()[tokens], attention(batch, tokens))
