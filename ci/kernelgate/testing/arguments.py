"""A kernel's arguments as bytes."""

import ctypes
import struct

import numpy as np

from kernelgate.errors import GateError
from kernelgate.evidence.manifest import Kernel
from kernelgate.testing.buffers import Buffer

Argument = Buffer | int | float | np.generic | ctypes.Structure | None


def pack(kernel: Kernel, arguments: tuple[Argument, ...]) -> list[bytes]:
    if len(arguments) != len(kernel.parameter_bytes):
        message = f"{kernel.name} takes {len(kernel.parameter_bytes)} arguments, and was given {len(arguments)}."
        raise GateError("bad-launch", message)
    packed = []
    for number, (argument, size) in enumerate(zip(arguments, kernel.parameter_bytes, strict=True), 1):
        try:
            packed.append(_bytes(argument, size))
        except (OverflowError, TypeError) as error:
            raise GateError("bad-launch", f"argument {number} of {kernel.name} has {size} bytes: {error}.") from None
    return packed


def _bytes(argument: Argument, size: int) -> bytes:
    """A Python number takes its parameter's size. Everything else has a size of its own."""
    match argument:
        case Buffer():
            return struct.pack("P", argument.address)
        case None:
            return struct.pack("P", 0)
        case np.generic():
            return argument.tobytes()
        case ctypes.Structure():
            return bytes(argument)
        case int():
            return argument.to_bytes(size, "little", signed=argument < 0)
        case float():
            return struct.pack("<d" if size == 8 else "<f", argument)
    raise TypeError(f"a {type(argument).__name__} cannot be passed; arrays go through device.input()")
