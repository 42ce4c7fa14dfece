"""The grammar of GitHub's expressions."""

import re
from dataclasses import dataclass
from functools import lru_cache

_STRING = r"'(?:[^']|'')*'"
_TOKEN = re.compile(rf"{_STRING}|[-+]?\d+\.\d+|[-+]?\w[\w-]*|[<>=!]=|&&|\|\||\S")
_EMBEDDED = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
_BY_PRECEDENCE = (("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="))
_WORDS = {"true": True, "false": False, "null": None}
_MOST_DEPTH = 50  # as on GitHub


@dataclass(frozen=True)
class Literal:
    value: str | float | bool | None


@dataclass(frozen=True)
class Name:
    text: str


@dataclass(frozen=True)
class Apply:
    """A function or an operator. `[]` is an index or a property, and `*` is the filter `.*`."""

    name: str
    arguments: tuple["Node", ...]


Node = Literal | Name | Apply
UNPARSED = Name("")  # no context has this name, so its value is unknown


@lru_cache(maxsize=4096)
def template(text: str) -> Node:
    """Text with `${{ }}` in it. Unless one expression is the whole of it, the result is text."""
    parts = [parse(part) if index % 2 else Literal(part) for index, part in enumerate(_EMBEDDED.split(text))]
    if any(isinstance(part, Literal) and "${{" in str(part.value) for part in parts[::2]):
        return UNPARSED
    if len(parts) == 3 and parts[0] == parts[2] == Literal(""):
        return parts[1]
    return parts[0] if len(parts) == 1 else Apply("+", tuple(parts))


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    tokens = _Tokens(_TOKEN.findall(text)[::-1])
    try:
        node = tokens.expression()
        return UNPARSED if tokens.left or _depth(node) > _MOST_DEPTH else node
    except (IndexError, ValueError, OverflowError, RecursionError):
        return UNPARSED


def _depth(node: Node) -> int:
    return 1 + max(map(_depth, node.arguments), default=0) if isinstance(node, Apply) else 0


def calls(node: Node) -> set[str]:
    return {node.name}.union(*map(calls, node.arguments)) if isinstance(node, Apply) else set()


@dataclass
class _Tokens:
    left: list[str]  # the next one is last

    def expression(self, level: int = 0) -> Node:
        if level == len(_BY_PRECEDENCE):
            return self._unary()
        node = self.expression(level + 1)
        while operator := self._take(*_BY_PRECEDENCE[level]):
            right = self.expression(level + 1)
            if isinstance(node, Apply) and node.name == operator and operator in ("&&", "||"):
                node = Apply(operator, (*node.arguments, right))  # a long list of names is not deep
            else:
                node = Apply(operator, (node, right))
        return node

    def _unary(self) -> Node:
        return Apply("!", (self._unary(),)) if self._take("!") else self._steps(self._primary())

    def _steps(self, node: Node) -> Node:
        while opening := self._take(".", "["):
            if self._take("*"):
                node = Apply("*", (node,))
            else:
                node = Apply("[]", (node, Literal(self.left.pop()) if opening == "." else self.expression()))
            if opening == "[":
                self._expect("]")
        return node

    def _primary(self) -> Node:
        token = self.left.pop()
        if token == "(":
            node = self.expression()
            self._expect(")")
            return node
        if re.fullmatch(_STRING, token):
            return Literal(token[1:-1].replace("''", "'"))
        if token in _WORDS:
            return Literal(_WORDS[token])
        if not (token[0].isalpha() or token[0] == "_"):
            return Literal(float(int(token, 16) if token.startswith("0x") else token))
        return Apply(token.lower(), self._arguments()) if self._take("(") else Name(token.lower())

    def _arguments(self) -> tuple[Node, ...]:
        found: list[Node] = []
        while not self._take(")"):
            if found:
                self._expect(",")
            found.append(self.expression())
        return tuple(found)

    def _take(self, *wanted: str) -> str | None:
        return self.left.pop() if self.left and self.left[-1] in wanted else None

    def _expect(self, wanted: str) -> None:
        if not self._take(wanted):
            raise ValueError(f"expected {wanted}")
