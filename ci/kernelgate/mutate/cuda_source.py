"""The mutants of a CUDA or HIP file. Each replaces one expression of device code with another."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from kernelgate.mutate.mutant import Fault, Mutant, Parsed, numbered, one_line

SUFFIXES = (".cu", ".cuh", ".hip", ".h", ".hh", ".hpp", ".inc", ".inl", ".c", ".cc", ".cpp", ".cxx")
TRAP = {"nvidia": b"__trap()", "amd": b"__builtin_trap()", "cpu": b"__builtin_trap()"}

# The parser expands no macro, and so stumbles over one that stands for `__device__`, such as KG_INLINE.
_SPECIFIER = rb"\b(?=[A-Z_])[A-Z0-9_]*(?:INLINE|DEVICE|GLOBAL|KERNEL)[A-Z0-9_]*(?=\s+[A-Za-z_~])"
_OWN_SPECIFIER = re.compile(rb"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+[\w \t]*__(?:device|global)__[\w \t]*\r?$")
_COMMENT_OR_STRING = re.compile(
    rb"""(//[^\n]*|/\*.*?\*/|\A\xef\xbb\xbf)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.S
)
# What the compiler evaluates, and what is not the kernel's arithmetic.
_LEFT_ALONE = {
    *("template_argument_list", "template_parameter_list", "parameter_list", "array_declarator", "enum_specifier"),
    *("static_assert_declaration", "requires_expression", "requires_clause", "decltype", "sizeof_expression"),
    *("alias_declaration", "type_definition", "type_descriptor", "gnu_asm_expression", "launch_bounds"),
    *("attribute_specifier", "alignas_qualifier", "lambda_capture_specifier", "preproc_def", "preproc_function_def"),
}
# Calls of diagnostics and hints, and of macros, which may do anything with their arguments.
_NO_ARITHMETIC = re.compile(
    rb"(?i:assert|printf|assume|unreachable|_trap|abort|sched_|sleep)|^(?!MIN$|MAX$)[A-Z\d_]{3,}$"
)
_BARRIER = re.compile(rb"(?i)sync|barrier|wait|fence|commit|arrive|publish")
_BOUNDS = {b"<": b"<=", b"<=": b"<", b">": b">=", b">=": b">"}
_OPERATORS = {b"+": b"-", b"-": b"+", b"*": b"+", b"/": b"*", b"%": b"/", b"<<": b">>", b">>": b"<<", b"&": b"|"}
_OPERATORS |= {b"|": b"&", b"^": b"&", b"==": b"!=", b"!=": b"=="}
_MIN_OR_MAX = re.compile(rb"(?:\w*::)*(?:f|u|ll|ull|__h)?(min|max)[f2]?(?:<.*>)?")
_OTHER_AXIS = {b"x": b"y", b"y": b"x", b"z": b"x"}
_JUMPS = ("return_statement", "continue_statement", "break_statement")


def parse(file: Path, *, is_all_device_code: bool = False) -> Parsed:
    source = re.sub(rb"\r(?!\n)", b"\n", file.read_bytes())  # the parser knows no line that ends in CR alone
    code = _COMMENT_OR_STRING.sub(lambda found: _blank(found[0]) if found[1] else found[0], source)
    specifier = b"|".join([_SPECIFIER, *(rb"\b%s\b" % name for name in _OWN_SPECIFIER.findall(code))])
    hindrance = re.compile(
        rb"(?m)^[ \t]*#.*|(%s|\b__align__\([^()]*\)|\b[A-Z_]*RESTRICT\b|(?<=\]) *__device__)" % specifier
    )
    plain = hindrance.sub(lambda found: _blank(found[0]) if found[1] else found[0], code)
    marks = re.compile(b"" if is_all_device_code else rb"__device__|__global__|" + specifier)
    floats = frozenset(re.findall(rb"\b(?:float|double)\s+(\w+)", plain))
    reader = _Reader(file, source, code, marks, floats, [])
    mutants = list(numbered(reader.walk(Parser(Language(tree_sitter_cuda.language())).parse(plain).root_node)))
    return Parsed(mutants, sorted(set(reader.unread_lines)))


def _blank(text: bytes) -> bytes:
    return re.sub(rb"[^\n]", b" ", text)


