"""From a place in a simulator library to the line of the author's source."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from elftools.elf.elffile import ELFFile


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
