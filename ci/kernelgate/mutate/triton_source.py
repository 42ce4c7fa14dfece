"""The mutants of the Triton kernels in a Python file."""

import ast
import re
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import accumulate
from pathlib import Path

from kernelgate.errors import GateError
from kernelgate.mutate.mutant import Fault, Mutant, Parsed, numbered

TRAP = b"kernelgate_trap()"  # which nothing defines

_BOUNDS: dict[type, type[ast.cmpop]] = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
_EQUALITIES: dict[type, type[ast.cmpop]] = {ast.Eq: ast.NotEq, ast.NotEq: ast.Eq}
_OPERATORS: dict[type, type[ast.operator]] = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult}
_OPERATORS |= {ast.FloorDiv: ast.Mod, ast.Mod: ast.FloorDiv, ast.LShift: ast.RShift, ast.RShift: ast.LShift}
_MIN_MAX = {"min": "max", "minimum": "maximum", "argmin": "argmax", "atomic_min": "atomic_max"}
_MIN_MAX |= {other: name for name, other in _MIN_MAX.items()}
_MASK_POSITIONS = {"load": 1, "store": 2, "where": 0}
# Calls and keywords that give hints, shapes and options. With other values a kernel is as right, or does not compile.
_LEFT_ALONE = re.compile(
    r"(static_|device_)?(assert|print)|assume|multiple_of|max_con\w+|constexpr|inline_asm\w+|arange|zeros"
    r"|axis|dtype|shape|block_shape|order|boundary_check|num_stages|loop_unroll_factor|other"
)
_HAS_AXIS = re.compile(r"sum|(arg)?m(in|ax)|cum(sum|prod)|reduce|reshape|view|broadcast_to|expand_dims|permute|trans")
_Code = ast.expr | ast.stmt
_Edits = Iterator[tuple[_Code, _Code, Fault]]  # the old code, and the new


def parse(file: Path) -> Parsed:
    source = file.read_bytes()
    if b"jit" not in source:
        return Parsed([], [])
    try:
        tree = ast.parse(source, file.name)
    except (SyntaxError, ValueError) as error:
        raise GateError("compile-error", f"{file} is not valid Python: {error}.") from None
    starts = [0, *accumulate(map(len, source.splitlines(keepends=True)))]
    kernels = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and _is_kernel(node)]
    mutants = []
    for kernel in kernels:
        parents = {child: parent for parent in ast.walk(kernel) for child in ast.iter_child_nodes(parent)}
        strides = [argument.arg for argument in kernel.args.args if "stride" in argument.arg.lower()]
        for old, new, fault in (edit for node in _running(kernel.body) for edit in _edits(node, strides)):
            start = starts[old.lineno - 1] + old.col_offset
            end = starts[(old.end_lineno or old.lineno) - 1] + (old.end_col_offset or 0)
            text = ast.unparse(new)
            if isinstance(new, ast.BinOp | ast.Compare) and isinstance(parents[old], ast.BinOp | ast.UnaryOp):
                text = text if source[start - 1 : start] + source[end : end + 1] == b"()" else f"({text})"
            change, line = _change(old, new, parents[old]), (old.right if isinstance(old, ast.BinOp) else old).lineno
            mutants.append(Mutant(file, source, start, end, text.encode(), line, fault, kernel.name, change))
    return Parsed(list(numbered(mutants)), [])


def _is_kernel(function: ast.FunctionDef) -> bool:
    return any(re.match(r"((triton|gluon)\.)?jit\b", ast.unparse(decorator)) for decorator in function.decorator_list)