class _Edit(NamedTuple):
    node: Node
    replacement: bytes
    fault: Fault
    cast: str = ""


@dataclass(frozen=True)
class _Scope:
    function: str = ""  # or the struct, for the initializers of its members. Empty: outside device code
    strides: tuple[bytes, ...] = ()
    may_be_constant: bool = False
    ends_a_loop: bool = False


@dataclass(frozen=True)
class _Reader:
    file: Path
    source: bytes
    code: bytes  # without comments
    device_marks: re.Pattern[bytes]
    floats: frozenset[bytes]  # the names that are declared so
    unread_lines: list[int]

    def walk(self, root: Node) -> Iterator[Mutant]:
        waiting = [(root, _Scope())]
        while waiting:
            node, outer = waiting.pop()
            if node.is_error and (outer.function or self.device_marks.search(self._code(node))):
                self.unread_lines.append(node.start_point.row + 1)
            if (scope := self._scope(node, outer)) is None:
                continue
            if scope.function and not node.has_error:
                edits = (edit for edit in self._edits(node, scope) if b"#" not in edit.replacement)
                yield from (self._mutant(edit, scope) for edit in edits)
            waiting += [(child, scope) for child in reversed(_running_parts(node))]

    def _code(self, node: Node) -> bytes:
        return self.code[node.start_byte : node.end_byte]

    def _scope(self, node: Node, outer: _Scope) -> _Scope | None:
        """None: nothing in the node is mutated."""
        words = {_text(child) for child in node.children if child.type in ("type_qualifier", "storage_class_specifier")}
        if node.type in _LEFT_ALONE or (
            node.type == "call_expression" and _NO_ARITHMETIC.search(_text(node.children[0]))
        ):
            return None
        if node.type == "function_definition" and (body := node.child_by_field_name("body")):
            before = node.prev_sibling or node.parent or node  # a macro that was blanked lies between the two
            start = before.end_byte if node.prev_sibling else before.start_byte * bool(before.parent)
            if not self.device_marks.search(self.code, start, body.start_byte):
                return _Scope()  # it may still hold a __device__ lambda, or be a misread namespace
            strides = dict.fromkeys(re.findall(rb"(?i)(?<![.>:\w])(\w*stride\w*|ld[a-d])\b(?!\s*[(:])", _text(node)))
            return _Scope(_name(node), tuple(strides), b"constexpr" in words)
        if node.type in ("struct_specifier", "class_specifier"):
            return _Scope(_name(node) if self.device_marks.search(self._code(node)) else "")
        if node.type == "lambda_expression" and not outer.function and b"__device__" in self._code(node).split(b"{")[0]:
            return _Scope("lambda")
        if node.parent and node.parent.type == "for_statement" and node == node.parent.child_by_field_name("condition"):
            return replace(outer, ends_a_loop=True)
        if node.type in ("declaration", "field_declaration"):
            is_static = not words.isdisjoint([b"constexpr", b"static"])
            return None if is_static else replace(outer, may_be_constant=outer.may_be_constant or b"const" in words)
        return outer

    def _mutant(self, edit: _Edit, scope: _Scope) -> Mutant:
        node = shown = edit.node
        while shown.parent and (_is_single_word(shown) or shown.type.endswith("_list")):
            shown = shown.parent
        before = self.code[shown.start_byte : node.start_byte], self.code[node.end_byte : shown.end_byte]
        change = f"{one_line(self._code(shown))} -> {one_line(edit.replacement.join(before))}".replace(";", "")
        change = f"drop {one_line(self._code(node))}" if edit.cast == "void" else change
        place = self.file, self.source, node.start_byte, node.end_byte
        replacement = re.sub(rb"\s*\n\s*", b" ", edit.replacement)
        fault = Fault.LOOP if scope.ends_a_loop else edit.fault
        line = (node.children[1] if node.type == "binary_expression" else node).start_point.row + 1
        if self.file.suffix == ".c":  # which may have no such words
            replacement = {b"true": b"1", b"false": b"0"}.get(replacement, replacement)
        return Mutant(*place, replacement, line, fault, scope.function, change, edit.cast, scope.may_be_constant)

    def _edits(self, node: Node, scope: _Scope) -> Iterator[_Edit]:
        match node.type:
            case "binary_expression":
                yield from self._of_binary(node)
            case "if_statement" | "conditional_expression":
                yield from _of_guard(node)
            case "expression_statement" if node.named_children:
                yield from _of_statement(node.named_children[0])
            case "for_statement":
                yield from _of_step(node.child_by_field_name("update"))
            case "subscript_expression":
                yield from _of_subscript(node)
            case "call_expression" if found := _MIN_OR_MAX.fullmatch(_text(node.children[0])):
                other = b"max" if found[1] == b"min" else b"min"
                yield _Edit(node, _text(node).replace(found[1], other, 1), Fault.MIN_MAX)
            case "field_expression" if found := re.fullmatch(rb"((?:thread|block|grid)(?:Idx|Dim)\.)(\w)", _text(node)):
                yield _Edit(node, found[1] + _OTHER_AXIS.get(found[2], b"x"), Fault.SWAP)
            case "unary_expression" if _text(node.children[0]) == b"-":
                yield _Edit(node, _text(node.children[1]), Fault.OPERATOR)
            case "identifier" if len(scope.strides) > 1 and _text(node) in scope.strides and _is_read(node):
                yield _Edit(node, scope.strides[scope.strides.index(_text(node)) - 1], Fault.SWAP)
            case "number_literal":
                yield from _of_number(node)

    def _of_binary(self, node: Node) -> Iterator[_Edit]:
        left, sign, right = node.children
        operator = _text(sign)

        def with_operator(other: bytes) -> bytes:
            return self.code[node.start_byte : sign.start_byte] + other + self.code[sign.end_byte : node.end_byte]

        if operator in _BOUNDS:
            if not (self._is_float(left) or self._is_float(right) or _chooses_between_its_sides(node)):
                yield _Edit(node, with_operator(_BOUNDS[operator]), Fault.BOUND)
        elif operator in (b"&&", b"||"):
            halves = ((kept, dropped) for kept, dropped in ((left, right), (right, left)) if _is_bound(dropped))
            yield from (_Edit(node, _text(kept), Fault.GUARD, "bool") for kept, _ in halves)
        elif operator in (b"+", b"-") and _text(right) == b"1":
            yield _Edit(node, _text(left), Fault.OFF_BY_ONE)
        elif operator in _OPERATORS and not (_adds_zero(node) or _elects_a_writer(node)):
            changed = with_operator(_OPERATORS[operator])
            # These bind less or more tightly than the operator that they replace.
            if operator in (b"*", b"&", b"|", b"^") and node.parent and node.parent.type == "binary_expression":
                changed = b"(%s)" % changed
            yield _Edit(node, changed, Fault.OPERATOR)

    def _is_float(self, node: Node) -> bool:
        """Two floats are hardly ever equal, so no test could tell `<` from `<=`."""
        return _text(node) in self.floats or (node.type == "number_literal" and b"." in _text(node))


