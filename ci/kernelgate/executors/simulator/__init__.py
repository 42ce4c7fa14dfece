"""The CPU simulator: it runs a kernel's own source, built for the host with every access checked."""

import ctypes
import mmap
import struct
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from kernelgate.binaries.names import demangle
from kernelgate.config.archs import Arch
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.manifest import Kernel, Role
from kernelgate.executors.base import BaseBackend, Launch
from kernelgate.executors.simulator import abi
from kernelgate.executors.simulator.abi import symbols
from kernelgate.executors.simulator.findings import Region, explain
from kernelgate.executors.simulator.lines import SourceLines


class Library:
    def __init__(self, path: Path, wave_size: int) -> None:
        self._lines = SourceLines(path)
        self._wave_size = wave_size
        try:
            self._code = ctypes.CDLL(str(path))
        except OSError as error:
            raise MachineFault(f"{path.name} cannot be loaded here: {error}. Run the build stage here.") from None
        self._code.kg_dynamic_shared_address.restype = ctypes.c_size_t
        table = {symbol.name: symbol for symbol in symbols(path)}
        arrays = {name: symbol for name, symbol in table.items() if symbol["st_info"]["type"] == "STT_TLS"}
        anchor = arrays[abi.DYNAMIC_SHARED]["st_value"]
        self._static_shared = [
            (f"shared array {_short_name(name)}", symbol["st_value"] - anchor, symbol["st_size"])
            for name, symbol in arrays.items()
            if symbol["st_value"] != anchor
        ]
        image = (ctypes.cast(self._code.kg_launch, ctypes.c_void_p).value or 0) - table["kg_launch"]["st_value"]
        sections = abi.variable_sections(path)
        self._variables = [
            Region(f"variable {_short_name(name)}", image + symbol["st_value"], symbol["st_size"], shared=False)
            for name, symbol in table.items()
            if symbol["st_shndx"] in sections and symbol["st_size"]
        ]

    def run(self, launch: Launch, buffers: Sequence[Region]) -> None:
        kernel, dynamic = launch.kernel, self._code.kg_dynamic_shared_address()
        regions = [
            Region("dynamic shared memory", dynamic, launch.shared_bytes, shared=True),
            *(Region(name, dynamic + offset, size, shared=True) for name, offset, size in self._static_shared),
            *buffers,
            *self._variables,
        ]
        table = (abi.CRegion * len(regions))(
            *(abi.CRegion(region.start, region.size, region.shared, region.unwritten) for region in regions)
        )
        entry = ctypes.cast(self._code[abi.ENTRY_PREFIX + kernel.symbol], ctypes.c_void_p)
        sizes = abi.Dim3(*launch.grid), abi.Dim3(*launch.block)
        call = abi.CLaunch(entry, launch.argument_table, *sizes, table, len(regions))
        self._code.kg_launch(ctypes.byref(call))
        if call.finding.cause != abi.Cause.NONE:
            raise explain(call.finding, kernel.name, regions, self._lines.at, self._wave_size)


def _short_name(symbol: str) -> str:
    return demangle(symbol).rpartition("::")[2]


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
        return Library(path, self.arch.wave_size)

    def _function(self, module: Library, kernel: Kernel) -> Library:
        return module

    def _launch(self, function: Library, launch: Launch) -> None:
        regions = [replace(region, name=_name(region, launch)) for region, _ in reversed(self._buffers.values())]
        function.run(launch, regions)


def _name(region: Region, launch: Launch) -> str:
    pointer = struct.pack("P", region.start)
    for number, argument in enumerate(launch.arguments, 1):
        if pointer == argument:
            return f"the buffer in argument {number}"
        if pointer in argument:
            return f"the buffer at byte {argument.index(pointer)} of argument {number}"
    return region.name
