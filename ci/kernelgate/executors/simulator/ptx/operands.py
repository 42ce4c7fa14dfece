"""The operands of one function's instructions, as C++ expressions."""

import re
from collections.abc import Sequence
from typing import Protocol

from kernelgate.executors.simulator.ptx.module import Function, Module, Variable, literal
from kernelgate.executors.simulator.ptx.statements import Instruction, Label, Register, Unknown

_LANE = "special(Special::kLane)"
_SPECIAL = {
    **{
        f"%{name}.{axis}": f"special(Special::k{which}, {number})"
        for name, which in {"tid": "Thread", "ntid": "Block", "ctaid": "Workgroup", "nctaid": "Grid"}.items()
        for number, axis in enumerate("xyz")
    },
    **dict.fromkeys(("%clock", "%clock64", "%globaltimer", "%globaltimer_lo"), "special(Special::kClock)"),
    **dict.fromkeys(("%smid", "%envreg1", "%envreg2"), "0"),  # a cooperative launch would set the last two
    "%laneid": _LANE,
    "%warpid": "special(Special::kWave)",
    "%dynamic_smem_size": "special(Special::kDynamicShared)",
    "%lanemask_eq": f"(1u << {_LANE})",
    "%lanemask_lt": f"((1u << {_LANE}) - 1)",
    "%lanemask_le": f"((2u << {_LANE}) - 1)",
    "%lanemask_ge": f"(~0u << {_LANE})",
    "%lanemask_gt": f"(~1u << {_LANE})",
    "WARP_SZ": "32",
}


class Symbols(Protocol):
    """What lies outside the function. Asking for something makes it a part of the translation."""

    module: Module

    def address(self, variable: Variable) -> str: ...

    def name(self, function: Function) -> str: ...


class Operands:
    """`instruction` and `site` are those that are being translated."""

    instruction: Instruction
    site: int

    def __init__(self, function: Function, symbols: Symbols, places: dict[Variable, str]) -> None:
        self.function, self.symbols = function, symbols
        self.registers: dict[Register, int] = {}  # how often each is named
        self.places = places  # the pointer to each parameter
        self.in_local_memory: dict[Variable, str] = {}

    def find(self, name: str) -> Register | Label | Variable | Function | list[str] | None:
        return self.instruction.scope.find(name) or self.symbols.module.find(name, self.function.unit)

    def target(self, text: str) -> str:
        if text == "_":
            return "unused"
        if not isinstance(register := self.find(text), Register):
            raise Unknown
        self.registers[register] = self.registers.get(register, 0) + 1
        return register.name

    def value(self, text: str, type_name: str = "") -> str:
        if text.startswith("!"):
            return f"!{self.value(text[1:].strip())}"
        found = self.find(text)
        if isinstance(found, Register):
            return self.target(text)
        if isinstance(found, Variable):
            return self._address(found)
        if isinstance(found, Function):
            return f"{found.address}ul"
        if (bits := literal(text, type_name)) is not None:
            return f"{bits}ul"
        if text in _SPECIAL:
            return _SPECIAL[text]
        base, plus, offset = text.partition("+")
        if not plus:
            raise Unknown
        return f"({self.value(base.strip())} + {self.value(offset.strip())})"

    def values(self, texts: Sequence[str], type_name: str = "") -> list[str]:
        return [self.value(text, type_name) for text in texts]

    def address(self, text: str) -> str:
        if not text.startswith("["):
            raise Unknown
        return self.value(text[1:-1].strip())

    def parameter(self, text: str) -> str | None:
        """A pointer to its bytes, if the text names a parameter, with or without brackets and an offset."""
        name, _, offset = (part.strip() for part in text.strip("[]").partition("+"))
        if not isinstance(found := self.find(name), Variable) or found.space != "param":
            return None
        return f"{self.places.setdefault(found, f'p{len(self.places)}')} + {self.value(offset or '0')}"

    def label(self, text: str) -> str:
        if not isinstance(found := self.find(text), Label):
            raise Unknown
        return found.name

    def _address(self, variable: Variable) -> str:
        if variable.space not in ("local", "param"):
            return self.symbols.address(variable)
        return self.in_local_memory.setdefault(variable, f"local{len(self.in_local_memory)}")


def parts(operand: str) -> list[str]:
    """Of a vector or a list. Any other operand is its own only part."""
    return re.findall(r"[^,\s{}()]+", operand)


def host_type(type_name: str) -> str:
    """Its name in include/values.h."""
    return f"u{type_name[1:]}" if re.fullmatch(r"b\d+", type_name) else type_name
