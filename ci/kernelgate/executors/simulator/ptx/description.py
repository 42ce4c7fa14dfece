"""What the host must know of translated kernels, to launch them and to name a finding."""

from kernelgate.evidence.cell import Record
from kernelgate.executors.simulator.findings import Region, shared_array

VARIABLES = "kg_variables"  # a table in each translation, for the addresses of the module's variables
SYMBOL, PTX = "kg_description", "kg_ptx"  # a compiled suite's library holds its description, as JSON, and its PTX
# Offsets in the window of shared memory. Dynamic shared memory comes first, and gaps keep each array's bounds.
SHARED_STRIDE = DYNAMIC_OFFSET = 1 << 19


class SharedArray(Record):
    symbol: str
    offset: int
    size: int


class TranslatedKernel(Record):
    parameter_bytes: tuple[int, ...]
    max_threads: int
    required_block: tuple[int, ...]  # empty if any will do
    shared: tuple[SharedArray, ...]
    local_bytes: int

    @property
    def shared_bytes(self) -> int:
        return sum(array.size for array in self.shared)

    def shared_regions(self, window: int, dynamic_bytes: int) -> list[Region]:
        dynamic = Region("dynamic shared memory", window + DYNAMIC_OFFSET, dynamic_bytes, shared=True)
        return [dynamic, *(shared_array(array.symbol, window + array.offset, array.size) for array in self.shared)]


class Description(Record):
    kernels: dict[str, TranslatedKernel]
    lines: tuple[str, ...]
    sites: tuple[int, ...]  # for each site, the number of its line
    unknown: dict[int, str]  # the text of each instruction that the translator does not know, by its site

    def line_of(self, site: int) -> str:
        return self.lines[self.sites[site]]
