"""The five cases of dispatch, for every arch and with no device."""

import sys

import pytest

from . import backend
from .dispatch import FLAG, TUNED_ARCHS, Shape, choose_kernel, grid, workgroup
from .shapes import FULL, GENERIC_ONLY, HEADLINE

OTHERS = ["gfx1201", "sm_70", "sm_75", "sm_86", "sm_89"]


def test_gfx942_takes_its_fixed_variant():
    assert {choose_kernel("gfx942", shape, {}) for shape in FULL} == {"fixed"}


@pytest.mark.parametrize("arch", TUNED_ARCHS)
def test_a_tuned_arch_takes_what_its_table_names(arch):
    for row in backend.table(arch).rows:
        assert row.choice in backend.VARIANTS[arch], f"the row {row} names no compiled variant"
        assert choose_kernel(arch, Shape(**row.shape), {}) == row.choice


@pytest.mark.parametrize("arch", TUNED_ARCHS)
def test_without_the_backend_it_takes_the_generic_kernel(arch, monkeypatch):
    monkeypatch.delattr(backend.__name__)
    monkeypatch.setitem(sys.modules, backend.__name__, None)
    assert choose_kernel(arch, HEADLINE, {}) == "generic<128>"


def test_other_archs_and_shapes_take_the_generic_kernel():
    assert {choose_kernel(arch, HEADLINE, {}) for arch in OTHERS} == {"generic<128>"}
    for arch in ("gfx942", *TUNED_ARCHS):
        assert {choose_kernel(arch, shape, {}) for shape in GENERIC_ONLY} == {"generic<64>", "generic<128>"}


def test_switched_off_every_arch_takes_the_reference():
    assert {choose_kernel(arch, HEADLINE, {FLAG: "0"}) for arch in ("gfx942", *TUNED_ARCHS, *OTHERS)} == {None}


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (HEADLINE, (128, 1)),
        (Shape(64, 32_768, 32), (4, 32)),
        (Shape(1, 200, 32), (1, 2)),
        (Shape(2128, 32_768, 32), (133, 8)),
    ],
    ids=["queries-fill-it", "keys-are-divided", "few-keys", "one-workgroup-too-many"],
)
def test_a_persistent_grid_fills_the_card(shape, expected):
    assert grid(workgroup("streamed<2, 512>", shape.heads), shape, multiprocessors=132) == expected


@pytest.mark.parametrize("sizes", [(1, 1, 24), (1, 1, 32, 96), (0, 1, 32)], ids=["heads", "depth", "empty"])
def test_unsupported_shapes_are_refused(sizes):
    with pytest.raises(ValueError, match="must be"):
        Shape(*sizes)
