"""The two sizes that a case comes in."""

import pytest

from .dispatch import CHUNKS, SMALL_CHUNKS

both_sizes = pytest.mark.parametrize(
    "chunks", [pytest.param(SMALL_CHUNKS, id="small"), pytest.param(CHUNKS, id="full", marks=pytest.mark.full)]
)

LONG = (128_000, 128_032, 256_000, 262_144)
