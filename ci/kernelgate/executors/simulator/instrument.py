"""Adds to a kernel's LLVM IR the calls that clang's sanitizers leave out. The IR is text, and not yet optimised.

The sanitizers do not check the alignment of a copy of a whole struct, such as a float4. They also take a pointer that
was cast from a declared array to be only as aligned as that array's elements, where nvcc trusts the cast. So the
type of each access is read here from its aliasing tag, and the alignment of a struct from clang's list of layouts.
"""

import re
from collections.abc import Iterator

from kernelgate.binaries.names import demangle
from kernelgate.executors.simulator.abi import Access

# With these flags clang writes the IR that `instrument` takes, and prints the layouts.
FLAGS = (
    *("-S", "-emit-llvm", "-O1", "-fstrict-aliasing", "-Xclang", "-disable-llvm-passes"),
    *("-Xclang", "-new-struct-path-tbaa", "-Xclang", "-fdump-record-layouts-simple"),
)
LAYOUT = re.compile(
    r"\n?\*\*\* Dumping AST Record Layout\nType: (.*)\s+"
    r"Layout: .*\s+Size:(\d+)[^>]*?Alignment:(\d+)[^*]*?FieldOffsets: .*\n?"
)
_IR_LAYOUT = re.compile(r"(?s)\n?\*\*\* Dumping IRgen Record Layout\n.*?\n\]>\n")

_WIDEST_ACCESS = 16  # bytes. No GPU needs more alignment than this.
_POINTER = r"(?P<pointer>[%@](?:\"[^\"]*\"|[-\w.$]+)|getelementptr [a-z ]*\(.*?\)(?=,| \w))"
_OPERAND = re.compile(rf"ptr align (?P<stated>\d+) {_POINTER}")
_MAY_ACCESS = re.compile(r" (?:load |store |fence |atomicrmw|cmpxchg|@llvm\.memcpy)")
_COPY = re.compile(r"  call void @llvm\.memcpy.*, i64 (?P<size>\d+), i1 \w+\).*!tbaa\.struct")
_LOAD_OR_STORE = re.compile(
    rf"  (?:\S+ = )?(?P<kind>(?:load|store)(?: atomic| volatile)?) .*?, ptr {_POINTER}[^,]*, align (?P<stated>\d+)"
)
_UPDATE = re.compile(rf"  \S+ = (?P<kind>atomicrmw|cmpxchg)(?: weak)?(?: volatile)?(?: \w+)? ptr {_POINTER}")
_RELEASES = re.compile(r"  (?:fence|store atomic|\S+ = (?:atomicrmw|cmpxchg)) .*\b(?:release|acq_rel|seq_cst)\b")
_DEFINITION = re.compile(r"  (%\S+) = (alloca|getelementptr|call .*@llvm\.threadlocal\.address)")
_BASE = re.compile(f", ptr {_POINTER}")
_TAG = re.compile(r"(?m)^(!\d+) = !\{(!\d+), (!\d+), i64 \d+, i64 (\d+)\}$")
_STRUCT = re.compile(r'(?m)^(!\d+) = !\{!\d+, i64 \d+, !"(_ZTS[^"]+)"')
_ANNOUNCED = {
    "load volatile": Access.POLL,
    "load atomic": Access.POLL,
    "store volatile": Access.VOLATILE_WRITE,
    "store atomic": Access.EXCHANGE,
    "atomicrmw": Access.ATOMIC,
    "cmpxchg": Access.COMPARE_AND_SWAP,
}


def instrument(ir: str, printed: str) -> str:
    """`printed` is what clang printed while it wrote `ir`. The functions that are called are in simulated.h."""
    types, function, lines = _Types(ir, printed), _Function(), []
    for line in ir.split("\n"):
        if line.startswith("define "):
            function = _Function()
        function.note(line)
        if _MAY_ACCESS.search(line):
            for call in (*_alignment_checks(line, types, function), *_announcements(line)):
                place = found[0] if (found := re.search(r", !dbg !\d+", line)) else ""
                lines.append(f"  call void {call}{place}")
        lines.append(line)
    # Kernels break C++'s aliasing rules freely, so the optimiser must not see the tags.
    return re.sub(r", !tbaa(?:\.struct)? !\d+", "", "\n".join(lines))


