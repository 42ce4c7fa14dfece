"""Random inputs that are quick to make at any size, and the rows that a reference is worth computing for."""

import math
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_FEWEST_DRAWN = 1 << 16


def random_normal(
    rng: np.random.Generator, shape: Sequence[int], dtype: DTypeLike, deviation: float = 1.0
) -> NDArray[Any]:
    """Normal values, rounded to `dtype`. A large array repeats them, but so that no two of its rows are equal."""
    size, width = math.prod(shape), max(1, shape[-1])
    period = next(n for n in count(max(_FEWEST_DRAWN, size // width, width)) if math.gcd(n, width) == 1)
    drawn = deviation * rng.standard_normal(min(size, period), np.float32)
    return np.resize(drawn.astype(dtype), shape)


def sample_rows(rng: np.random.Generator, rows: int, most: int) -> NDArray[np.int64]:
    """The first row, the last, and random ones between, in order. Where there are only `most` rows, all of them."""
    if most < 2:
        raise ValueError(f"a sample has the first and the last row, so it cannot be of {most}")
    if rows <= most:
        return np.arange(rows)
    return np.sort([0, rows - 1, *(1 + rng.choice(rows - 2, most - 2, replace=False))])
