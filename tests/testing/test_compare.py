from functools import partial

import numpy as np
import pytest
from ml_dtypes import bfloat16

from kernelgate.testing import (
    assert_calc_diff,
    assert_close,
    assert_identical,
    assert_relative_l2,
    assert_same_tokens,
    record,
)

BOUNDED = [
    partial(assert_relative_l2, bound=1e9),
    partial(assert_calc_diff, bound=1e9),
    partial(assert_close, atol=1e9),
]
ALL = [*BOUNDED, assert_identical, assert_same_tokens]
GOOD = np.array([[3.0, 4.0], [0.0, 0.0]])


def failure(check, *arrays, **options):
    with pytest.raises(AssertionError) as caught:
        check(*arrays, **options)
    return caught.value.code, str(caught.value)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
@pytest.mark.parametrize("check", ALL)
def test_nan_never_passes_even_against_itself(check, dtype):
    good, bad = GOOD.astype(dtype), np.array([[3, 4], [np.nan, 0]], dtype)
    check(good, good)
    assert failure(check, bad, bad) == ("nan", "the result has 1 NaN of 4, first at [1, 0].")
    assert failure(check, good, bad)[0] == "nan"


@pytest.mark.parametrize("check", ALL)
def test_nothing_is_broadcast_and_nothing_is_not_enough(check):
    assert "shapes differ" in failure(check, GOOD[:1], GOOD)[1]
    assert failure(check, GOOD[:0], GOOD[:0])[0] == "nothing-compared"


@pytest.mark.parametrize("check", BOUNDED)
def test_infinities_must_match_exactly(check):
    check([1, -np.inf], [2, -np.inf])
    for wrong in (np.inf, -1e30):
        assert "1 infinities do not match" in failure(check, [1, wrong], [1, -np.inf])[1]


@pytest.mark.parametrize(
    ("check", "name", "value"), [(assert_relative_l2, "relative_l2", 0.2), (assert_calc_diff, "calc_diff", 1 / 51)]
)
def test_norms_are_bounded_recorded_and_show_the_worst_element(check, name, value):
    actual = np.array([[3.0, 4.0], [0.0, 1.0]])
    with record.recording([]) as case:
        check(actual, GOOD, value * 1.001)
    assert case.properties == [(name, f"{value:.4g}")]
    assert "element [1, 1] is 1, expected 0" in failure(check, actual, GOOD, value * 0.999)[1]
    assert failure(check, GOOD, GOOD, np.nan)[0] == "mismatch"


def test_a_reference_of_zeros_admits_only_zeros():
    assert_relative_l2([0.0], [0.0], 0)
    assert "is inf" in failure(assert_relative_l2, [1e-30], [0.0], 1e9)[1]


def test_the_worst_element_is_the_one_farthest_past_its_own_bound():
    assert_close([1001, 1.5], [1000, 1], atol=0.5, rtol=0.001)
    message = failure(assert_close, [1001, 1.5], [1000, 1], atol=0.1, rtol=0.001)[1]
    assert message.startswith("1 of 2 elements")
    assert "element [1] is 1.5" in message


def test_identical_means_bytes():
    assert "element [1] is -0" in failure(assert_identical, [1.0, -0.0], [1.0, 0.0])[1]
    assert "types differ" in failure(assert_identical, np.zeros(2, np.int32), np.zeros(2, np.float32))[1]
    assert_identical(GOOD.T, GOOD.T.copy())


def test_a_token_divergence_names_position_and_margin():
    expected = [[0, 1, 5], [4, 1.5, 0], [0, 0, 0]]
    code, message = failure(assert_same_tokens, [[0, 1, 2], [0, 1, 0], [1, 0, 0]], expected, min_margin=1)
    assert code == "token-divergence"
    assert message == "tokens diverge at position 1: 1, expected 0, which leads by a logit margin of 2.5."


def test_a_near_tie_decides_nothing():
    logits = [[0, 1, 5], [1.25, 1, 0]]
    assert_same_tokens(logits, logits, min_margin=0.25)
    assert failure(assert_same_tokens, logits, logits, min_margin=0.26)[0] == "near-tie"


@pytest.mark.parametrize("check", [partial(assert_close, atol=0), partial(assert_relative_l2, bound=0)])
def test_large_integers_and_tiny_floats_keep_their_differences(check):
    assert "9007199254740993" in failure(check, np.int64([2**53 + 1]), np.int64([2**53]))[1]
    assert failure(check, [1e-200], [2e-200])[0] == "mismatch"
