"""The operator: a batch on the device, and the launch that attends to it."""

import ctypes
import os

import numpy as np

from kernelgate.testing import Arm, Buffer, Device

from .batch import Batch
from .dispatch import FLAG, choose_route, grid, tiling

OFF = Arm("off", route="shared_k", env={FLAG: "0"})
ON = Arm("on", route="bc64", env={FLAG: "1"})

_INPUTS = ("q", "k_cache", "v_cache", "block_table", "seq_lens", "query_start_loc")


class Arguments(ctypes.Structure):
    """The twin of Arguments in paged.h."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in (*_INPUTS, "out")),
        *((name, ctypes.c_int) for name in ("table_stride", "page_shift", "kv_heads", "group", "window")),
        ("scale", ctypes.c_float),
    )


class Prefill:
    def __init__(self, device: Device, batch: Batch) -> None:
        page_size = batch.k_cache.shape[1]
        if page_size.bit_count() != 1:
            raise ValueError(f"a page of {page_size} slots is not a power of two")
        self._device, self._batch = device, batch
        self._arguments = Arguments(
            **{name: device.input(getattr(batch, name)).address for name in _INPUTS},
            table_stride=batch.block_table.shape[1],
            page_shift=page_size.bit_length() - 1,
            kv_heads=batch.layer.kv_heads,
            group=batch.layer.group,
            window=batch.layer.window or 2**31 - 1,
            scale=batch.scale,
        )

    def __call__(self) -> Buffer:
        """Launch the route that the environment asks for, into a fresh output."""
        arch, batch, layer = self._device.arch, self._batch, self._batch.layer
        route = choose_route(arch, layer, os.environ)
        tiles = tiling(arch, route, layer.head_size)
        workgroups = grid(tiles, layer, int(np.diff(batch.query_start_loc).max()), len(batch.seq_lens))
        out = self._device.output(batch.q.shape, batch.q.dtype)
        self._arguments.out = out.address
        kernel, shared = f"{route}<{layer.head_size}>", tiles.shared_bytes()
        self._device.launch(kernel, workgroups, tiles.threads, self._arguments, shared=shared)
        return out
