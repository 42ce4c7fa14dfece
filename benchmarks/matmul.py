"""A BF16 matrix product on random data, whose time can be set in small steps: one kernel, with a run-time depth."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import triton
import triton.language as tl

DEPTH_STEP, MOST_STEPS = 32, 512
_BAND = 16  # rows of tiles that run together, so that they find each other's inputs in the cache


@triton.jit(do_not_specialize=["steps"])  # type: ignore[untyped-decorator]
def _product(
    a: tl.tensor, b: tl.tensor, out: tl.tensor, steps: int, size: tl.constexpr, tile: tl.constexpr, pitch: tl.constexpr
) -> None:
    rows = (tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)) * tile + tl.arange(0, tile)
    columns = tl.program_id(1) * tile + tl.arange(0, tile)
    sums = tl.zeros((tile, tile), tl.float32)
    for step in range(steps):
        depth = step * 32 + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * pitch + depth[None, :])
        sums = tl.dot(left, tl.load(b + columns[None, :] * pitch + depth[:, None]), sums)
    tl.store(out + rows[:, None] * size + columns[None, :], sums.to(tl.bfloat16))


@dataclass
class Matmul:
    size: int

    def __post_init__(self) -> None:
        self._a, self._b = torch.randn(2, self.size, DEPTH_STEP * MOST_STEPS, device="cuda", dtype=torch.bfloat16)
        self._out = torch.empty(self.size, self.size, device="cuda", dtype=torch.bfloat16)

    def of(self, steps: int) -> Callable[[], object]:
        assert 0 < steps <= MOST_STEPS
        tile = 64 if self.size <= 1024 else 128
        tiles = self.size // tile
        grid = min(tiles, _BAND), tiles, max(1, tiles // _BAND)
        pitch = DEPTH_STEP * MOST_STEPS
        return lambda: _product[grid](self._a, self._b, self._out, steps, self.size, tile, pitch, num_stages=4)
