"""The CPU simulator: it runs a kernel's own source or its PTX, built for the host with every access checked."""

import ctypes
import mmap
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from kernelgate.config.archs import Arch
from kernelgate.errors import GateError
from kernelgate.evidence.manifest import Kernel, Role
from kernelgate.executors.base import BaseBackend, Launch
from kernelgate.executors.simulator.abi import PTX_SUFFIX
from kernelgate.executors.simulator.findings import Region
from kernelgate.executors.simulator.libraries import Library, PtxLibrary, SourceLibrary

# Untouched address space on each side of a buffer, so that an overrun lands in no other buffer.
_GAP_BYTES = 1 << 24
_MAP_NORESERVE = 0x4000


class Backend(BaseBackend):
    role = Role.SIMULATOR
    checks_bounds = True

    def __init__(self, arch: Arch) -> None:
        super().__init__(arch)
        self._buffers: dict[int, tuple[Region, mmap.mmap]] = {}

    def allocate(self, size: int) -> int:
        """The mapping holds a gap, the buffer, another gap, and room for the marks of `poison`."""
        memory = mmap.mmap(-1, 2 * (size + _GAP_BYTES), flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory)) + _GAP_BYTES
        self._buffers[address] = Region("a buffer", address, size, shared=False), memory
        return address

    def free(self, address: int) -> None:
        self._buffers.pop(address)[1].close()

    def write(self, address: int, host: int, size: int) -> None:
        ctypes.memmove(address, host, size)
        self._mark(address, size, is_unwritten=False)

    def read(self, address: int, host: int, size: int) -> None:
        ctypes.memmove(host, address, size)

    def fill(self, address: int, byte: int, size: int) -> None:
        ctypes.memset(address, byte, size)
        self._mark(address, size, is_unwritten=False)

    def poison(self, address: int, byte: int, size: int) -> None:
        ctypes.memset(address, byte, size)
        self._mark(address, size, is_unwritten=True)

    def _mark(self, address: int, size: int, *, is_unwritten: bool) -> None:
        for start, (region, memory) in self._buffers.items():
            if not region.distance(address) and (is_unwritten or region.unwritten):
                marks = start + region.size + _GAP_BYTES
                self._buffers[start] = replace(region, unwritten=marks), memory
                ctypes.memset(marks + address - start, is_unwritten, size)

    def synchronize(self) -> None:
        """A launch has ended by the time it returns."""

    def record_event(self) -> NoReturn:
        raise GateError("simulated-time", "the simulator proves logic, never speed. Time in the throughput stage.")

    def has_happened(self, event: Any) -> NoReturn:
        self.record_event()

    def seconds_between(self, start: Any, stop: Any) -> NoReturn:
        self.record_event()

    def _load_module(self, path: Path) -> Library:
        return (PtxLibrary if path.name.endswith(PTX_SUFFIX) else SourceLibrary)(path, self.arch.wave_size)

    def _function(self, module: Library, kernel: Kernel) -> Library:
        return module

    def _launch(self, function: Library, launch: Launch) -> None:
        regions = [region for region, _ in reversed(self._buffers.values())]
        function.run(launch, regions)
