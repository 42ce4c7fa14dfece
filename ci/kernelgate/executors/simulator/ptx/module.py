"""The outline of a PTX module: its functions and variables. A body is read only when a kernel needs it."""

import math
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from kernelgate.errors import GateError

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_ITEM = re.compile(
    r"""\s*(?: \.file\s+(?P<number>\d+)\s+"(?P<path>[^"]*)".*
             | \.(?:version|target|address_size)\b.*
             | \.section[^{]*\{[^}]*\}
             | (?P<head>[^;{=]+)(?:=(?P<content>[^;]*))?(?P<end>[;{]) )""",
    re.VERBOSE,
)
_FUNCTION = re.compile(
    r"\.(?P<kind>entry|func)\s*(?:\.attribute\([^)]*\)\s*)?(?:\((?P<result>[^)]*)\))?\s*(?P<name>[\w$]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<tuning>.*)",
    re.DOTALL,
)
_DECLARATION = re.compile(
    r"\.(?P<space>global|const|shared|local|param)\b(?P<words>.*?)(?<![\w$.])(?P<name>[A-Za-z_$%][\w$]*)\s*"
    r"(?P<sizes>(?:\[\s*\d*\s*\]\s*)*)$",
    re.DOTALL,
)
_BRACE = re.compile(r"[{}]")
_INTEGER = re.compile(r"(-?)(0[xX][0-9a-fA-F]+|0[bB][01]+|\d+)U?")
# An address in an initializer. A mask, as in 0xFF00(name), takes one byte of it.
_ADDRESS = re.compile(r"(?:(0[xX]\w+)\()?(?:generic\()?([A-Za-z_$][\w$]*)\)?(?:\s*\+\s*(\d+))?\)?")


def literal(text: str, type_name: str = "") -> int | None:
    """The bits of a number as an operand of that type, or None if the text is no number."""
    if found := _INTEGER.fullmatch(text):
        digits = found[2]
        size = int(digits, 8) if digits[0] == "0" and digits.isdigit() else int(digits, 0)
        return (-size if found[1] else size) % 2**64
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", text):
        if type_name != ("f64" if len(text) == 10 else "f32"):
            return int(text[2:], 16)
        [value] = struct.unpack(">f" if len(text) == 10 else ">d", bytes.fromhex(text[2:]))
    elif re.fullmatch(r"-?\d+\.\d*([eE][-+]?\d+)?", text) and type_name in ("f32", "f64"):
        value = float(text)
    else:
        return None
    return int.from_bytes(struct.pack(">f" if type_name == "f32" else ">d", value))


@dataclass(eq=False)
class Unit:
    """One PTX text. Relocatable code has several, each with private names of its own."""

    files: dict[int, str] = field(default_factory=dict)
    definitions: dict[str, "Function | Variable"] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    space: str
    type_name: str
    size: int  # 0 for dynamic shared memory
    alignment: int
    content: str = ""
    is_managed: bool = False

    @staticmethod
    def parse(text: str, content: str = "") -> "Variable | None":
        found = _DECLARATION.search(text.strip())
        if not found or not (element := re.search(r"\.([busf](8|16|32|64|128))\b", found["words"])):
            return None
        counts = [int(count or 0) for count in re.findall(r"\[\s*(\d*)", found["sizes"])]
        counts = [content.count(",") + 1] if counts == [0] and content else counts
        vector = re.search(r"\.v(\d)", found["words"])
        size = int(element[2]) // 8 * (int(vector[1]) if vector else 1)
        align = re.search(r"\.align\s+(\d+)", found["words"].partition(".ptr")[0])
        layout = size * math.prod(counts), int(align[1]) if align else size
        return Variable(found["name"], found["space"], element[1], *layout, content, ".managed" in text)


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    is_kernel: bool
    result: str
    parameters: Sequence[str]
    tuning: str
    body: str
    unit: Unit

    @property
    def address(self) -> int:
        """What a pointer to it holds. It is the same in every kernel."""
        return 1 << 40 | zlib.crc32(self.name.encode()) << 4

    def block_size(self, directive: str) -> tuple[int, ...]:
        found = re.search(rf"\.{directive}\s+([\d,\s]+)", self.tuning)
        return (*map(int, re.findall(r"\d+", found[1])), 1, 1)[:3] if found else ()


