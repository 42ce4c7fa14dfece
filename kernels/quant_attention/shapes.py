"""The shapes that the stages run. Tiles have 32 to 128 rows and 16 to 64 keys; the small shapes cross each edge."""

from .dispatch import Shape

NATIVE = (
    Shape(256, 2, "q4_0", "q4_0", queries=17, keys=17),
    Shape(256, 2, "q8_0", "q8_0", queries=65, keys=129, kv_heads=2),
    Shape(256, 6, "q4_0", "q4_0", queries=22, keys=128, kv_heads=2),
    Shape(256, 12, "q8_0", "q8_0", queries=7, keys=63),
    Shape(512, 8, "q4_0", "q4_0", queries=8, keys=65),
    Shape(512, 5, "q8_0", "q8_0", queries=13, keys=32, kv_heads=2),
)
FALLBACK = (
    Shape(256, 2, "q8_0", "q4_0", queries=20, keys=70),
    Shape(128, 6, "q4_0", "q4_0", queries=9, keys=65, kv_heads=2),
    Shape(256, 8, "q8_0", "q8_0", queries=9, keys=40),
)

# What the all-quants build adds, and what even it declines.
MORE_NATIVE = tuple(Shape(256, 6, name, name, queries=7, keys=67) for name in ("q4_1", "q5_0", "q5_1"))
MORE_FALLBACK = (
    Shape(256, 2, "q4_1", "q4_1", queries=17, keys=33),
    Shape(512, 8, "q5_0", "q5_0", queries=5, keys=31),
    Shape(64, 1, "q5_1", "q5_1", queries=65, keys=79, kv_heads=3),  # row 16 misses one key of the first tile
)

OTHER_FALLBACK = (
    Shape(256, 6, "q8_0", "q8_0", queries=6, keys=50, softcap=3),
    Shape(256, 6, "q4_0", "q4_0", queries=1, keys=100),
    Shape(128, 3, "q8_0", "q8_0", queries=1, keys=1),
)

_LAYERS = ((256, 2, 8), (256, 6, 4), (512, 8, 2))  # head size, group, KV heads
_LENGTHS = ((512, 512), (512, 4096), (512, 16_384), (2048, 2048), (2048, 16_384))

FULL = tuple(
    Shape(size, group, name, name, queries, keys, kv_heads)
    for size, group, kv_heads in _LAYERS
    for name in ("q4_0", "q8_0")
    for queries, keys in _LENGTHS
)
FULL_FALLBACK = (
    Shape(256, 8, "q8_0", "q8_0", queries=512, keys=4096, kv_heads=2),
    Shape(128, 4, "q4_0", "q4_0", queries=2048, keys=4096, kv_heads=8),
)
