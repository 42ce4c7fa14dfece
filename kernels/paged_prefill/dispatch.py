"""Which route serves a call, and how it is launched. Pure functions of arch, shape and flags."""

from collections.abc import Mapping
from dataclasses import dataclass

from flash.tiling import Pipelined, Warpgroups

FLAG = "VT_ATTN_PREFILL_BC64_FA"
HEAD_SIZES = (64, 128, 256, 512)
BC64_ARCHS = ("gfx1201", "sm_90")
MULTIPROCESSORS = 132  # of an H100 SXM or an H200. Another number changes only the speed


@dataclass(frozen=True)
class Layer:
    head_size: int
    query_heads: int
    kv_heads: int
    window: int | None = None  # a query sees this many keys, its own included; None: all before it

    def __post_init__(self) -> None:
        if self.head_size not in HEAD_SIZES:
            raise ValueError(f"head size {self.head_size} is not one of {HEAD_SIZES}")
        if not 0 < self.kv_heads <= self.query_heads or self.query_heads % self.kv_heads:
            raise ValueError(f"{self.query_heads} query heads cannot share {self.kv_heads} KV heads evenly")
        if self.window is not None and self.window < 1:
            raise ValueError(f"a window of {self.window} hides even the query's own key")

    @property
    def group(self) -> int:
        return self.query_heads // self.kv_heads


@dataclass(frozen=True)
class Tiling:
    """The constants at the top of a route's source."""

    head_size: int
    threads: int
    rows: int
    keys: int
    width: int
    ring: int

    def shared_bytes(self) -> int:
        queries = self.rows * (self.head_size + 8) * 2
        slices = self.ring * self.keys * (min(self.width, self.head_size) + 8) * 2
        weights = self.rows * ((self.keys + 4) * 4 + (self.keys + 8) * 2 + 4)
        return queries + slices + weights


def choose_route(arch: str, layer: Layer, flags: Mapping[str, str]) -> str:
    is_global_layer = layer.head_size == 512 and layer.group == 8 and layer.window is None
    is_sliding_layer = layer.head_size == 256 and layer.group == 2 and layer.window is not None
    if flags.get(FLAG, "0") == "1" and arch in BC64_ARCHS and (is_global_layer or is_sliding_layer):
        return "bc64"
    return "shared_k"


def tiling(arch: str, route: str, head_size: int) -> Tiling | Warpgroups | Pipelined:
    if route == "shared_k":
        return Tiling(head_size, threads=128, rows=32, keys=32, width=256, ring=1)
    if arch == "sm_90":
        return Pipelined(keys=64) if head_size == 256 else Warpgroups(head_size)
    return Tiling(head_size, threads=256, rows=32, keys=64, width=64, ring=2)


def grid(tiles: Tiling | Warpgroups | Pipelined, layer: Layer, most_queries: int, requests: int) -> tuple[int, ...]:
    row_tiles = -(-most_queries * layer.group // tiles.rows)
    if isinstance(tiles, Pipelined):  # its workgroups each take several tiles of rows
        return min(layer.kv_heads * row_tiles, MULTIPROCESSORS), requests
    return layer.kv_heads, row_tiles, requests