class _Types:
    """The alignment that the type of an access asks for."""

    def __init__(self, ir: str, printed: str) -> None:
        self._tags = {tag: (base, accessed, int(size)) for tag, base, accessed, size in _TAG.findall(ir)}
        self._structs = dict(_STRUCT.findall(ir))
        self._layouts: dict[int, list[tuple[str, int]]] = {}
        for name, size_bits, alignment_bits in LAYOUT.findall(printed):
            if "(lambda at " not in name:
                self._layouts.setdefault(int(size_bits) // 8, []).append((_bare_name(name), int(alignment_bits) // 8))

    def of_copy(self, line: str, size: int) -> int:
        """Where the tag leaves several structs of this size possible, the least aligned one counts."""
        _, accessed, tagged_size = self._tag(line)
        layouts = self._layouts.get(size, [])
        if tagged_size:
            name = _bare_name(demangle(self._structs.get(accessed, "")))
            layouts = [layout for layout in layouts if layout[0] == name]
        return min((alignment for _, alignment in layouts), default=1)

    def of_load_or_store(self, line: str) -> int:
        """A member may be packed, so only a whole scalar or vector is known to be aligned to its size."""
        base, accessed, size = self._tag(line)
        return size if base == accessed and size.bit_count() == 1 else 1

    def _tag(self, line: str) -> tuple[str, str, int]:
        found = re.search(r"!tbaa (!\d+)", line)
        return self._tags.get(found[1] if found else "", ("", "", 0))


def _bare_name(name: str) -> str:
    """`struct kg::Words<4>` gives `Words`."""
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return re.split(r"[ :]", name)[-1]


class _Function:
    """Where the pointers of one function come from."""

    def __init__(self) -> None:
        self._local: set[str] = set()
        self._declared: set[str] = set()

    def note(self, line: str) -> None:
        if not (found := _DEFINITION.match(line)):
            return
        name, instruction = found.groups()
        base = source["pointer"] if (source := _BASE.search(line)) else ""
        if instruction == "alloca" or self.is_local(base):
            self._local.add(name)
        elif instruction != "getelementptr" or self.is_declared(base) or re.search(r"i32 0, i32 \d+", line):
            self._declared.add(name)

    def is_local(self, pointer: str) -> bool:
        return pointer in self._local

    def is_declared(self, pointer: str) -> bool:
        """Whether it points into a shared array, a __device__ variable or a member of a struct."""
        return pointer in self._declared or pointer.startswith(("@", "getelementptr"))


def _alignment_checks(line: str, types: _Types, function: _Function) -> Iterator[str]:
    needs: list[tuple[str, int]] = []
    if copy := _COPY.match(line):
        of_type = types.of_copy(line, int(copy["size"]))
        needs = [(operand["pointer"], max(of_type, int(operand["stated"]))) for operand in _OPERAND.finditer(line)]
    elif (access := _LOAD_OR_STORE.match(line)) and function.is_declared(access["pointer"]):
        of_type = types.of_load_or_store(line)
        needs = [(access["pointer"], of_type)] if of_type > int(access["stated"]) else []
    for pointer, alignment in needs:
        if alignment > 1 and not function.is_local(pointer):
            yield f"@kg_require_aligned(ptr {pointer}, i64 {min(alignment, _WIDEST_ACCESS)})"


def _announcements(line: str) -> Iterator[str]:
    """The sanitizers report a volatile access and the compiler's own atomics as plain loads and stores."""
    if _RELEASES.match(line):
        yield "@kg_fence_device()"
    if (access := _LOAD_OR_STORE.match(line) or _UPDATE.match(line)) and access["kind"] in _ANNOUNCED:
        yield f"@kg_announce_access(ptr {access['pointer']}, i32 {_ANNOUNCED[access['kind']].value})"


def without_layouts(printed: str) -> str:
    """What is left for the build's log."""
    return _IR_LAYOUT.sub("", LAYOUT.sub("", printed))