class Module:
    def __init__(self, texts: Sequence[str]) -> None:
        self._public: dict[str, Function | Variable] = {}
        self.variables: dict[Variable, Unit] = {}  # those in global and constant memory
        self.units = [self._read(_COMMENT.sub(r"\1", text)) for text in texts]

    def find(self, name: str, unit: Unit) -> Function | Variable | None:
        return self._public.get(name) if name not in unit.definitions else unit.definitions[name]

    def kernel(self, symbol: str) -> Function | None:
        found = (self.find(symbol, unit) for unit in self.units)
        return next((item for item in found if isinstance(item, Function) and item.is_kernel), None)

    @cached_property
    def pointed_to(self) -> list[Function]:
        """The functions whose address is taken anywhere."""
        found = []
        for unit in self.units:
            bodies = [item.body for item in unit.definitions.values() if isinstance(item, Function)]
            names = [name for body in bodies for name in re.findall(r"mov\.[ub]64[^,;]*,\s*([\w$]+)\s*;", body)]
            tables = [variable.content for variable, own in self.variables.items() if own is unit]
            names += [name for table in tables for name in re.findall(r"(?<!\w)[A-Za-z_$][\w$]*", table)]
            found += [self.find(name, unit) for name in dict.fromkeys(names)]
        return [item for item in dict.fromkeys(found) if isinstance(item, Function) and not item.is_kernel]

    def contents(self, addresses: Sequence[int]) -> Iterator[bytes]:
        """The first bytes of each variable, given where they all lie. The rest are zeros."""
        places = dict(zip(self.variables, addresses, strict=True))
        for variable, unit in self.variables.items():
            size = int(variable.type_name[1:]) // 8
            words = filter(None, (word.strip("{} \t\n") for word in variable.content.split(",")))
            values = (self._initial_value(word, variable, unit, places) for word in words)
            yield b"".join((value % 256**size).to_bytes(size, "little") for value in values)

    def _initial_value(self, word: str, variable: Variable, unit: Unit, places: dict[Variable, int]) -> int:
        if (value := literal(word, variable.type_name)) is not None:
            return value
        found = _ADDRESS.fullmatch(word)
        if not found:
            raise GateError("unsupported", f'the simulator cannot read "{word}", a value of {variable.name}.')
        target = self.find(found[2], unit)  # a function may be missing, as __cxa_pure_virtual is
        address = target.address if isinstance(target, Function) else places.get(target, 0) if target else 0
        return (address + int(found[3] or 0)) // (int(found[1], 16) // 0xFF if found[1] else 1)

    def _read(self, text: str) -> Unit:
        unit, at = Unit(), 0
        while item := _ITEM.match(text, at):
            at, head = item.end(), item["head"] or ""
            defined: Function | Variable | None = None
            if item["path"] is not None:
                unit.files[int(item["number"])] = item["path"]
            elif item["end"] == "{" and (function := _FUNCTION.search(head)):
                start, at = at, _end_of_block(text, at)
                parameters = [word for word in (function["parameters"] or "").split(",") if word.strip()]
                signature = function["kind"] == "entry", function["result"] or "", parameters, function["tuning"]
                defined = Function(function["name"], *signature, text[start : at - 1], unit)
            elif (variable := Variable.parse(head, item["content"] or "")) and (
                ".extern" not in head or (variable.space == "shared" and not variable.size)
            ):
                defined = variable
            if defined and re.search(r"\.(visible|weak|common)\b", head):
                defined = self._public.setdefault(defined.name, defined)
            if defined:
                unit.definitions[defined.name] = defined
            if isinstance(defined, Variable) and defined.space in ("global", "const"):
                self.variables.setdefault(defined, unit)
        if rest := text[at:].strip("\0 \t\r\n"):
            raise GateError("unsupported", f'the simulator cannot read this PTX: "{rest:.80}".')
        return unit


def _end_of_block(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        if (depth := depth + (1 if brace[0] == "{" else -1)) == 0:
            return brace.end()
    raise GateError("unsupported", "the simulator cannot read this PTX: a function has no end.")
