"""Route selection, for every arch and with no device."""

from itertools import product

import pytest

from .dispatch import FLAG, HEAD_SIZES, Layer, choose_route

HOME = ["gfx1201", "sm_90"]
OTHERS = ["gfx942", "gfx950", "sm_70", "sm_75", "sm_86", "sm_89"]


def admitted(arch, flags):
    shapes = product(HEAD_SIZES, [1, 2, 4, 8, 16], [None, 1024])
    return {(d, g, w) for d, g, w in shapes if choose_route(arch, Layer(d, 2 * g, 2, w), flags) == "bc64"}


@pytest.mark.parametrize("arch", HOME)
def test_the_flag_admits_two_shapes(arch):
    assert admitted(arch, {FLAG: "1"}) == {(512, 8, None), (256, 2, 1024)}


@pytest.mark.parametrize("arch", OTHERS)
def test_other_archs_admit_none(arch):
    assert admitted(arch, {FLAG: "1"}) == set()


@pytest.mark.parametrize("value", ["0", "", "off"])
def test_only_1_turns_it_on(value):
    assert all(admitted(arch, {FLAG: value}) == set() for arch in HOME + OTHERS)


@pytest.mark.parametrize(
    ("layer", "cause"), [((96, 2, 1), "head size"), ((64, 3, 2), "evenly"), ((64, 1, 1, 0), "window")]
)
def test_unsupported_layers_are_refused(layer, cause):
    with pytest.raises(ValueError, match=cause):
        Layer(*layer)
