"""Which route serves a call. A pure function of arch, shape, build and flags."""

from collections.abc import Mapping
from dataclasses import dataclass

from .blocks import BLOCK_BYTES
from .table import ARCHS, TABLE, Row

FLAG = "QUANT_ATTENTION_NATIVE"
HEAD_SIZES = (64, 128, 256, 512)


@dataclass(frozen=True)
class Shape:
    head_size: int
    group: int  # query heads a KV head
    k_type: str
    v_type: str
    queries: int
    keys: int  # the queries are the last of them
    kv_heads: int = 1
    softcap: float = 0

    def __post_init__(self) -> None:
        if self.head_size not in HEAD_SIZES:
            raise ValueError(f"head size {self.head_size} is not one of {HEAD_SIZES}")
        for name in {self.k_type, self.v_type} - BLOCK_BYTES.keys():
            raise ValueError(f"cache type {name} is not one of {', '.join(BLOCK_BYTES)}")
        if min(self.group, self.kv_heads) < 1:
            raise ValueError(f"there must be heads, not {self.kv_heads} groups of {self.group}")
        if not 0 < self.queries <= self.keys:
            raise ValueError(f"{self.queries} queries cannot be the last of {self.keys} keys")

    def __str__(self) -> str:
        types = "-".join(dict.fromkeys([self.k_type, self.v_type]))
        return f"d{self.head_size}-gqa{self.group}-{types}-q{self.queries}-kv{self.keys}" + "-softcap" * bool(
            self.softcap
        )

    @property
    def flops(self) -> float:
        """Of the products that the mask keeps."""
        return 4.0 * self.head_size * self.group * self.kv_heads * self.queries * (self.keys - (self.queries - 1) / 2)


def native_row(arch: str, shape: Shape, all_quants: bool, flags: Mapping[str, str]) -> Row | None:
    """The row of the table that serves the call, or None where it takes the F16 path."""
    if flags.get(FLAG) != "1" or arch not in ARCHS or shape.k_type != shape.v_type or shape.softcap:
        return None
    for row in TABLE:
        if row.head_size == shape.head_size and row.admits_group(shape.group):
            return row if shape.queries >= row.fewest_queries and shape.k_type in row.types(all_quants) else None
    return None
