"""Evaluates GitHub's expressions. Some inputs are unknown, so a result is a set of possible values."""

import json
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import partial
from itertools import product
from typing import Any

from kernelgate.github.audit.syntax import UNPARSED, Call, Constant, ContextName, Expression, calls, parse, template

_MOST_OPTIONS = 4096
Contexts = Mapping[str, Any]  # by name. A status function is there as "success()"
_STATUS_FUNCTIONS = {"success", "failure", "cancelled", "always"}


class Possible(IntEnum):
    NO = 0
    UNKNOWN = 1  # it depends on something that the workflow files do not show
    YES = 2


class Opaque(Enum):
    """A value that is known only by who chooses it."""

    ANY = auto()  # anything that a fork chooses, such as the body of its pull request
    NONEMPTY = auto()  # the same but never empty, such as the name of its branch
    OUTSIDER = auto()  # the identity of a fork or its author, which is on no allowlist
    OWN_REPO = auto()  # a fact about the repository, which is the same for a fork's pull request as for any other
    SETTING = auto()  # a variable or a secret
    PARSED_SETTING = auto()  # the same, read as JSON
    UNKNOWN = auto()


HIDDEN = (Opaque.SETTING, Opaque.PARSED_SETTING, Opaque.UNKNOWN)


class Context(dict[str, Any]):
    """A context, in which every key that is not given has the value `rest`."""

    def __init__(self, rest: Any, /, **known: Any) -> None:
        super().__init__(known)
        self.rest = rest


class Filtered(list[Any]):
    """The result of `.*`, whose properties are those of its items."""


@dataclass(frozen=True)
class Either:
    options: tuple[tuple[Any, Possible], ...]


def either(*values: Any) -> Any:
    return merged((value, Possible.YES) for value in values)


def merged(given: Iterable[tuple[Any, Possible]]) -> Any:
    best: dict[object, tuple[Any, Possible]] = {}
    for outer, limit in given:
        for value, possible in options(outer):
            key = id(value) if isinstance(value, dict | list) else (type(value), value)
            if (least := min(limit, possible)) > best.get(key, (None, Possible.NO))[1]:
                best[key] = value, least
    kept = tuple(best.values())
    return kept[0][0] if len(kept) == 1 and kept[0][1] is Possible.YES else Either(kept)


def options(value: Any) -> tuple[tuple[Any, Possible], ...]:
    return value.options if isinstance(value, Either) else ((value, Possible.YES),)


def alternatives(value: Any) -> list[Any]:
    return [option for option, _ in options(value)]


def map_options(function: Callable[..., Any], *arguments: Any) -> Any:
    """Apply `function` to every combination of the arguments' options."""
    choices = [options(argument) for argument in arguments]
    if math.prod(map(len, choices)) > _MOST_OPTIONS:
        return Opaque.UNKNOWN
    return merged(
        (function(*(value for value, _ in chosen)), min((possible for _, possible in chosen), default=Possible.YES))
        for chosen in product(*choices)
    )


def undecided(*causes: Any) -> Any:
    """True or false. If any of `causes` is hidden from the audit, both outcomes are only `Possible.UNKNOWN`."""
    possible = Possible.UNKNOWN if any(cause in HIDDEN for cause in causes) else Possible.YES
    return Either(((True, possible), (False, possible)))


def branches(value: Any) -> Iterator[tuple[bool, Any, Possible]]:
    """Each outcome of `value` as a condition: its truth, its value in that case, and whether that is possible."""
    for option, possible in options(value):
        if option in (Opaque.NONEMPTY, Opaque.OUTSIDER) or isinstance(option, dict | list):
            yield True, option, possible
        elif isinstance(option, Opaque):
            for holds, limit in options(undecided(option)):
                yield holds, option if holds else "", min(possible, limit)
        else:
            yield bool(option), option, possible


def can_be(value: Any, holds: bool) -> Possible:
    return max((possible for way, _, possible in branches(value) if way is holds), default=Possible.NO)


