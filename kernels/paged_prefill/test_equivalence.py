"""The flag changes nothing that it should not, and nothing that a user would see."""

from functools import partial

import pytest

from kernelgate.testing import Arm, assert_identical, assert_relative_l2, assert_same_tokens

from .decoder import SeededModel, decode
from .dispatch import FLAG
from .prefill import OFF, ON, Prefill
from .reference import attention
from .shapes import ADMITTED, DECLINED, FULL

UNSET = Arm("unset", route="shared_k", env={FLAG: None})
ON_BUT_DECLINED = Arm("on", route="shared_k", env=ON.env)
BOTH_SIZES = [*ADMITTED, *(pytest.param(shape, marks=pytest.mark.full) for shape in FULL)]


def run(device, arm, batch):
    with device.arm(arm):
        return Prefill(device, batch)().read()


@pytest.mark.parametrize("shape", BOTH_SIZES, ids=str)
def test_off_by_default(device, rng, shape):
    device.claim("With the flag unset, the output is byte-identical to shared_k's.")
    batch = shape.batch(rng)
    out = run(device, UNSET, batch)
    device.assert_unchanged(out)
    assert_identical(out, run(device, OFF, batch))


@pytest.mark.parametrize("shape", DECLINED, ids=str)
def test_declined_shapes_are_untouched(device, rng, shape):
    device.claim("With the flag on, every other shape is byte-identical to shared_k's.")
    batch = shape.batch(rng)
    out = run(device, ON_BUT_DECLINED, batch)
    device.assert_unchanged(out)
    assert_identical(out, run(device, OFF, batch))


@pytest.mark.parametrize("shape", BOTH_SIZES, ids=str)
def test_routes_agree(device, rng, shape):
    batch = shape.batch(rng)
    assert_relative_l2(run(device, ON, batch), run(device, OFF, batch), 4e-3)


@pytest.mark.parametrize("seed", [2, 91])  # two whose reference has no near-tie
def test_greedy_tokens(device, seed):
    device.claim("Greedy decoding is token-exact between the routes.")
    model = SeededModel(seed)
    greedy = partial(decode, model, model.prompt, 12)
    baseline = greedy(partial(run, device, OFF))
    assert_same_tokens(baseline, greedy(attention), min_margin=0.5)
    assert_same_tokens(greedy(partial(run, device, ON)), baseline)
