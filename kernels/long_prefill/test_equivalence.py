"""How a request is chunked, batched or stored changes nothing that a user would see."""

from dataclasses import replace

import numpy as np

from kernelgate.testing import assert_identical, assert_same_tokens, sample_rows

from .cache import E4M3, FP16, Cache
from .dispatch import CHUNKS
from .engine import Engine
from .recall import Recall
from .sizes import both_sizes


@both_sizes
def test_chunk_size(device, rng, chunks):
    length = 256_000 if chunks == CHUNKS else 288
    device.claim(f"A request of {length:,} tokens gives the same tokens in chunks of {chunks[1]:,} and {chunks[0]:,}.")
    model, edges = Recall(rng, length), [np.arange(size, length, size) - step for size in chunks for step in (0, 1)]
    positions, logits = np.unique(np.concatenate([sample_rows(rng, length, 2000), *edges])), []
    for size in chunks:
        with device.route(native=length // size, general=int(length % size > 0)):
            logits.append(model.prefill(device, chunks, size, positions))
    assert_same_tokens(logits[0], model.expected(positions))
    assert_same_tokens(logits[1], logits[0], min_margin=0.5)


@both_sizes
def test_concurrent_requests(device, rng, chunks):
    lengths = [131_072, 128_000] if chunks == CHUNKS else [160, 96]
    device.claim(f"Two concurrent requests of {lengths[0]:,} and {lengths[1]:,} keys equal each run alone.")
    cache = Cache.random(rng, lengths, E4M3)
    batch = [cache.last_chunk(rng, 0, chunks[1]), cache.last_chunk(rng, 1, chunks[0])]
    with device.route(native=2, bridge=2):
        together = Engine(device, cache, chunks).prefill(batch)
    for chunk, out in zip(batch, together, strict=True):
        with device.route(native=1, bridge=1):
            assert_identical(out, *Engine(device, cache, chunks).prefill([chunk]))


@both_sizes
def test_the_bridge_is_exact(device, rng, chunks):
    device.claim("An E4M3 cache gives the bytes that an FP16 cache of the same values gives.")
    narrow = Cache.random(rng, [chunks[0] + 32], E4M3)
    wide = replace(narrow, k=narrow.k.astype(FP16), v=narrow.v.astype(FP16))
    batch = [narrow.last_chunk(rng, 0, chunks[0])]
    with device.route(native=2, bridge=1):
        [bridged], [plain] = (Engine(device, cache, chunks).prefill(batch) for cache in (narrow, wide))
    device.assert_unchanged(bridged)
    assert_identical(bridged, plain)