def _called(node: ast.AST) -> str:
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def _running(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all within them, without those that are left alone."""
    for node in nodes:
        name = (
            node.arg if isinstance(node, ast.keyword) else _called(node.value if isinstance(node, ast.Expr) else node)
        )
        is_constant = isinstance(node, ast.AnnAssign) and "constexpr" in ast.unparse(node.annotation)
        if is_constant or isinstance(node, ast.Assert) or _LEFT_ALONE.fullmatch(name or ""):
            continue
        yield node
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Subscript):
            children = [node.value]
        elif isinstance(node, ast.Call) and (name in ("program_id", "num_programs") or _HAS_AXIS.fullmatch(name or "")):
            children = [child for child in children if not isinstance(child, ast.Constant | ast.Tuple | ast.List)]
        elif isinstance(node, ast.Call) and name in ("full", "load"):  # a shape, and the value of masked lanes
            children = [child for child in children if child not in node.args[0 if name == "full" else 2 :][:1]]
        elif isinstance(node, ast.Call) and name in ("range", "static_range"):
            children = [child for child in children if child not in node.args[2:]]
        elif isinstance(node, ast.Compare):
            children = [child for child in children if not isinstance(child, ast.Constant)]
        elif isinstance(node, ast.BinOp) and _adds_one(node):
            children = [node.left]
        yield from _running(children)


def _change(old: _Code, new: _Code, parent: ast.AST) -> str:
    if isinstance(new, ast.Pass):
        return f"drop {ast.unparse(old)}"
    if not isinstance(old, ast.Name | ast.Constant) or not isinstance(parent, ast.expr | ast.keyword | ast.Assign):
        return f"{ast.unparse(old)} -> {ast.unparse(new)}"

    def with_new(value: object) -> object:
        return list(map(with_new, value)) if isinstance(value, list) else new if value is old else value

    changed = copy(parent)
    for name, value in ast.iter_fields(parent):
        setattr(changed, name, with_new(value))
    return f"{ast.unparse(parent)} -> {ast.unparse(changed)}"


def _edits(node: ast.AST, strides: Sequence[str]) -> _Edits:
    match node:
        case ast.Expr(value=ast.Call()) | ast.AugAssign():
            is_barrier = isinstance(node, ast.Expr) and re.search("barrier|wait|fence", _called(node.value))
            yield node, ast.Pass(), Fault.BARRIER if is_barrier else Fault.STATEMENT
        case ast.If(test=test) if _is_bound(test):
            leaves = isinstance(node.body[-1], ast.Return)
            for value in (True, False) if node.orelse else (not leaves,):
                yield test, ast.Constant(value), Fault.GUARD
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            is_float = any(isinstance(side, ast.Constant) and isinstance(side.value, float) for side in (left, right))
            if type(operator) in _EQUALITIES:
                yield node, ast.Compare(left, [_EQUALITIES[type(operator)]()], [right]), Fault.OPERATOR
            elif type(operator) in _BOUNDS and not is_float:
                yield node, ast.Compare(left, [_BOUNDS[type(operator)]()], [right]), Fault.BOUND
        case ast.BinOp(left=left, op=ast.BitAnd() | ast.BitOr(), right=right) | ast.BoolOp(values=[left, right]):
            halves = ((left, right), (right, left))
            yield from ((node, kept, Fault.GUARD) for kept, dropped in halves if _is_bound(dropped))
        case ast.BinOp() if _adds_one(node):
            yield node, node.left, Fault.OFF_BY_ONE
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            yield node, ast.BinOp(left, _OPERATORS[type(operator)](), right), Fault.OPERATOR
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            yield node, operand, Fault.OPERATOR
        case ast.Name(id=name, ctx=ast.Load()) if name in strides and len(strides) > 1:
            yield node, ast.Name(strides[strides.index(name) - 1]), Fault.SWAP
        case ast.Constant(value=int(number)) if not isinstance(number, bool):
            yield node, ast.Constant(number + 1), Fault.CONSTANT
        case ast.Constant(value=float(value)) if value == 0 or 1e-3 < value < 1e6:  # others mean "tiny" or "huge"
            yield node, ast.Constant(2 * value or 1.0), Fault.CONSTANT
        case ast.Call():
            yield from _of_call(node, _called(node))


def _of_call(call: ast.Call, name: str) -> _Edits:
    masks = [keyword.value for keyword in call.keywords if keyword.arg == "mask"]
    position = _MASK_POSITIONS.get(name, 2 if name.startswith("atomic_") and name != "atomic_cas" else len(call.args))
    yield from ((mask, ast.Constant(True), Fault.GUARD) for mask in (*masks, *call.args[position:][:1]))
    if name in _MIN_MAX:
        function = ast.parse(ast.unparse(call.func).removesuffix(name) + _MIN_MAX[name], mode="eval").body
        yield call, ast.Call(function, call.args, call.keywords), Fault.MIN_MAX
    axes = [*call.args, *(keyword.value for keyword in call.keywords)]
    if name in ("program_id", "num_programs") and len(axes) == 1 and isinstance(axes[0], ast.Constant):
        yield axes[0], ast.Constant(0 if axes[0].value else 1), Fault.SWAP
    if name in ("range", "static_range") and len(call.args) == 3:  # it survives where no case loops twice
        yield call.args[2], ast.BinOp(ast.Constant(2), ast.Mult(), call.args[2]), Fault.STEP


def _adds_one(node: ast.BinOp) -> bool:
    return isinstance(node.op, ast.Add | ast.Sub) and ast.unparse(node.right) == "1"


def _is_bound(condition: ast.expr) -> bool:
    """Other conditions mostly choose between options."""
    return any(
        (isinstance(node, ast.Compare) and type(node.ops[0]) in _BOUNDS)
        or (isinstance(node, ast.Name) and "mask" in node.id)
        for node in ast.walk(condition)
    )
