"""The new route with its gather, at the longest contexts: alone, against the fallback, and against other libraries."""

from functools import partial

import numpy as np
import pytest

from flash.peers import Dense
from flash.reference import assert_matches
from kernelgate.testing import Arm, Peer

from .cache import Cache
from .engine import Engine
from .sizes import LONG


@pytest.mark.full
@pytest.mark.parametrize("keys", LONG)
def test_speed(device, rng, keys):
    cache = Cache.random(rng, [keys])
    chunk, engine, ends = cache.last_chunk(rng, 0, 8192), Engine(device, cache), np.array([0, 8191])
    expected = cache.reference(chunk, ends)

    def check(outputs):
        assert_matches(outputs[0].read(rows=ends), expected)

    def peers():
        yield Peer("the fallback", partial(engine.prefill, [chunk], may_be_native=False), check, route="general")
        if device.arch == "sm_90":
            yield from Dense(chunk.q, *cache.dense(chunk)).peers(ends, expected)

    native = Arm("native", route="native")
    device.time(
        f"q8192-kv{keys}",
        partial(engine.prefill, [chunk]),
        check=check,
        candidate=native,
        peers=peers,
        flops=chunk.flops,
    )
