"""Translates the matrix instructions. runtime/matrices.cpp has their layouts."""

import re
from collections.abc import Callable

from kernelgate.executors.simulator.ptx.memory import space_of
from kernelgate.executors.simulator.ptx.operands import Operands, parts
from kernelgate.executors.simulator.ptx.statements import Instruction, Unknown, width

_SHAPE = re.compile(r"m(8|16|32)n(8|16|32)k(4|8|16|32|64|128|256)")


def _shape(instruction: Instruction) -> tuple[int, int, int]:
    [found] = filter(None, map(_SHAPE.fullmatch, instruction.modifiers))
    instruction.take(found[0])
    return int(found[1]), int(found[2]), int(found[3])


def _array(name: str, vector: str, type_name: str, operands: Operands) -> str:
    register = "u64" if type_name == "f64" else "u32"
    values = operands.values(parts(vector), type_name)
    return f"{register} {name}[] = {{{', '.join(f'{register}({value})' for value in values)}}};"


def _into(vector: str, type_name: str, call: str, operands: Operands) -> str:
    """Make a call that fills the array `d`, and hand its words to the registers."""
    moves = [f"{operands.target(target)} = d[{at}];" for at, target in enumerate(parts(vector))]
    return f"{'u64' if type_name == 'f64' else 'u32'} d[{len(moves)}]; {call}; {' '.join(moves)}"


def _product(instruction: Instruction, operands: Operands) -> str:
    instruction.ignore("sync|aligned|popc|and|rn")
    types, (m, n, k), (d, *sources) = instruction.types, _shape(instruction), instruction.operands
    of_d, of_a, of_b, of_c = [types[0], "f16", "f16", types[1]] if len(types) == 2 else types
    layouts = [int(instruction.require("row", "col") == "row") for _ in "ab"]
    saturates, is_xor = (int(bool(instruction.take(name))) for name in ("satfinite", "xor"))
    # Each lane must give its whole share of each matrix.
    shares = [(m * k, of_a), (k * n, of_b), (m * n, of_c)]
    for vector, (count, type_name) in zip(sources, shares, strict=True):
        if 32 * len(parts(vector)) * max(32, width(type_name)) < count * width(type_name):
            raise Unknown
    if saturates and of_d != "s32":
        raise Unknown
    elements = [f"Element::{type_name}" for type_name in (of_a, of_b, of_c, of_d)]
    product = ", ".join(map(str, [m, n, k, *elements, saturates, is_xor, *layouts]))
    arrays = " ".join(_array(*own, operands) for own in zip("abc", sources, (of_a, of_b, of_c), strict=True))
    call = f"multiply(product, d, a, b, c, {operands.site})"
    return f"{{ static constexpr MatrixProduct product = {{{product}}}; {arrays} {_into(d, of_d, call, operands)} }}"


def _fragment(instruction: Instruction, operands: Operands) -> str:
    action = instruction.require("load", "store", "mma")
    if action == "mma":
        return _product(instruction, operands)
    instruction.ignore("sync|aligned")
    [type_name], (m, n, k), is_store = instruction.types, _shape(instruction), action == "store"
    operand = instruction.require("a", "b", "c", "d").replace("d", "c")
    (rows, columns), is_by_rows = (
        {"a": (m, k), "b": (k, n), "c": (m, n)}[operand],
        instruction.require("row", "col") == "row",
    )
    vector, place = instruction.operands[:2][:: -1 if is_store else 1]
    stride, *_ = *operands.values(instruction.operands[2:]), columns if is_by_rows else rows
    fragment = f"Operand::{operand}, Element::{type_name}, {rows}, {columns}, {len(parts(vector))}, {int(is_by_rows)}"
    where = f"{space_of(instruction)}, {operands.address(place)}, {stride}"
    call = f"move_fragment({{{fragment}}}, d, {int(is_store)}, {where}, {operands.site})"
    if is_store:
        return f"{{ {_array('d', vector, type_name, operands)} {call}; }}"
    return f"{{ {_into(vector, type_name, call, operands)} }}"


def _load_matrices(instruction: Instruction, operands: Operands) -> str:
    instruction.ignore("sync|aligned")
    instruction.require("m8n8")
    (vector, place), count = instruction.operands, int(instruction.require("x1", "x2", "x4")[1])
    if instruction.types != ["b16"] or len(parts(vector)) != count:
        raise Unknown
    where, is_transposed = f"{space_of(instruction)}, {operands.address(place)}", int(bool(instruction.take("trans")))
    call = f"load_matrices(d, {where}, {count}, {is_transposed}, {operands.site})"
    return f"{{ {_into(vector, 'b16', call, operands)} }}"


def _transpose(instruction: Instruction, operands: Operands) -> str:
    instruction.ignore("sync|aligned|m8n8|trans")
    target, source = instruction.operands
    return f"{operands.target(target)} = transpose({operands.value(source)}, {operands.site});"


TRANSLATIONS: dict[str, Callable[[Instruction, Operands], str]] = {
    "mma": _product,
    "wmma": _fragment,
    "ldmatrix": _load_matrices,
    "movmatrix": _transpose,
}
