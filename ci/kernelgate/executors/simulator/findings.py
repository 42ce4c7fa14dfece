"""What the simulator found, in words and with the line of the author's source."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from elftools.elf.elffile import ELFFile

from kernelgate.errors import GateError, KernelgateError, MachineFault
from kernelgate.executors.simulator.abi import Cause, CFinding, Party

_NEAR_BYTES = 1 << 26  # an address farther than this from every region says nothing about any of them


@dataclass(frozen=True)
class Region:
    """Memory that a kernel may touch."""

    name: str
    start: int
    size: int
    shared: bool

    def distance(self, address: int) -> int:
        return max(self.start - address, address - (self.start + self.size - 1), 0)


def explain(
    finding: CFinding, kernel: str, regions: Sequence[Region], line_of: Callable[[int], str], wave_size: int
) -> KernelgateError:
    def who(party: Party) -> str:
        return f"thread {party.thread} (wave {party.thread // wave_size})"

    def whereabouts(party: Party) -> str:
        return f"is at {line_of(party.site)}" if party.site else "has left the kernel or was never launched"

    def verb(party: Party) -> str:
        return "writes" if party.writes else "reads"

    first, second = finding.first, finding.second
    place = _place(finding.address, regions)
    access = f"{verb(first)} {finding.bytes} bytes at {place}"
    match Cause(finding.cause):
        case Cause.OUT_OF_BOUNDS:
            code, what = "out-of-bounds", f"{access}, out of bounds."
        case Cause.BAD_INDEX:
            index = ctypes.c_int32(finding.address).value
            code, what = "out-of-bounds", f"uses index {index}, out of an array's bounds."
        case Cause.UNWRITTEN:
            code = "unwritten-shared"
            what = f"{access}, which nothing has written yet. A store, a barrier or a wait for a copy is missing."
        case Cause.RACE:
            one_wave = first.thread // wave_size == second.thread // wave_size
            barrier = "__syncthreads()" + (", or kg::sync_wave() if no other wave uses it" if one_wave else "")
            code = "missing-barrier"
            what = (
                f"{access}, which {who(second)} {verb(second)} at {line_of(second.site)} with no barrier between. "
                f"The result depends on their order: add {barrier}."
            )
        case Cause.UNPUBLISHED:
            code = "missing-fence"
            what = (
                f"{access} in a warpgroup's product, which may not see what {who(second)} wrote at "
                f"{line_of(second.site)}. Call kg::warpgroup::publish() between that write and its barrier."
            )
        case Cause.DIVERGENT_BARRIER:
            code = "divergent-barrier"
            what = f"waits at a barrier that not all threads reach: {who(second)} {whereabouts(second)}."
        case Cause.DIVERGENT_WAVE:
            code = "divergent-wave"
            what = f"is in a wave instruction that needs {who(second)}, which {whereabouts(second)}."
        case Cause.DIVERGENT_WARPGROUP:
            code, what = "divergent-wave", f"awaits products more often than {who(second)} of the same warpgroup."
        case Cause.MISALIGNED:
            code, what = "misaligned", f"uses {place}, which is not aligned to {finding.bytes} bytes."
        case Cause.DIVISION_BY_ZERO:
            code, what = "division-by-zero", "divides an integer by zero."
        case Cause.NOT_SHARED:
            code, what = "not-shared", "gives an address outside shared memory to an instruction that needs one in it."
        case Cause.TOO_MANY_OPEN:
            code, what = "unsupported", "has over 256 copies or 64 products open, which is the simulator's limit."
        case _:
            return MachineFault(f"the simulator ran out of memory in {kernel}.")
    workgroup = tuple(finding.workgroup)
    return GateError(code, f"{kernel} at {line_of(first.site)}: {who(first)} of workgroup {workgroup} {what}")


def _place(address: int, regions: Sequence[Region]) -> str:
    nearest = min(regions, key=lambda region: region.distance(address))
    if nearest.distance(address) > _NEAR_BYTES:
        return f"address {address:#x}"
    return f"offset {address - nearest.start} of {nearest.name} ({nearest.size} bytes)"


def source_line(library: Path, site: int) -> str:
    """`file:line` of the call that returns to `site`. Where one of our headers was inlined, the line that called it."""
    address = site - 1
    with library.open("rb") as file:
        dwarf: Any = ELFFile(file).get_dwarf_info()
        for unit in dwarf.iter_CUs():
            program = dwarf.line_program_for_CU(unit)
            places = [*_inlined_calls(dwarf, unit, address), *_own_line(program, address)]
            for file_number, line in reversed(places):
                path = _path(program, file_number)
                if line and "include/kernelgate/" not in str(path):
                    return f"{path.name}:{line}"
    return "an unknown line"


def _path(program: Any, number: int) -> PurePosixPath:
    entry = program["file_entry"][number - 1]
    folder = program["include_directory"][entry.dir_index - 1] if entry.dir_index else b""
    return PurePosixPath(folder.decode(errors="replace"), entry.name.decode(errors="replace"))


def _own_line(program: Any, address: int) -> Iterator[tuple[int, int]]:
    before = None
    for state in (entry.state for entry in program.get_entries() if entry.state):
        if before and before.address <= address < state.address:
            yield before.file, before.line
        before = None if state.end_sequence else state


def _inlined_calls(dwarf: Any, unit: Any, address: int) -> Iterator[tuple[int, int]]:
    """The call sites that were inlined around `address`, outermost first."""
    for entry in unit.iter_DIEs():
        if entry.tag == "DW_TAG_inlined_subroutine" and any(address in span for span in _spans(dwarf, unit, entry)):
            yield entry.attributes["DW_AT_call_file"].value, entry.attributes["DW_AT_call_line"].value


def _spans(dwarf: Any, unit: Any, entry: Any) -> Iterator[range]:
    values = {name: attribute.value for name, attribute in entry.attributes.items()}
    if "DW_AT_low_pc" in values:
        yield range(values["DW_AT_low_pc"], values["DW_AT_low_pc"] + values["DW_AT_high_pc"])
        return
    base = unit.get_top_DIE().attributes["DW_AT_low_pc"].value
    for span in dwarf.range_lists().get_range_list_at_offset(values["DW_AT_ranges"], unit):
        if hasattr(span, "base_address"):
            base = span.base_address
        else:
            yield range(base + span.begin_offset, base + span.end_offset)
