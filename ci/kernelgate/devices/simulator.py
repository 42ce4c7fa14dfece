"""The CPU simulator as a device."""

import ctypes
import mmap
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from kernelgate.config.archs import Arch
from kernelgate.devices.base import BaseBackend, Launch
from kernelgate.errors import GateError
from kernelgate.evidence.manifest import Kernel, Role
from kernelgate.simulator.findings import Span
from kernelgate.simulator.library import Library

# Untouched address space on each side of a buffer, so that an overrun lands in no other buffer.
_GAP_BYTES = 1 << 24
_MAP_NORESERVE = 0x4000


class Backend(BaseBackend):
    role = Role.SIMULATOR
    checks_bounds = True

    def __init__(self, arch: Arch) -> None:
        super().__init__(arch)
        self._buffers: dict[int, tuple[Span, mmap.mmap]] = {}

    def allocate(self, size: int) -> int:
        memory = mmap.mmap(-1, size + 2 * _GAP_BYTES, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory)) + _GAP_BYTES
        self._buffers[address] = Span("a buffer", address, size, shared=False), memory
        return address

    def free(self, address: int) -> None:
        self._buffers.pop(address)[1].close()

    def write(self, address: int, host: int, size: int) -> None:
        ctypes.memmove(address, host, size)

    def read(self, address: int, host: int, size: int) -> None:
        ctypes.memmove(host, address, size)

    def fill(self, address: int, byte: int, size: int) -> None:
        ctypes.memset(address, byte, size)

    def synchronize(self) -> None:
        """A launch has ended by the time it returns."""

    def record_event(self) -> NoReturn:
        raise GateError("simulated-time", "the simulator proves logic, never speed. Time in the throughput stage.")

    def has_happened(self, event: Any) -> NoReturn:
        self.record_event()

    def seconds_between(self, start: Any, stop: Any) -> NoReturn:
        self.record_event()

    def _load_module(self, path: Path) -> Library:
        return Library(path, self.arch.wave_size)

    def _function(self, module: Library, kernel: Kernel) -> Library:
        return module

    def _launch(self, function: Library, launch: Launch) -> None:
        spans = [replace(span, name=_name(span, launch)) for span, _ in reversed(self._buffers.values())]
        function.run(launch.kernel, launch.grid, launch.block, launch.shared_bytes, launch.argument_table, spans)


def _name(span: Span, launch: Launch) -> str:
    pointer = struct.pack("P", span.start)
    for number, argument in enumerate(launch.arguments, 1):
        if pointer == argument:
            return f"the buffer in argument {number}"
        if pointer in argument:
            return f"the buffer at byte {argument.index(pointer)} of argument {number}"
    return span.name
