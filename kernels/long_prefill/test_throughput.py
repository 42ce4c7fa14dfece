"""The new route alone, with its gather, at the longest contexts."""

import numpy as np
import pytest

from flash.reference import assert_matches
from kernelgate.testing import Arm

from .cache import Cache
from .engine import Engine
from .sizes import LONG


@pytest.mark.full
@pytest.mark.parametrize("keys", LONG)
def test_speed(device, rng, keys):
    cache = Cache.random(rng, [keys])
    chunk, engine, ends = cache.last_chunk(rng, 0, 8192), Engine(device, cache), np.array([0, 8191])
    device.time(
        f"q8192-kv{keys}",
        lambda: engine.prefill([chunk])[0],
        check=lambda out: assert_matches(out.read(rows=ends), cache.reference(chunk, ends)),
        candidate=Arm("native", route="native"),
        flops=chunk.flops,
    )
