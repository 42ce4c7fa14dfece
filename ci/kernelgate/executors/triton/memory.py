"""The memory that a launch may touch.

A pointer argument carries the number of its tensor in its top bits. So an access that runs from one tensor into
another is found too. A pointer that the kernel read from a table has no number, and may point into any tensor whose
address the host took.
"""

from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from kernelgate.errors import GateError

_ADDRESS_BITS = 48
_ADDRESS_MASK = np.uint64((1 << _ADDRESS_BITS) - 1)
Addresses = NDArray[np.uint64]

exposed: WeakValueDictionary[int, Any] = WeakValueDictionary()  # the storages on which data_ptr() was called


class _Region(NamedTuple):
    name: str
    start: int  # with its number, if it has one
    size: int


def untagged(pointers: Addresses) -> Addresses:
    return pointers & _ADDRESS_MASK


class Memory:
    def __init__(self) -> None:
        self._arguments: list[_Region] = []

    def pointer_to(self, name: str, tensor: Any) -> int:
        """A view may reach all of its storage, as it may on a GPU."""
        storage, tag = tensor.untyped_storage(), len(self._arguments) + 1 << _ADDRESS_BITS
        self._arguments.append(_Region(f'"{name}"', tag + storage.data_ptr(), storage.nbytes()))
        return int(tag + tensor.data_ptr())

    def checked(self, pointers: Addresses, mask: NDArray[np.bool_], item_bytes: int, access: str) -> Addresses:
        """The real addresses. Raises GateError unless each one that the mask selects is in bounds and aligned."""
        remaining = pointers.reshape(-1) if mask.all() else pointers[mask]
        if remaining.size and int(np.bitwise_or.reduce(remaining)) % item_bytes:
            raise GateError("misaligned", f"{access} of {item_bytes} bytes is misaligned")
        while remaining.size:  # once, unless the lanes point into several tensors
            lowest = int(remaining.min())
            region = self._region_of(lowest)
            if not region:
                raise GateError("out-of-bounds", f"{access} is out of bounds: {lowest:#x} lies in no tensor")
            if not 0 <= (offset := lowest - region.start) <= region.size - item_bytes:
                where = f"byte {offset:,} of {region.name}, which has {region.size:,} bytes"
                raise GateError("out-of-bounds", f"{access} is out of bounds: it reaches {where}")
            last = region.start + region.size - item_bytes
            remaining = remaining[remaining > last] if int(remaining.max()) > last else remaining[:0]
        return untagged(pointers)

    def _region_of(self, pointer: int) -> _Region | None:
        if number := pointer >> _ADDRESS_BITS:
            return self._arguments[number - 1] if number <= len(self._arguments) else None
        regions = [region._replace(start=region.start & int(_ADDRESS_MASK)) for region in self._arguments]
        regions += [_Region("a tensor", storage.data_ptr(), storage.nbytes()) for storage in exposed.values()]
        return next((region for region in regions if 0 <= pointer - region.start < region.size), None)
