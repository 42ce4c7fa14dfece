"""Translates the instructions that compute in registers. include/integers.h and floats.h say what each means."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kernelgate.executors.simulator.ptx.operands import Operands, host_type, parts
from kernelgate.executors.simulator.ptx.statements import Instruction, Unknown, width


class _Form(NamedTuple):
    sources: int
    types: str  # a pattern
    modifiers: str = ""  # that it may have


_INTEGER, _BITS, _WORD, _WIDE = "[us](16|32|64)", "b(16|32|64)", "[us]32", "f32|f64"
_HALF = "b?f16(x2)?"
_FLOAT = f"{_WIDE}|{_HALF}"
_NUMBER = f"{_INTEGER}|{_FLOAT}"
_ROUNDED = "rn rz rm rp ftz"
_FORMS = {
    **dict.fromkeys(("add", "sub"), _Form(2, _NUMBER, f"{_ROUNDED} sat")),
    "mul": _Form(2, _NUMBER, f"{_ROUNDED} sat lo hi wide"),
    "mad": _Form(3, f"{_INTEGER}|{_WIDE}", f"{_ROUNDED} sat lo hi wide"),
    "fma": _Form(3, _FLOAT, f"{_ROUNDED} sat relu"),
    "div": _Form(2, f"{_INTEGER}|{_WIDE}", f"{_ROUNDED} approx full"),
    "rem": _Form(2, _INTEGER),
    "mul24": _Form(2, _WORD, "lo hi"),
    "mad24": _Form(3, _WORD, "lo hi sat"),
    "sad": _Form(3, _INTEGER),
    **dict.fromkeys(("abs", "neg"), _Form(1, _NUMBER, "ftz")),
    **dict.fromkeys(("min", "max"), _Form(2, _NUMBER, "ftz NaN xorsign abs")),
    "copysign": _Form(2, _WIDE),
    **dict.fromkeys(("rcp", "sqrt", "rsqrt"), _Form(1, _WIDE, f"{_ROUNDED} approx")),
    **dict.fromkeys(("sin", "cos", "lg2"), _Form(1, "f32", "approx ftz")),
    **dict.fromkeys(("ex2", "tanh"), _Form(1, f"f32|{_HALF}", "approx ftz")),
    **dict.fromkeys(("and", "or", "xor"), _Form(2, f"pred|{_BITS}")),
    "not": _Form(1, f"pred|{_BITS}"),
    "cnot": _Form(1, _BITS),
    "lop3": _Form(4, "b32"),
    "shl": _Form(2, _BITS),
    "shr": _Form(2, f"{_BITS}|{_INTEGER}"),
    "shf": _Form(3, "b32", "l r clamp wrap"),
    **dict.fromkeys(("popc", "clz", "brev"), _Form(1, "b32|b64")),
    "bfind": _Form(1, "[us](32|64)", "shiftamt"),
    "bfe": _Form(3, "[us](32|64)"),
    "bfi": _Form(4, "b32|b64"),
    "bmsk": _Form(2, "b32", "clamp wrap"),
    "szext": _Form(2, _WORD, "clamp wrap"),
    "fns": _Form(3, "b32"),
    "prmt": _Form(3, "b32", "f4e b4e rc8 ecl ecr rc16"),
}
_IMPLIED = ("rn", "full", "r", "wrap", "abs")  # by the absence or presence of another modifier
# The outcomes for which each comparison holds: 1 is less, 2 equal, 4 greater, and 8 unordered.
_ORDERED = {"lt": 1, "eq": 2, "le": 3, "gt": 4, "ne": 5, "ge": 6}
_COMPARISONS = {
    **_ORDERED,
    **{f"{name}u": outcomes | 8 for name, outcomes in _ORDERED.items()},
    "lo": 1,
    "ls": 3,
    "hi": 4,
    "hs": 6,
    "num": 7,
    "nan": 8,
}
_CLASSES = {"notanumber": 1, "infinite": 2, "number": 30, "finite": 28, "normal": 20, "subnormal": 8}
_ONE = {"f32": "0x3f800000", "f16": "0x3c00", "bf16": "0x3f80"}
_VIDEO = {
    "vadd": "x + y",
    "vsub": "x - y",
    "vavrg": "(x + y + (x + y >= 0)) >> 1",
    "vabsdiff": "x > y ? x - y : y - x",
    "vmin": "x < y ? x : y",
    "vmax": "x > y ? x : y",
}


def _modifiers(instruction: Instruction, allowed: str) -> str:
    taken = [name for name in allowed.split() if instruction.take(name) and name not in _IMPLIED]
    return " | ".join(f"_{name}" for name in taken) or "0"


def computed(opcode: str, type_name: str, modifiers: str, sources: Sequence[str]) -> str:
    """A packed type is the same instruction on each half."""
    if type_name.endswith("x2"):
        low, high = (computed(opcode, type_name[:-2], modifiers, _half(sources, at)) for at in (0, 1))
        return f"pair({low}, {high})"
    return f"{opcode}_<{host_type(type_name)}, {modifiers}>({', '.join(sources)})"


def _half(sources: Sequence[str], at: int, bits: int = 16) -> list[str]:
    return [f"{source} >> {bits * at}" for source in sources]


def _by_form(instruction: Instruction, operands: Operands) -> str:
    opcode, [type_name], (target, *sources) = instruction.opcode, instruction.types, instruction.operands
    form = _FORMS[opcode]
    if len(sources) != form.sources or not re.fullmatch(form.types, type_name):
        raise Unknown
    if "cc" in instruction.modifiers:
        return _with_carry(instruction, operands)
    values = operands.values(sources, type_name)
    result = computed(opcode, type_name, _modifiers(instruction, form.modifiers), values)
    if opcode in ("div", "rem") and type_name[0] != "f":
        result = f"{type_name}({values[1]}) ? {result} : quotient_by_zero({operands.site})"
    return f"{operands.target(target)} = {result};"


def _with_carry(instruction: Instruction, operands: Operands) -> str:
    [type_name], (target, *sources) = instruction.types, instruction.operands
    opcode, values = instruction.opcode.removesuffix("c"), operands.values(sources)
    if opcode not in ("add", "sub", "mad") or not re.fullmatch("[us](32|64)", type_name):
        raise Unknown
    if opcode == "mad":
        opcode, values = "add", [computed("mul", type_name, _modifiers(instruction, "lo hi"), values[:2]), values[2]]
    a, b = values
    carries = (
        f"{'carry' if instruction.opcode[-1] == 'c' else 'false'}, {'carry' if instruction.take('cc') else 'unused'}"
    )
    return f"{operands.target(target)} = {opcode}_with_carry<{type_name}>({a}, {b}, {carries});"


def _dot(instruction: Instruction, operands: Operands) -> str:
    (of_a, of_b), (target, a, b, c) = instruction.types, instruction.operands
    template = f"{instruction.opcode}_<{of_a}, {of_b}, {_modifiers(instruction, 'lo hi')}>"
    return f"{operands.target(target)} = {template}({', '.join(operands.values([a, b, c]))});"


def _video(instruction: Instruction, operands: Operands) -> str:
    """Without selectors, which only hand-written code has."""
    name, (target, *sources) = instruction.opcode.rstrip("24"), instruction.operands
    of_d, of_a, of_b = ["u32", *instruction.types] if name == "vset" else instruction.types
    if name == "vset":
        formula = f"compare<s64, 0, {_ORDERED[instruction.require(*_ORDERED)]}>(x, y)"
    elif name in ("vshl", "vshr"):
        count = "(y < 32 ? y : 32)" if instruction.require("clamp", "wrap") == "clamp" else "y % 32"
        formula = f"x >> ({count})" if name == "vshr" else f"s64(u64(x) << ({count}) << 30) >> 30"
    elif instruction.opcode == "vadd" and of_d == of_a == of_b == "u32":
        formula = "u32(x + y)"  # a GPU lets this sum wrap even with .sat, whatever the manual says
    else:
        formula = _VIDEO[name]
    a, b, c, *_ = *operands.values(sources), "0"
    template = f"{instruction.opcode[len(name) :] or 1}, {of_d}, {of_a}, {of_b}, {_modifiers(instruction, 'sat add')}"
    compute = f"[](s64 x, s64 y) -> s64 {{ return {formula}; }}"
    return f"{operands.target(target)} = video<{template}>({a}, {b}, {c}, {compute});"


def _compare(instruction: Instruction, operands: Operands) -> str:
    type_name, (targets, a, b, *more) = instruction.types[-1], instruction.operands
    outcomes, values = _COMPARISONS[instruction.require(*_COMPARISONS)], operands.values([a, b], type_name)
    template = f"compare<{host_type(type_name.removesuffix('x2'))}, {_modifiers(instruction, 'ftz')}, {outcomes}>"
    is_packed = type_name.endswith("x2")
    first = f"{template}({', '.join(values)})"
    second = f"{template}({', '.join(_half(values, 1))})" if is_packed else f"!{first}"
    if more:
        combined = {"and": "&", "or": "|", "xor": "^"}[instruction.require("and", "or", "xor")], operands.value(more[0])
        first, second = (f"({answer} {' '.join(combined)})" for answer in (first, second))
    if instruction.opcode == "set":
        true = _ONE.get(instruction.types[0].removesuffix("x2"), "-1")
        first, second = (f"{answer} ? {true} : 0" for answer in (first, second))
        return f"{operands.target(targets)} = {f'pair({first}, {second})' if is_packed else first};"
    p, *q = (operands.target(target.strip()) for target in targets.split("|"))
    return f"{{ const bool q = {second}; {p} = {first}; {q[0]} = q; }}" if q else f"{p} = {first};"


def _select(instruction: Instruction, operands: Operands) -> str:
    type_name, (target, a, b, c) = instruction.types[0], instruction.operands
    condition = operands.value(c, instruction.types[-1])
    if instruction.opcode == "slct":
        condition = (
            f"compare<{instruction.types[1]}, {_modifiers(instruction, 'ftz')}, {_ORDERED['ge']}>({condition}, 0)"
        )
    return f"{operands.target(target)} = choose({condition}, {', '.join(operands.values([a, b], type_name))});"


def _test(instruction: Instruction, operands: Operands) -> str:
    [type_name], (target, a) = instruction.types, instruction.operands
    classes = _CLASSES[instruction.require(*_CLASSES)]
    return f"{operands.target(target)} = class_of<{type_name}>({operands.value(a, type_name)}) & {classes};"


def _convert(instruction: Instruction, operands: Operands) -> str:
    if instruction.take("pack"):
        return _pack(instruction, operands)
    (to, source), (target, *sources) = instruction.types, instruction.operands
    modifiers = _modifiers(instruction, f"{_ROUNDED} rna rni rzi rmi rpi sat satfinite relu")
    template = f"cvt_<{to.removesuffix('x2')}, {source.removesuffix('x2')}, {modifiers}>"
    values = operands.values(sources, source)[::-1]  # the first operand gives the upper half
    if source.endswith("x2"):
        values = [_half(values, at, width(source) // 2)[0] for at in (0, 1)]
    if len(values) != (2 if to.endswith("x2") else 1):
        raise Unknown
    results = [f"{template}({value})" for value in values]
    packed = f"{results[0]} | u32({results[-1]}) << {width(to) // 2}"
    return f"{operands.target(target)} = {packed if len(results) == 2 else results[0]};"


def _pack(instruction: Instruction, operands: Operands) -> str:
    instruction.require("sat")
    to, (target, a, b, *rest) = instruction.types[0], instruction.operands
    if (bits := width(to)) < 8:
        raise Unknown
    high, low = (f"u32(u{bits}(clamped<{to}>(s32({operands.value(source)}))))" for source in (a, b))
    above = "".join(f" | u32({operands.value(source)}) << 16" for source in rest)
    return f"{operands.target(target)} = {low} | {high} << {bits}{above};"


def _move(instruction: Instruction, operands: Operands) -> str:
    [type_name], (target, source) = instruction.types, instruction.operands
    targets, sources = parts(target), parts(source) if source.startswith("{") else [source]
    bits, values = width(type_name) // max(len(targets), len(sources)), operands.values(sources, type_name)
    if len(targets) > 1:
        pieces = (f"{operands.target(own)} = whole >> {bits * at};" for at, own in enumerate(targets))
        return f"{{ const u64 whole = {values[0]}; {' '.join(pieces)} }}"
    packed = " | ".join(f"u64(u{bits}({value})) << {bits * at}" for at, value in enumerate(values))
    return f"{operands.target(targets[0])} = {packed if len(values) > 1 else values[0]};"


TRANSLATIONS: dict[str, Callable[[Instruction, Operands], str]] = {
    **dict.fromkeys(_FORMS, _by_form),
    **dict.fromkeys(("addc", "subc", "madc"), _with_carry),
    **dict.fromkeys(("dp4a", "dp2a"), _dot),
    **{name + count: _video for name in (*_VIDEO, "vset") for count in ("", "2", "4")},
    **dict.fromkeys(("vshl", "vshr"), _video),
    **dict.fromkeys(("setp", "set"), _compare),
    **dict.fromkeys(("selp", "slct"), _select),
    "testp": _test,
    "cvt": _convert,
    "mov": _move,
}
