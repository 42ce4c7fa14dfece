"""A compiled suite's kernels, as a library for the host that was built from their source or from their PTX."""

import ctypes
import mmap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kernelgate.binaries.elf import STT_TLS
from kernelgate.errors import MachineFault
from kernelgate.executors.base import Launch
from kernelgate.executors.simulator import abi
from kernelgate.executors.simulator.findings import Region, buffer_name, explain, shared_array, short_name
from kernelgate.executors.simulator.lines import SourceLines
from kernelgate.executors.simulator.ptx import description
from kernelgate.executors.simulator.ptx.description import Description
from kernelgate.executors.simulator.ptx.module import Module

_GAP_BYTES = 1 << 20  # on each side of a variable


class Library(ABC):
    _LAUNCH: str
    _variables: list[Region]

    def __init__(self, path: Path, wave_size: int) -> None:
        self._wave_size = wave_size
        try:
            self._code = ctypes.CDLL(str(path))
        except OSError as error:
            raise MachineFault(f"{path.name} cannot be loaded here: {error}. Run the build stage here.") from None

    def run(self, launch: Launch, buffers: Sequence[Region]) -> None:
        shared = self._shared(launch)
        regions = [*shared, *buffers, *self._variables]
        table = (abi.CRegion * len(regions))(
            *(abi.CRegion(region.start, region.size, region.shared, region.unwritten) for region in regions)
        )
        entry = ctypes.cast(self._code[abi.ENTRY_PREFIX + launch.kernel.symbol], ctypes.c_void_p)
        sizes = abi.Dim3(*launch.grid), abi.Dim3(*launch.block)
        call = abi.CLaunch(entry, launch.argument_table, *sizes, table, len(regions))
        self._code[self._LAUNCH](ctypes.byref(call))
        if call.finding.cause != abi.Cause.NONE:
            named = [replace(own, name=buffer_name(own.start, own.size, launch.arguments)) for own in buffers]
            regions, quoted = [*shared, *named, *self._variables], self._quoted(call.finding)
            raise explain(call.finding, launch.kernel.name, regions, self._line_of, self._wave_size, quoted=quoted)

    @abstractmethod
    def _shared(self, launch: Launch) -> list[Region]: ...

    @abstractmethod
    def _line_of(self, site: int) -> str: ...

    def _quoted(self, finding: abi.CFinding) -> str:
        return ""


class SourceLibrary(Library):
    _LAUNCH = "kg_launch"

    def __init__(self, path: Path, wave_size: int) -> None:
        super().__init__(path, wave_size)
        self._lines = SourceLines(path)
        self._code.kg_dynamic_shared_address.restype = ctypes.c_size_t
        table = {symbol.name: symbol for symbol in abi.symbols(path)}
        arrays = {name: symbol for name, symbol in table.items() if symbol.type == STT_TLS}
        anchor = arrays[abi.DYNAMIC_SHARED].value
        self._static_shared = [
            shared_array(name, symbol.value - anchor, symbol.size)
            for name, symbol in arrays.items()
            if symbol.value != anchor
        ]
        image = (ctypes.cast(self._code.kg_launch, ctypes.c_void_p).value or 0) - table["kg_launch"].value
        sections = abi.variable_sections(path)
        self._variables = [
            Region(f"variable {short_name(name)}", image + symbol.value, symbol.size, shared=False)
            for name, symbol in table.items()
            if symbol.section in sections and symbol.size
        ]

    def _shared(self, launch: Launch) -> list[Region]:
        dynamic = self._code.kg_dynamic_shared_address()
        static = (replace(array, start=dynamic + array.start) for array in self._static_shared)
        return [Region("dynamic shared memory", dynamic, launch.shared_bytes, shared=True), *static]

    def _line_of(self, site: int) -> str:
        return self._lines.at(site)


class PtxLibrary(Library):
    _LAUNCH = "kg_launch_ptx"

    def __init__(self, path: Path, wave_size: int) -> None:
        super().__init__(path, wave_size)
        self._description = Description.model_validate_json(self._text(description.SYMBOL))
        self._code.kg_shared_window.restype = ctypes.c_size_t
        self._window = self._code.kg_shared_window()
        if not self._window:
            raise MachineFault("the simulator cannot reserve its address space. Is `ulimit -v` set?")
        module = Module([self._text(description.PTX).decode(errors="replace")])
        self._memory = [mmap.mmap(-1, variable.size + 2 * _GAP_BYTES) for variable in module.variables]
        starts = [ctypes.addressof(ctypes.c_char.from_buffer(memory)) + _GAP_BYTES for memory in self._memory]
        (ctypes.c_size_t * len(starts)).in_dll(self._code, description.VARIABLES)[:] = [*starts]
        self._variables = []
        for variable, start, content in zip(module.variables, starts, module.contents(starts), strict=True):
            ctypes.memmove(start, content, len(content))
            self._variables.append(Region(f"variable {short_name(variable.name)}", start, variable.size, shared=False))

    def _text(self, symbol: str) -> bytes:
        return ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(self._code, symbol)))

    def _shared(self, launch: Launch) -> list[Region]:
        return self._description.kernels[launch.kernel.symbol].shared_regions(self._window, launch.shared_bytes)

    def _line_of(self, site: int) -> str:
        return self._description.line_of(site)

    def _quoted(self, finding: abi.CFinding) -> str:
        if finding.cause == abi.Cause.ASSERTION:
            return ctypes.string_at(finding.address, finding.bytes).decode(errors="replace")
        return self._description.unknown.get(finding.first.site, "")