def _text(node: Node) -> bytes:
    return node.text or b""


def _running_parts(node: Node) -> list[Node]:
    """The children, without those that the compiler evaluates or that a loop's own mutant stands for."""
    is_compiled = node.type.startswith("preproc_") or any(child.type == "constexpr" for child in node.children)
    field = {"for_statement": "update", "case_statement": "value"}.get(node.type, "condition" if is_compiled else "")
    left_out = node.child_by_field_name(field) if field else None
    return [child for child in node.named_children if child != left_out]


def _name(node: Node) -> str:
    while inner := node.child_by_field_name("declarator") or node.child_by_field_name("name"):
        node = inner
    if node.type == "reference_declarator":
        return _name(node.named_children[-1])
    return one_line(_text(node).partition(b"{")[0])


def _is_single_word(node: Node) -> bool:
    return node.type in ("number_literal", "identifier", "field_expression", "condition_clause")


def _is_read(node: Node) -> bool:
    return bool(node.parent and node.parent.type in ("binary_expression", "argument_list"))


def _is_bound(condition: Node) -> bool:
    """Other conditions, such as `lane == 0`, mostly keep work from being done twice."""
    if condition.type == "binary_expression" and _text(condition.children[1]) not in (b"&&", b"||"):
        return _text(condition.children[1]) in _BOUNDS
    is_compound = condition.type in ("binary_expression", "parenthesized_expression", "unary_expression")
    return any(map(_is_bound, condition.named_children)) if is_compound else condition.type == "call_expression"