def equal(a: Any, b: Any) -> Any:
    if Opaque.OUTSIDER in (a, b):
        other = b if a is Opaque.OUTSIDER else a
        return undecided(other) if other in (Opaque.OUTSIDER, Opaque.ANY, Opaque.NONEMPTY, Opaque.UNKNOWN) else False
    if any(side in (Opaque.NONEMPTY, Opaque.OWN_REPO) for side in (a, b)) and any(
        side in (None, "") for side in (a, b)
    ):
        return False
    if isinstance(a, Opaque) or isinstance(b, Opaque):
        return undecided(a, b)
    if isinstance(a, str) and isinstance(b, str):
        return a.casefold() == b.casefold()
    return a is b or as_number(a) == as_number(b)


def as_number(value: Any) -> float:
    try:
        return float(value.strip() or 0) if isinstance(value, str) else float(0 if value is None else value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def as_text(value: Any) -> Any:
    if isinstance(value, str | Opaque):
        return value
    if isinstance(value, dict | list):
        return "Context" if isinstance(value, dict) else "Array"
    return "" if value is None else str(value).lower().removesuffix(".0")


def interpolate(given: Any, contexts: Contexts) -> Any:
    """A part of a workflow, with the expressions in it evaluated."""
    if isinstance(given, dict):
        return {key.lower(): interpolate(value, contexts) for key, value in given.items()}
    if isinstance(given, list):
        return [interpolate(item, contexts) for item in given]
    return evaluate(template(given), contexts) if isinstance(given, str) else given


def condition(given: Any) -> Expression:
    """A job's `if`, with the success() that GitHub implies."""
    text = "success()" if given is None or given == "" else str(as_text(given))
    node = template(text) if "${{" in text else parse(text)
    if node is UNPARSED or calls(node) & _STATUS_FUNCTIONS:
        return node
    return Call("&&", (Call("success", ()), node))


def evaluate(node: Expression, contexts: Contexts) -> Any:
    if isinstance(node, Constant):
        return node.value
    if isinstance(node, ContextName):
        return contexts.get(node.text, Opaque.UNKNOWN)
    if node.name in _STATUS_FUNCTIONS:
        return contexts.get(f"{node.name}()", Opaque.UNKNOWN)
    arguments = [evaluate(argument, contexts) for argument in node.arguments]
    if node.name in ("&&", "||"):
        return _first(arguments, that_is=node.name == "||")
    if node.name == "case" and len(arguments) in _ANY_NUMBER[::2]:
        return _case(*arguments)
    function, counts = _FUNCTIONS.get(node.name, (None, ()))
    return map_options(function, *arguments) if function and len(arguments) in counts else Opaque.UNKNOWN


def member(holder: Any, key: Any) -> Any:
    if isinstance(holder, Opaque):
        return holder
    if isinstance(key, Opaque):
        return Opaque.UNKNOWN
    if isinstance(holder, Filtered) and isinstance(key, str):
        return Filtered(map_options(member, item, key) for item in holder)
    if isinstance(holder, dict):
        values = [value for name, value in holder.items() if name.lower() == as_text(key).lower()]
        return values[0] if values else holder.rest if isinstance(holder, Context) else None
    return holder[int(index)] if isinstance(holder, list) and 0 <= (index := as_number(key)) < len(holder) else None


def _first(values: Sequence[Any], *, that_is: bool) -> Any:
    """`||` gives its first true operand and `&&` its first false one, or else the last."""
    results, so_far = [], Possible.YES
    for index, operand in enumerate(values, 1):
        for holds, value, possible in branches(operand):
            if holds is that_is:  # an unknown earlier operand cannot change the truth of this result
                results.append((value, possible))
            elif index == len(values):
                results.append((value, min(so_far, possible)))
        if not (so_far := min(so_far, can_be(operand, not that_is))):
            break
    return merged(results)


def _case(test: Any, *rest: Any) -> Any:
    return merged([(rest[0], can_be(test, True)), (_case(*rest[1:]), can_be(test, False))]) if rest else test


def _not(value: Any) -> Any:
    return merged((not holds, possible) for holds, _, possible in branches(value))


def _ordered(compare: Callable[[Any, Any], bool], a: Any, b: Any) -> Any:
    if isinstance(a, Opaque) or isinstance(b, Opaque):
        return undecided(a, b)
    if isinstance(a, str) and isinstance(b, str):
        return compare(a.casefold(), b.casefold())
    return compare(as_number(a), as_number(b))


def _items(holder: Any) -> Any:
    if isinstance(holder, Opaque) or (isinstance(holder, Context) and holder.rest is not None):
        return Opaque.UNKNOWN
    if isinstance(holder, Filtered):
        return Opaque.UNKNOWN if holder else holder
    return Filtered(holder.values() if isinstance(holder, dict) else holder if isinstance(holder, list) else ())


def _search(test: Callable[[str, str], bool], whole: Any, part: Any) -> Any:
    """An outsider can choose a name that contains a trusted name, or is a part of one."""
    whole, part = as_text(whole), as_text(part)
    if isinstance(whole, str) and isinstance(part, str):
        return test(whole.casefold(), part.casefold())
    if whole == "" and part in (Opaque.OUTSIDER, Opaque.NONEMPTY):
        return False
    if whole is Opaque.OUTSIDER and isinstance(part, str):
        names_an_owner = test is str.startswith and re.match(r"[\w.-]+[/:](?!/)", part)
        if names_an_owner or "[bot]" in part:
            return False
    return undecided(whole, part)


def _contains(whole: Any, part: Any) -> Any:
    if isinstance(whole, list):
        return _first([*(map_options(equal, item, part) for item in whole), False], that_is=True)
    return equal(whole, part) if whole is Opaque.PARSED_SETTING else _search(operator.contains, whole, part)


def _joined(*parts: Any) -> Any:
    texts = [text for text in map(as_text, parts) if text != ""]
    opaque = {text for text in texts if isinstance(text, Opaque)}
    if not opaque:
        return "".join(texts)
    if len(texts) == 1:
        return texts[0]
    if opaque.intersection(HIDDEN):
        return Opaque.UNKNOWN
    return Opaque.OWN_REPO if opaque == {Opaque.OWN_REPO} else Opaque.NONEMPTY


def _format(pattern: Any, *values: Any) -> Any:
    if not isinstance(pattern, str):
        return Opaque.UNKNOWN
    fields = {"{{": "{", "}}": "}"} | {f"{{{index}}}": value for index, value in enumerate(values)}
    pieces = re.split(r"(\{\{|\}\}|\{\d+\})", pattern)
    return _joined(*(fields.get(piece, Opaque.UNKNOWN) if odd % 2 else piece for odd, piece in enumerate(pieces)))


def _join(items: Any, separator: Any = ",") -> Any:
    if not isinstance(items, list):
        return as_text(items)
    return map_options(_joined, *[part for item in items for part in (separator, item)][1:])


def _to_json(value: Any) -> Any:
    def refuse(inner: Any) -> None:
        raise LookupError(inner)

    if isinstance(value, Opaque | Context):
        return value if isinstance(value, Opaque) and value is not Opaque.OUTSIDER else Opaque.UNKNOWN
    try:
        return json.dumps(value, indent=2, default=refuse) if not isinstance(value, float) else as_text(value)
    except LookupError as error:
        return Opaque.UNKNOWN if isinstance(error.args[0], Either) else _joined("[", error.args[0])


def _from_json(text: Any) -> Any:
    if isinstance(text, Opaque):
        return Opaque.PARSED_SETTING if text is Opaque.SETTING else Opaque.UNKNOWN
    try:
        return json.loads(as_text(text), parse_int=float)
    except (ValueError, RecursionError):
        return Opaque.UNKNOWN


_ANY_NUMBER = range(1, 256)
_FUNCTIONS: dict[str, tuple[Callable[..., Any], Sequence[int]]] = {
    "[]": (member, [2]),
    "*": (_items, [1]),
    "+": (_joined, _ANY_NUMBER),
    "!": (_not, [1]),
    "==": (equal, [2]),
    "!=": (lambda a, b: _not(equal(a, b)), [2]),
    "<": (partial(_ordered, operator.lt), [2]),
    "<=": (partial(_ordered, operator.le), [2]),
    ">": (partial(_ordered, operator.gt), [2]),
    ">=": (partial(_ordered, operator.ge), [2]),
    "contains": (_contains, [2]),
    "startswith": (partial(_search, str.startswith), [2]),
    "endswith": (partial(_search, str.endswith), [2]),
    "format": (_format, _ANY_NUMBER),
    "join": (_join, [1, 2]),
    "tojson": (_to_json, [1]),
    "fromjson": (_from_json, [1]),
}
