"""Route selection, for every arch and with no device."""

from itertools import product

import pytest

from .blocks import BLOCK_BYTES
from .dispatch import FLAG, HEAD_SIZES, Shape, native_row
from .table import inventory

HOME = ["sm_75", "sm_86", "sm_89", "sm_90"]
OTHERS = ["gfx942", "gfx950", "gfx1201", "sm_70", "sm_100", "sm_120"]
ON = {FLAG: "1"}
DEFAULT = {
    (d, g, t) for d, g in [(256, 2), (256, 5), (256, 16), (512, 5), (512, 8), (512, 16)] for t in ("q4_0", "q8_0")
}


def admitted(arch, flags=ON, all_quants=False, queries=17, v_type=None, softcap=0):
    return {
        (size, group, name)
        for size, group, name in product(HEAD_SIZES, [1, 2, 3, 4, 5, 8, 16], BLOCK_BYTES)
        if native_row(arch, Shape(size, group, name, v_type or name, queries, 99, softcap=softcap), all_quants, flags)
    }


@pytest.mark.parametrize("arch", HOME)
def test_the_table(arch):
    assert admitted(arch) == DEFAULT
    assert admitted(arch, all_quants=True) - DEFAULT == set(product([256], [5, 16], ["q4_1", "q5_0", "q5_1"]))


def test_small_batches_are_declined():
    assert admitted("sm_86", queries=16) == admitted("sm_86", queries=5) == {each for each in DEFAULT if each[1] != 2}
    assert admitted("sm_86", queries=4) == set()


def test_mixed_types_and_softcap_are_declined():
    assert {name for _, _, name in admitted("sm_86", all_quants=True, v_type="q8_0")} == {"q8_0"}
    assert admitted("sm_86", softcap=50) == set()


def test_other_archs_admit_nothing():
    assert not any(admitted(arch, all_quants=True) or list(inventory(arch, True)) for arch in OTHERS)


@pytest.mark.parametrize("flags", [{}, {FLAG: "0"}, {FLAG: "on"}], ids=["unset", "0", "on"])
def test_only_1_turns_it_on(flags):
    assert not any(admitted(arch, flags) for arch in HOME)


@pytest.mark.parametrize(("all_quants", "count"), [(False, 6), (True, 9)])
def test_the_inventory(all_quants, count):
    assert [len(set(inventory(arch, all_quants))) for arch in HOME] == [count] * 4
    assert len({name for arch in HOME for name in inventory(arch, all_quants)}) == 2 * count


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((96, 2, "q4_0", "q4_0", 1, 1), "head size"),
        ((64, 2, "q4_0", "q3", 1, 1), "q3"),
        ((64, 2, "q4_0", "q4_0", 2, 1), "last"),
    ],
)
def test_unsupported_shapes_are_refused(shape, cause):
    with pytest.raises(ValueError, match=cause):
        Shape(*shape)