def _chooses_between_its_sides(comparison: Node) -> bool:
    """As in `a < b ? a : b`, where `<=` gives the same."""
    choice, sides = comparison.parent, {_text(comparison.children[0]), _text(comparison.children[2])}
    return bool(
        choice and choice.type == "conditional_expression" and sides == set(map(_text, choice.named_children[1:]))
    )


def _adds_zero(node: Node) -> bool:
    return _text(node.children[1]) in (b"+", b"-", b"<<", b">>") and _text(node.children[2]) == b"0"


def _elects_a_writer(comparison: Node) -> bool:
    """As in `if (lane == 0) sums[row] = sum;`. The other lanes mostly hold the same value."""
    guard = comparison.parent and comparison.parent.parent
    if not (guard and guard.type == "if_statement" and re.fullmatch(rb".*==\s*0", _text(comparison))):
        return False
    return not guard.child_by_field_name("alternative")


def _of_guard(node: Node) -> Iterator[_Edit]:
    condition, body = node.child_by_field_name("condition"), node.child_by_field_name("consequence")
    if condition and condition.type == "condition_clause":
        condition = condition.child_by_field_name("value")
    if not (condition and body and _is_bound(condition)) or any(child.type == "constexpr" for child in node.children):
        return
    last = body.named_children[-1] if body.type == "compound_statement" and body.named_children else body
    if node.child_by_field_name("alternative"):
        values = [b"true", b"false"]
    else:
        values = [b"false" if last.type in _JUMPS else b"true"]
    yield from (_Edit(condition, value, Fault.GUARD, "bool") for value in values)


def _of_statement(expression: Node) -> Iterator[_Edit]:
    if expression.type == "call_expression" and not _NO_ARITHMETIC.search(called := _text(expression.children[0])):
        yield _Edit(expression, b"(void)0", Fault.BARRIER if _BARRIER.search(called) else Fault.STATEMENT, "void")
    elif expression.type == "assignment_expression" and _text(expression.children[1]) != b"=":
        yield _Edit(expression, b"(void)0", Fault.STATEMENT, "void")


def _of_step(update: Node | None) -> Iterator[_Edit]:
    """It survives where no case goes round the loop twice. A smaller step would only repeat work."""
    if update and update.type == "assignment_expression" and _text(update.children[1]) == b"+=":
        counter, _, step = update.children
        doubled = b"2 * (%s)" if re.search(rb"[^\w.*\s:]", _text(step)) else b"2 * %s"
        yield _Edit(update, _text(counter) + b" += " + doubled % _text(step), Fault.STEP)


def _of_subscript(node: Node) -> Iterator[_Edit]:
    array, indices = node.named_children[0], node.named_children[-1].named_children
    if len(indices) != 1:
        return
    if indices[0].type in ("identifier", "call_expression", "field_expression"):  # a sum has mutants of its own
        yield _Edit(indices[0], _text(indices[0]) + b" + 1", Fault.OFF_BY_ONE)
    if array.type == "subscript_expression" and _text(inner := array.named_children[-1]) != _text(node.children[-1]):
        yield _Edit(node, _text(array.named_children[0]) + _text(node.children[-1]) + _text(inner), Fault.SWAP)


def _of_number(node: Node) -> Iterator[_Edit]:
    text, parent = _text(node), node.parent
    if found := re.fullmatch(rb"(-?(?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)?)([fF]?)", text):
        value = float(found[1])
        if value == 0 or 1e-3 < abs(value) < 1e6:  # others stand for "tiny" or "huge", and twice that does too
            yield _Edit(node, repr(2 * value or 1.0).encode() + found[2], Fault.CONSTANT)
    elif (found := re.fullmatch(rb"(0|[1-9]\d{0,8})([uUlL]*)", text)) and parent:
        has_own_mutant = parent.type == "binary_expression" and _text(parent.children[1]) in (*_BOUNDS, b"==", b"!=")
        is_added_one = text == b"1" and parent.type == "binary_expression" and _text(parent.children[1]) in b"+-"
        if not (has_own_mutant or is_added_one):
            yield _Edit(node, b"%d%s" % (int(found[1]) + 1, found[2]), Fault.CONSTANT)
