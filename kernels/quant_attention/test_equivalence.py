"""The routes give the same bytes, since they differ only in where they expand a block."""

import os
from unittest import mock

import pytest

from kernelgate.testing import assert_identical

from .attention import Attention
from .dispatch import FLAG
from .shapes import FALLBACK, NATIVE


def check(device, rng, shape, **launches):
    device.claim(f"With the flag on, the {'native' if launches['native'] else 'fallback'} cases equal the F16 path.")
    attention = Attention(device, rng, shape)
    with mock.patch.dict(os.environ, {FLAG: "1"}), device.route(**launches):
        out = attention()
    device.assert_unchanged(out)
    assert_identical(out, attention.through_f16())


@pytest.mark.parametrize("shape", NATIVE, ids=str)
def test_native(device, rng, shape):
    check(device, rng, shape, native=1, f16=0)


@pytest.mark.parametrize("shape", FALLBACK, ids=str)
def test_fallback(device, rng, shape):
    check(device, rng, shape, native=0, f16=3)  # two casts and the attention
