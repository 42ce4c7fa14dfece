"""Which kernel serves a call. A function of arch, shape and flags, and of whether the tuned backend is there."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ml_dtypes import float8_e4m3fn, float8_e4m3fnuz
from numpy.typing import DTypeLike

FLAG = "MQA_LOGITS_ACCELERATION"
TUNED_ARCHS = ("gfx950", "sm_90")
MULTIPROCESSORS = 132  # of an H100 SXM or an H200. On another card, the grid is less even but still right.
_START_TURNS = 6  # a persistent workgroup takes about this many turns' time to load its queries


@dataclass(frozen=True)
class Shape:
    queries: int
    keys: int
    heads: int
    depth: int = 128

    def __post_init__(self) -> None:
        if self.depth not in (64, 128) or self.heads not in range(16, 129, 16):
            raise ValueError(f"{self}: the depth must be 64 or 128, and the heads a multiple of 16 up to 128")
        if min(self.queries, self.keys) < 1:
            raise ValueError(f"{self}: there must be a query and a key")

    def __str__(self) -> str:
        return f"m{self.queries}-n{self.keys}-h{self.heads}-d{self.depth}"

    @property
    def sizes(self) -> dict[str, int]:
        """What a tuning table's rows differ in."""
        return {"queries": self.queries, "keys": self.keys, "heads": self.heads}


def fp8_type(arch: str) -> DTypeLike:
    kind: DTypeLike = float8_e4m3fnuz if arch == "gfx942" else float8_e4m3fn
    return kind


def generic_kernel(shape: Shape) -> str:
    return f"generic<{shape.depth}>"


def choose_kernel(arch: str, shape: Shape, flags: Mapping[str, str]) -> str | None:
    """None: the reference, on the host."""
    if flags.get(FLAG) == "0":
        return None
    if shape.depth != 128 or shape.heads not in (16, 32, 64) or arch not in ("gfx942", *TUNED_ARCHS):
        return generic_kernel(shape)
    if arch == "gfx942":
        return "fixed"
    try:
        from . import backend
    except ImportError:
        return generic_kernel(shape)
    return backend.table(arch).nearest(**shape.sizes).choice


class Workgroup(NamedTuple):
    waves: int
    queries: int
    keys: int
    shared_bytes: int = 0
    is_persistent: bool = False  # it takes its keys in turns, until the grid has taken them all


def workgroup(kernel: str, heads: int) -> Workgroup:
    """As the kernel's source has it."""
    match kernel.partition("<")[0], [int(number) for number in re.findall(r"\d+", kernel)]:
        case "tuned", [waves, tiles, queries]:
            return Workgroup(waves, queries, waves * tiles * 16)
        case "streamed", [tiles, columns]:
            shared_bytes = columns * (128 + 4 + 1) + tiles * 256 * 144
            return Workgroup(16, columns // heads, tiles * 64, -(-shared_bytes // 1024) * 1024, is_persistent=True)
        case "fixed", _:
            return Workgroup(4, 32, 256)
    return Workgroup(4, 1, 2048)


def grid(group: Workgroup, shape: Shape, multiprocessors: int) -> tuple[int, int]:
    """Into how many parts the queries and the keys are divided."""
    query_parts, turns = math.ceil(shape.queries / group.queries), math.ceil(shape.keys / group.keys)
    if not group.is_persistent:
        return query_parts, turns

    def duration(key_parts: int) -> int:
        return math.ceil(query_parts * key_parts / multiprocessors) * (_START_TURNS + math.ceil(turns / key_parts))

    return query_parts, min(range(1, min(turns, multiprocessors) + 1), key=duration)
