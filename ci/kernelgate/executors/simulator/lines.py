"""From an address in a simulator library to the line of the author's source."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any


@dataclass(frozen=True)
class _Span:
    addresses: range
    path: PurePosixPath
    line: int

    @property
    def is_authors(self) -> bool:
        return self.line > 0 and "include/kernelgate/" not in str(self.path)


class SourceLines:
    """Parsing DWARF is slow. Each part is parsed once, and only when a finding needs it."""

    def __init__(self, library: Path) -> None:
        self._library = library

    def at(self, site: int) -> str:
        """`file:line` of the call that returns to `site`. Where one of our headers was inlined, its caller's line."""
        for span in self._spans_around(site - 1):
            if span.is_authors:
                return f"{span.path.name}:{span.line}"
        return "an unknown line"

    def _spans_around(self, address: int) -> Iterator[_Span]:
        """The instruction's own line, and then the calls that were inlined around it, innermost first."""
        after = bisect_right(self._own_lines, address, key=lambda span: span.addresses.start)
        if after and address in self._own_lines[after - 1].addresses:
            yield self._own_lines[after - 1]
        yield from (span for span in reversed(self._inlined_calls) if address in span.addresses)

    @cached_property
    def _dwarf(self) -> Any:
        from elftools.elf.elffile import ELFFile

        with self._library.open("rb") as file:
            return ELFFile(file).get_dwarf_info()

    @cached_property
    def _own_lines(self) -> list[_Span]:
        spans = []
        for unit in self._dwarf.iter_CUs():
            program = self._dwarf.line_program_for_CU(unit)
            paths = _paths(program)
            for state, following in pairwise(entry.state for entry in program.get_entries() if entry.state):
                if not state.end_sequence and state.address < following.address:
                    spans.append(_Span(range(state.address, following.address), paths[state.file], state.line))
        return sorted(spans, key=lambda span: span.addresses.start)

    @cached_property
    def _inlined_calls(self) -> list[_Span]:
        """A call comes before the calls inside it."""
        spans = []
        for unit in self._dwarf.iter_CUs():
            paths = _paths(self._dwarf.line_program_for_CU(unit))
            for entry in unit.iter_DIEs():
                if entry.tag == "DW_TAG_inlined_subroutine":
                    values = {name: attribute.value for name, attribute in entry.attributes.items()}
                    place = paths[values["DW_AT_call_file"]], values["DW_AT_call_line"]
                    spans += [_Span(addresses, *place) for addresses in self._ranges(unit, values)]
        return spans

    def _ranges(self, unit: Any, values: dict[str, int]) -> Iterator[range]:
        if "DW_AT_low_pc" in values:
            yield range(values["DW_AT_low_pc"], values["DW_AT_low_pc"] + values["DW_AT_high_pc"])
            return
        base = unit.get_top_DIE().attributes["DW_AT_low_pc"].value
        for span in self._dwarf.range_lists().get_range_list_at_offset(values["DW_AT_ranges"], unit):
            if hasattr(span, "base_address"):
                base = span.base_address
            else:
                yield range(base + span.begin_offset, base + span.end_offset)


def _paths(program: Any) -> dict[int, PurePosixPath]:
    folders = [b"", *program["include_directory"]]
    return {
        number: PurePosixPath(folders[entry.dir_index].decode(errors="replace"), entry.name.decode(errors="replace"))
        for number, entry in enumerate(program["file_entry"], 1)
    }
