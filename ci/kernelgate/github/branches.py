"""GitHub's branch filters, as regular expressions that Python and bash read alike."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from kernelgate.errors import UsageError

_PIECE = re.compile(r"\*\*+|\*|(?:\\.|\[(?:[a-z]-[a-z]|[A-Z]-[A-Z]|\d-\d|[A-Za-z0-9])+\]|[^\\\[*?+\s])[?+]?")


@dataclass(frozen=True)
class Rule:
    admits: bool
    expression: str  # for a whole ref


def rules(patterns: Iterable[str]) -> list[Rule]:
    return [Rule(not text.startswith("!"), "refs/heads/" + _expression(text.removeprefix("!"))) for text in patterns]


def is_admitted(branch: str, patterns: Iterable[str]) -> bool:
    """The last pattern that matches decides."""
    verdicts = [rule.admits for rule in rules(patterns) if re.fullmatch(rule.expression, f"refs/heads/{branch}")]
    return bool(verdicts) and verdicts[-1]


def _expression(pattern: str) -> str:
    pieces = _PIECE.findall(pattern)
    try:
        if "".join(pieces) == pattern:
            return re.compile("".join(map(_translate, pieces))).pattern
    except re.error:  # a range that runs backwards
        pass
    raise UsageError(f'github.branches: "{pattern}" is no branch filter. Expected one like main, ci/** or v[0-9]+.')


def _translate(piece: str) -> str:
    if piece.startswith("*"):
        return "[^/]*" if piece == "*" else ".*"
    if piece.startswith("["):
        return piece
    literal = piece.removeprefix("\\")  # one character, and perhaps ? or +
    return "\\" + literal if literal[0] in r"\.[]{}()*+?^$|" else literal
