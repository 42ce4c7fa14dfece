"""Writes generated/ from the table. Run `python -m quant_attention.generate` in the folder above."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from .table import ARCHS, NARROW_ARCHS, TABLE, WIDE_ARCHS, Row, inventory


def files() -> Iterator[tuple[str, str]]:
    for row in TABLE:
        for cache_type in row.types(all_quants=True):
            folder = "default" if cache_type in row.types(all_quants=False) else "all-quants"
            yield f"{folder}/d{row.head_size}_h{row.wide.heads}_{cache_type}.cu", _instance(row, cache_type)
    for arch in ARCHS:
        for variant in ("default", "all-quants"):
            yield f"{variant}/{arch}.txt", "".join(f"{name}\n" for name in inventory(arch, variant == "all-quants"))


def _instance(row: Row, cache_type: str) -> str:
    def on(archs: tuple[str, ...]) -> str:
        return " || ".join(f"__CUDA_ARCH__ == {arch.removeprefix('sm_')}0" for arch in archs)

    return f"""\
// Written by generate.py.
#include "../../native.h"

#if {on(WIDE_ARCHS)}
template __global__ void {row.kernel(row.wide, cache_type)}(Arguments);
#elif {on(NARROW_ARCHS)}
template __global__ void {row.kernel(row.narrow, cache_type)}(Arguments);
#endif
"""


if __name__ == "__main__":
    root = Path(__file__).with_name("generated")
    shutil.rmtree(root, ignore_errors=True)
    for name, text in files():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
