"""What the native route serves. Dispatch, the instance files and the expected inventory all come from here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple


class Tile(NamedTuple):
    tokens: int
    heads: int


@dataclass(frozen=True)
class Row:
    head_size: int
    admits_group: Callable[[int], bool]  # query heads a KV head
    fewest_queries: int
    wide: Tile
    narrow: Tile
    all_quants_types: tuple[str, ...] = ()

    def types(self, all_quants: bool) -> tuple[str, ...]:
        return ("q4_0", "q8_0", *self.all_quants_types * all_quants)

    def tile(self, arch: str) -> Tile:
        return self.narrow if arch in NARROW_ARCHS else self.wide

    def kernel(self, tile: Tile, cache_type: str) -> str:
        """K and V have one type, and there is no softcap."""
        return f"native<{self.head_size}, {tile.tokens}, {tile.heads}, {cache_type}, {cache_type}, false>"


NARROW_ARCHS, WIDE_ARCHS = ("sm_75",), ("sm_86", "sm_89", "sm_90")
ARCHS = NARROW_ARCHS + WIDE_ARCHS

TABLE = (
    Row(256, lambda group: group == 2, 17, Tile(32, 2), Tile(16, 2)),
    Row(256, lambda group: group > 4 and group != 8, 5, Tile(8, 8), Tile(4, 8), ("q4_1", "q5_0", "q5_1")),
    Row(512, lambda group: group > 4, 5, Tile(8, 8), Tile(4, 8)),
)


def inventory(arch: str, all_quants: bool) -> Iterator[str]:
    for row in TABLE if arch in ARCHS else ():
        yield from (row.kernel(row.tile(arch), cache_type) for cache_type in row.types(all_quants))
