"""Reads a function's body into labels and instructions, each with its scope and its line in the source."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from kernelgate.executors.simulator.ptx.module import Function, Variable

NO_LINE = "an unknown line (build with -lineinfo)"
_STATEMENT = re.compile(
    r"\s*(?:(?P<brace>[{}])|\.loc\s(?P<loc>.*)|(?P<label>[\w$]+)\s*:(?!:)(?!\s*\.(?:callprototype|calltargets|branchtargets))"
    r"|(?P<text>[^;]*);)"
)
_INSTRUCTION = re.compile(r"(?:@\s*(!?\s*[%\w$]+)\s+)?([\w.:]*)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}(?:\s*\|[^,]*)?|\[[^]]*\]|\([^)]*\)|[^,\s][^,]*")
_REGISTERS = re.compile(r"\.reg\s*\.(pred|[bus](?:8|16|32|64)|b?f(?:16|32|64)(?:x2)?)\b\s*(.*)", re.DOTALL)
_TYPE = re.compile(r"pred|b1|[us]4|[bus](8|16|32|64)|f32|f64|tf32|(b?f16|e4m3|e5m2)(x2)?")
_LOC = re.compile(r"\s*(\d+)\s+(\d+)\s+(\d+)(?:.*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")
_NOT_THE_AUTHORS = re.compile(
    r"/targets/[^/]+/include/|/cuda[^/]*/(bin/\.\./)?include/|/nvidia/|^/usr/include/|include/kernelgate/"
)

_Position = tuple[int, ...]  # file, line and column


class Unknown(Exception):
    """An instruction, or something in it, has no meaning here."""


def width(type_name: str) -> int:
    """In bits."""
    if type_name == "pred":
        return 1
    one = type_name.removesuffix("x2")
    return (8 if one[0] == "e" else int(one.lstrip("busft"))) * (1 if one == type_name else 2)


@dataclass(frozen=True)
class Register:
    name: str  # in C++
    bits: int


@dataclass(frozen=True)
class Label:
    name: str  # in C++


@dataclass
class Scope:
    """What is declared between one pair of braces. Inline assembly repeats its names, so each scope has a number."""

    number: int
    outer: "Scope | None" = None
    names: dict[str, Register | Label | Variable | list[str]] = field(default_factory=dict)  # a list holds labels
    families: dict[str, int] = field(default_factory=dict)  # %r<8> declares %r0 to %r7. Each has its width here

    def find(self, name: str) -> Register | Label | Variable | list[str] | None:
        if name in self.names:
            return self.names[name]
        if bits := self.families.get(name.rstrip("0123456789")):
            return self.names.setdefault(name, Register(self.identifier("r"), bits))
        return self.outer.find(name) if self.outer else None

    def identifier(self, prefix: str) -> str:
        return f"{prefix}{self.number}_{len(self.names)}"


@dataclass
class Instruction:
    """A translation takes the modifiers that it understands. If one is left, the instruction is unknown."""

    text: str
    guard: str | None
    opcode: str
    types: list[str]
    modifiers: list[str]
    operands: list[str]
    scope: Scope
    line: str

    def take(self, *choices: str) -> str:
        """The first of its modifiers that is one of these, or nothing."""
        found = next((modifier for modifier in self.modifiers if modifier in choices), "")
        if found:
            self.modifiers.remove(found)
        return found

    def require(self, *choices: str) -> str:
        if found := self.take(*choices):
            return found
        raise Unknown

    def ignore(self, pattern: str) -> None:
        """For hints, which change no result."""
        self.modifiers = [modifier for modifier in self.modifiers if not re.fullmatch(pattern, modifier)]


def read(function: Function, scope: Scope) -> list[Label | Instruction]:
    return list(_statements(function, scope))


def _statements(function: Function, scope: Scope) -> Iterator[Label | Instruction]:
    lines, line, scopes = _Lines(function.unit.files), NO_LINE, 0
    for found in _STATEMENT.finditer(function.body):
        if found["brace"] == "{":
            scope = Scope(scopes := scopes + 1, scope)
        elif found["brace"]:
            scope = scope.outer or scope
        elif found["loc"]:
            line = lines.describe(found["loc"]) or line
        elif found["label"]:
            scope.names[found["label"]] = label = Label(scope.identifier("label"))
            yield label
        elif (text := found["text"].strip()) and not _declare(text, scope):
            guard, spelling, operands = _INSTRUCTION.findall(text)[0]
            opcode, *words = spelling.split(".")
            types = [word for word in words if _TYPE.fullmatch(word)]
            modifiers = [word for word in words if word not in types]
            listed = [operand.strip() for operand in _OPERAND.findall(operands)]
            yield Instruction(" ".join(text.split()), guard or None, opcode, types, modifiers, listed, scope, line)


def _declare(text: str, scope: Scope) -> bool:
    """False if the text is no declaration that we know."""
    if text.startswith(".pragma") or ".callprototype" in text or ".calltargets" in text:
        return True
    if ".branchtargets" in text:
        name, *labels = re.findall(r"[\w$]+", text.replace(".branchtargets", ""))
        scope.names[name] = labels
    elif registers := _REGISTERS.match(text):
        for name, family in re.findall(r"([%\w$]+)(<\d+>)?", registers[2]):
            if family:
                scope.families[name] = width(registers[1])
            else:
                scope.names[name] = Register(scope.identifier("r"), width(registers[1]))
    elif text.startswith((".local", ".shared", ".param")) and (variable := Variable.parse(text)):
        scope.names[variable.name] = variable
    else:
        return False
    return True


class _Lines:
    """Names the author's line: where a vendor's header was inlined, that of its caller."""

    def __init__(self, files: Mapping[int, str]) -> None:
        self._names = {
            number: PurePosixPath(path).name for number, path in files.items() if not _NOT_THE_AUTHORS.search(path)
        }
        self._files = files
        self._chains: dict[_Position, tuple[_Position, ...]] = {}  # from a position out to the kernel

    def describe(self, loc: str) -> str | None:
        numbers = [int(number) for number in _LOC.findall(loc)[0] if number]
        own, caller = tuple(numbers[:3]), tuple(numbers[3:])
        chain = self._chains[own] = (own, *(self._chains.get(caller, (caller,)) if caller else ()))
        if not own[1]:
            return None
        authors = [f"{self._names[file]}:{line}" for file, line, _ in chain if file in self._names and line]
        if not authors:
            return f"{PurePosixPath(self._files.get(own[0], '?')).name}:{own[1]}"
        return authors[0] if authors[0] == authors[-1] else f"{authors[0]} (from {authors[-1]})"
