"""The shapes that the stages run, and the route that each arch must take for them."""

from itertools import product

from .dispatch import Shape

# Tiles have 16 keys, and waves 16 to 64. The smaller workgroups have 128 to 256 keys, and all have 4 to 64 queries.
SMALL = (Shape(1, 1, 16), Shape(9, 257, 32), Shape(5, 256, 64), Shape(65, 47, 16))
# The generic kernel has 2,048 keys a workgroup. With 2,113, the second one has work for more than one wave.
GENERIC_ONLY = (Shape(3, 70, 48), Shape(2, 2113, 16, depth=64), Shape(2, 33, 128))

# Of the tiles of 64 keys, the first 32 queries all see the third. One misses one key of the second, or of the fourth.
WINDOW, WINDOWED = 221, tuple(Shape(33, 287, heads) for heads in (16, 32, 64))

# Two workgroups on sm_90 take 1,024 keys in one turn of all their warpgroups. Rows of 4n keys take the wide stores.
MANY_KEYS = Shape(6, 1284, 32)

HEADLINE = Shape(2048, 16_384, 32)
FULL = tuple(Shape(*sizes) for sizes in product([64, 256, 1024, 2048], [4096, 16_384, 32_768], [32, 64]))


def best_route(arch: str) -> str:
    return {"gfx942": "fixed", "gfx950": "tuned", "sm_90": "tuned"}.get(arch, "generic")
