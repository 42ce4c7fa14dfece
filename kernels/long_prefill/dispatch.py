"""Which route serves a chunk, and how decoding cuts up its keys. Pure functions of arch, shape and flags."""

from collections.abc import Mapping

HEAD_SIZE, GROUP = 256, 6
KEY_BLOCK, MOST_KEYS = 32, 262_144
NATIVE_ARCHS = ("sm_70", "sm_90")

Chunks = tuple[int, int]
CHUNKS, SMALL_CHUNKS = (8000, 8192), (64, 128)  # the sizes that native.cu is compiled for

PARTITION_FLAG = "LONG_PREFILL_DECODE_PARTITION"
PARTITIONS = (64, 128, 256, 512, 1024)
_MOST_FOR_BATCHED_FP8 = 256
_ENOUGH_WORKGROUPS = 320


def native_chunk(arch: str, queries: int, keys: int, chunks: Chunks = CHUNKS) -> int | None:
    """The size that the queries are padded to, or None where they take the general route."""
    short, long = chunks
    if arch not in NATIVE_ARCHS or not short <= queries <= long:
        return None
    padded = short if queries == short else long
    return padded if keys % KEY_BLOCK == 0 and padded <= keys <= MOST_KEYS else None


def plan_partition(requests: int, longest: int, kv_heads: int, is_fp8: bool, flags: Mapping[str, str]) -> int:
    """The keys that one workgroup decodes: the most that still give the GPU enough workgroups."""
    is_capped = is_fp8 and 2 <= requests <= 16
    allowed = [size for size in PARTITIONS if size <= _MOST_FOR_BATCHED_FP8 or not is_capped]
    if asked := flags.get(PARTITION_FLAG):
        if asked not in map(str, allowed):
            batch = f"{requests} requests with an E4M3 cache need" if is_capped else "it must be"
            raise ValueError(f"{PARTITION_FLAG} is {asked}, and {batch} one of {allowed}. Change it, or unset it.")
        return int(asked)
    filling = [size for size in allowed if requests * kv_heads * -(-longest // size) >= _ENOUGH_WORKGROUPS]
    return max(filling, default=allowed[0])
