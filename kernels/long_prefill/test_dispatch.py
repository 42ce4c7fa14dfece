"""Route selection and the decode planner, for every arch and with no device."""

from itertools import product

import pytest

from .dispatch import PARTITION_FLAG, native_chunk, plan_partition

HOME = ["sm_70", "sm_90"]
OTHERS = ["gfx942", "gfx950", "gfx1201", "sm_75", "sm_86", "sm_89"]


@pytest.mark.parametrize("arch", HOME)
def test_queries_are_padded_up_to_8192(arch):
    padded = {queries: native_chunk(arch, queries, 16384) for queries in range(1, 9000)}
    assert {q: size for q, size in padded.items() if size} == {8000: 8000} | dict.fromkeys(range(8001, 8193), 8192)


@pytest.mark.parametrize(("queries", "fewest"), [(8000, 8000), (8001, 8192), (8192, 8192)])
def test_keys_are_whole_blocks_from_the_padded_size_on(queries, fewest):
    admitted = [keys for keys in range(queries, 263_000) if native_chunk("sm_70", queries, keys)]
    assert admitted == list(range(fewest, 262_145, 32))


@pytest.mark.parametrize("arch", OTHERS)
def test_other_archs_admit_nothing(arch):
    assert native_chunk(arch, 8192, 16384) is None


def test_batches_with_an_e4m3_cache_get_at_most_256():
    shapes = product(range(2, 17), [1, 1000, 5000, 32_768, 262_144], [1, 4])
    assert {plan_partition(*shape, True, {}) for shape in shapes} == {64, 128, 256}


@pytest.mark.parametrize(("requests", "is_fp8"), [(1, True), (17, True), (4, False)])
def test_other_batches_may_get_1024(requests, is_fp8):
    assert plan_partition(requests, 262_144, 2, is_fp8, {}) == 1024


def test_an_override_wins():
    assert plan_partition(4, 262_144, 1, True, {PARTITION_FLAG: "64"}) == 64


@pytest.mark.parametrize("asked", ["1024", "100", "large"])
def test_an_incompatible_override_is_refused(asked):
    with pytest.raises(ValueError, match=rf"is {asked}, and 4 requests with an E4M3 cache need one of \[64, 128, 256"):
        plan_partition(4, 262_144, 1, True, {PARTITION_FLAG: asked})
