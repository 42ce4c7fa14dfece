"""Every route against float64."""

import numpy as np
import pytest

from flash.reference import assert_matches
from kernelgate.testing import sample_rows

from .cache import E4M3, FP16, Cache
from .dispatch import CHUNKS, PARTITION_FLAG, SMALL_CHUNKS
from .engine import Engine
from .sizes import LONG, both_sizes

both_caches = pytest.mark.parametrize("dtype", [FP16, E4M3], ids=["fp16", "e4m3"])


def check(device, rng, chunks, cache, queries, **options):
    batch = [cache.last_chunk(rng, sequence, count) for sequence, count in enumerate(queries)]
    check_batch(device, rng, chunks, cache, batch, **options)


def check_batch(device, rng, chunks, cache, batch, tokens=128, **launches):
    with device.route(**launches):
        outputs = Engine(device, cache, chunks).prefill(batch)
    for chunk, out in zip(batch, outputs, strict=True):
        sampled = sample_rows(rng, len(chunk.q), tokens)
        assert_matches(out.read()[sampled], cache.reference(chunk, sampled))


@both_sizes
@pytest.mark.parametrize("which", [0, 1], ids=["short", "long"])
@pytest.mark.parametrize(
    ("extra", "route"), [(0, "native"), (8, "general"), (16, "general"), (24, "general"), (32, "native")]
)
def test_keys_beyond_the_chunk(device, rng, chunks, which, extra, route):
    device.claim(f"KV = Q + {'0 or 32' if route == 'native' else '8, 16 or 24'} takes the {route} route.")
    check(device, rng, chunks, Cache.random(rng, [chunks[which] + extra]), [chunks[which]], **{route: 1})


@both_sizes
@pytest.mark.parametrize(("which", "step"), [(0, 1), (1, -1)], ids=["most", "least"])
def test_padding(device, rng, chunks, which, step):
    device.claim("A chunk between the two sizes is padded in front, and stays causal.")
    check(device, rng, chunks, Cache.random(rng, [chunks[1] + 32]), [chunks[which] + step], native=1)


@both_sizes
@both_caches
def test_mixed_batch(device, rng, chunks, dtype):
    device.claim("A batch may mix routes. Each native call on an E4M3 cache has one bridge call.")
    short, long = chunks
    cache = Cache.random(rng, [long + 32, 77, short, 1], dtype, kv_heads=2)
    check(device, rng, chunks, cache, [long - 5, 11, short, 1], native=2, general=2, bridge=2 * (dtype == E4M3))


@both_sizes
@pytest.mark.parametrize(("extra", "route"), [(32, "native"), (8, "general")])
def test_overflow(device, rng, chunks, extra, route):
    device.claim("Scores and sums far beyond FP16's range leave the output finite and right.")
    cache = Cache.random(rng, [chunks[0] + extra])
    chunk = cache.last_chunk(rng, 0, chunks[0])
    # Powers of two keep the scores exact, so that rounding decides no near-tie.
    chunk.q[:], cache.k[:], cache.v[:] = 2**15 * np.sign(chunk.q), 2**15 * np.sign(cache.k), 60_000 * np.sign(cache.v)
    check_batch(device, rng, chunks, cache, [chunk], **{route: 1})


def test_rising_scores(device, rng):
    cache = Cache.random(rng, [288])
    cache.k[cache.slots(0, np.arange(288))] *= np.linspace(0.1, 5, 288, dtype=FP16)[:, None, None]
    check(device, rng, SMALL_CHUNKS, cache, [64], native=1)


def test_huge_scores_beside_small_ones(device, rng):
    """A row whose highest score is huge takes another path. These rows take it from different keys on, or never."""
    cache = Cache.random(rng, [288])
    chunk = cache.last_chunk(rng, 0, 64)
    # Powers of two keep the scores exact.
    chunk.q[:] = np.sign(chunk.q) * 2.0 ** rng.integers(-6, 10, (*chunk.q.shape[:-1], 1))
    cache.k[:] = np.sign(cache.k)
    cache.k[cache.slots(0, np.arange(200, 288))] *= 2
    check_batch(device, rng, SMALL_CHUNKS, cache, [chunk], native=1)


def test_earlier_keys_count_once_a_score_is_huge(device, rng):
    cache = Cache.random(rng, [288])
    chunk = cache.last_chunk(rng, 0, 64)
    chunk.q[:] = 16 * (np.arange(chunk.q.shape[-1]) == 0)
    cache.k[:] = 707  # a weight of 2 ** 1020, which is not yet huge
    cache.k[cache.slots(0, np.array([224]))] = 713.5  # 2 ** 1029
    check_batch(device, rng, SMALL_CHUNKS, cache, [chunk], native=1)


@pytest.mark.full
@pytest.mark.parametrize("keys", LONG)
def test_long(device, rng, keys):
    device.claim(f"Q = 8,192 agrees with float64 at KV = {keys:,}.")
    check(device, rng, CHUNKS, Cache.random(rng, [keys]), [8192], tokens=12, native=1)


def test_decode_with_large_scores(device, rng):
    cache = Cache.random(rng, [150])
    step = cache.last_chunk(rng, 0, 1)
    step.q[:] *= 32  # so a partition's softmax total is beyond the range of a float
    with device.route(decode=2):
        out = Engine(device, cache).decode(step.q)
    assert_matches(out.read(), cache.reference(step))


@both_caches
@pytest.mark.parametrize(
    ("lengths", "partition"),
    [([1, 64, 65, 300], ""), ([255, 257], "256"), pytest.param([40_000, 33, 9001], "", marks=pytest.mark.full)],
    ids=["planned", "overridden", "long"],
)
def test_decode(device, rng, monkeypatch, dtype, lengths, partition):
    monkeypatch.setenv(PARTITION_FLAG, partition)
    cache = Cache.random(rng, lengths, dtype, kv_heads=2)
    steps = [cache.last_chunk(rng, sequence, 1) for sequence in range(len(lengths))]
    with device.route(decode=2):
        out = Engine(device, cache).decode(np.concatenate([step.q for step in steps]))
    assert_matches(out.read(), np.concatenate([cache.reference(step) for step in steps]))
