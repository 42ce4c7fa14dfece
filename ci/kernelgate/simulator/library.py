"""A loaded simulator library."""

import ctypes
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kernelgate.binaries.names import demangle
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Kernel
from kernelgate.simulator import abi
from kernelgate.simulator.build import symbols
from kernelgate.simulator.findings import Span, explain
from kernelgate.simulator.lines import source_line


class Library:
    def __init__(self, path: Path, wave_size: int) -> None:
        self._path = path
        self._wave_size = wave_size
        try:
            self._code = ctypes.CDLL(str(path))
        except OSError as error:
            raise MachineFault(f"{path.name} cannot be loaded here: {error}. Run the build stage here.") from None
        self._code.kg_dynamic_shared_address.restype = ctypes.c_size_t
        arrays = {symbol.name: symbol for symbol in symbols(path) if symbol["st_info"]["type"] == "STT_TLS"}
        anchor = arrays[abi.DYNAMIC_SHARED]["st_value"]
        self._static_shared = [
            (f"shared array {demangle(name).rpartition('::')[2]}", symbol["st_value"] - anchor, symbol["st_size"])
            for name, symbol in arrays.items()
            if symbol["st_value"] != anchor
        ]

    def run(
        self,
        kernel: Kernel,
        grid: Sequence[int],
        block: Sequence[int],
        shared_bytes: int,
        arguments: int,
        buffers: Sequence[Span],
    ) -> None:
        dynamic = self._code.kg_dynamic_shared_address()
        spans = [
            Span("dynamic shared memory", dynamic, shared_bytes, shared=True),
            *(Span(name, dynamic + offset, size, shared=True) for name, offset, size in self._static_shared),
            *buffers,
        ]
        regions = (abi.Region * len(spans))(*(abi.Region(span.start, span.size, span.shared) for span in spans))
        entry = ctypes.cast(self._code[abi.ENTRY_PREFIX + kernel.symbol], ctypes.c_void_p)
        launch = abi.Launch(entry, arguments, abi.Dim3(*grid), abi.Dim3(*block), regions, len(spans))
        self._code.kg_launch(ctypes.byref(launch))
        if launch.finding.cause != abi.Cause.NONE:
            raise explain(launch.finding, kernel.name, spans, partial(source_line, self._path), self._wave_size)
