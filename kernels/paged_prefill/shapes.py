"""The shapes that the stages run."""

from dataclasses import dataclass

import numpy as np

from .batch import Batch, Request, random_batch
from .dispatch import Layer


@dataclass(frozen=True)
class Shape:
    name: str
    layer: Layer
    requests: tuple[Request, ...]
    page_size: int = 16
    spread: float = 2.0

    def __str__(self) -> str:
        return self.name

    def batch(self, rng: np.random.Generator) -> Batch:
        return random_batch(rng, self.layer, self.requests, page_size=self.page_size, spread=self.spread)


GLOBAL = Layer(512, query_heads=8, kv_heads=1)
SLIDING = Layer(256, query_heads=4, kv_heads=2, window=70)
_EMPTY = Request(0, prefix=5)  # at the start of a batch, the row before its first lies outside the queries

# Tiles have 32 to 128 rows, and 32 or 64 keys. These end before, on and after each edge.
ADMITTED = (
    Shape("d512-one-token", GLOBAL, (Request(1),)),
    Shape("d512-uneven", Layer(512, 16, 2), (_EMPTY, Request(9), _EMPTY, Request(3, prefix=14))),
    Shape("d512-key-edges", GLOBAL, (Request(4, prefix=59), Request(8, prefix=56), Request(5, prefix=124))),
    Shape("d512-huge-scores", GLOBAL, (Request(3, prefix=130),), page_size=64, spread=200),
    Shape("d256-uneven", SLIDING, (Request(65), Request(1, prefix=63), Request(16, prefix=1))),
    Shape("d256-window-edges", SLIDING, (Request(47, prefix=120),), page_size=1),
    Shape("d256-window-of-one", Layer(256, 2, 1, window=1), (Request(35, prefix=2),)),
    Shape("d256-wide-window", Layer(256, 2, 1, window=1024), (Request(17, prefix=176),), page_size=32),
)

# On sm_90 three workgroups share the first request's eight tiles of rows, and one of them gets none of the last one's.
# There are four requests, so that the grid's two sizes differ.
SHARED_OUT = Shape("d256-shared-out", SLIDING, (Request(200), _EMPTY, _EMPTY, Request(3, prefix=70)))

DECLINED = (
    Shape("d64", Layer(64, 3, 3), (Request(65), Request(31, prefix=33))),
    Shape("d64-narrow-window", Layer(64, 1, 1, window=3), (Request(40, prefix=10),)),
    Shape("d128-group-3", Layer(128, 6, 2), (Request(11, prefix=22), Request(22))),
    Shape("d256-no-window", Layer(256, 2, 1), (Request(17, prefix=48),)),
    Shape("d256-group-4", Layer(256, 4, 1, window=40), (Request(9, prefix=48),)),
    Shape("d512-window", Layer(512, 8, 1, window=40), (Request(5, prefix=48),)),
    Shape("d512-group-4", Layer(512, 4, 1), (Request(9, prefix=30),)),
)

_FULL_GLOBAL, _FULL_SLIDING = Layer(512, 16, 2), Layer(256, 16, 8, window=1024)
_MIXED = (Request(1000, prefix=3000), Request(1), Request(517), Request(530, prefix=1111))

FULL = (
    Shape("d512-t2048", _FULL_GLOBAL, (Request(2048),)),
    Shape("d512-t8192", _FULL_GLOBAL, (Request(8192),)),
    Shape("d512-mixed", _FULL_GLOBAL, _MIXED),
    Shape("d256-t2048", _FULL_SLIDING, (Request(2048),)),
    Shape("d256-t8192", _FULL_SLIDING, (Request(8192),)),
    Shape("d256-mixed", _FULL_SLIDING, _MIXED),
)
