"""The optional tuned backend. An engine would ship it as a package of its own, which may not be installed."""

from functools import cache
from pathlib import Path

from kernelgate.testing import TuningTable

VARIANTS = {
    "gfx950": ("tuned<4, 2, 8>", "tuned<4, 2, 32>", "tuned<4, 3, 64>", "tuned<4, 4, 16>", "tuned<4, 4, 64>"),
    "sm_90": ("streamed<1, 256>", "streamed<2, 512>", "streamed<2, 1024>"),
}


def table_path(arch: str) -> Path:
    return Path(__file__).with_name("tables") / f"{arch}.json"


@cache
def table(arch: str) -> TuningTable:
    return TuningTable.read(table_path(arch))
