"""GitHub's operators and functions, over values that may be opaque."""

import json
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from kernelgate.github.audit import syntax
from kernelgate.github.audit.values import (
    HIDDEN,
    Chance,
    Either,
    Filtered,
    Object,
    Opaque,
    as_number,
    as_text,
    branches,
    chance_of,
    equal,
    merged,
    over,
    undecided,
)

Contexts = Mapping[str, Any]  # by name. A status function is there as "success()"
_STATUS_FUNCTIONS = {"success", "failure", "cancelled", "always"}


def interpolate(given: Any, contexts: Contexts) -> Any:
    """A part of a workflow, with the expressions in it evaluated."""
    if isinstance(given, dict):
        return {key.lower(): interpolate(value, contexts) for key, value in given.items()}
    if isinstance(given, list):
        return [interpolate(each, contexts) for each in given]
    return evaluate(syntax.template(given), contexts) if isinstance(given, str) else given


def condition(given: Any) -> syntax.Node:
    """A job's `if`, with the success() that GitHub implies."""
    text = "success()" if given is None or given == "" else str(as_text(given))
    node = syntax.template(text) if "${{" in text else syntax.parse(text)
    if node is syntax.UNPARSED or syntax.calls(node) & _STATUS_FUNCTIONS:
        return node
    return syntax.Apply("&&", (syntax.Apply("success", ()), node))


def evaluate(node: syntax.Node, contexts: Contexts) -> Any:
    if isinstance(node, syntax.Literal):
        return node.value
    if isinstance(node, syntax.Name):
        return contexts.get(node.text, Opaque.UNKNOWN)
    if node.name in _STATUS_FUNCTIONS:
        return contexts.get(f"{node.name}()", Opaque.UNKNOWN)
    arguments = [evaluate(each, contexts) for each in node.arguments]
    if node.name in ("&&", "||"):
        return _first(arguments, that_is=node.name == "||")
    if node.name == "case" and len(arguments) in _ANY_NUMBER[::2]:
        return _case(*arguments)
    function, counts = _FUNCTIONS.get(node.name, (None, ()))
    return over(function, *arguments) if function and len(arguments) in counts else Opaque.UNKNOWN


def member(holder: Any, key: Any) -> Any:
    if isinstance(holder, Opaque):
        return holder
    if isinstance(key, Opaque):
        return Opaque.UNKNOWN
    if isinstance(holder, Filtered) and isinstance(key, str):
        return Filtered(over(member, each, key) for each in holder)
    if isinstance(holder, dict):
        found = [value for name, value in holder.items() if name.lower() == as_text(key).lower()]
        return found[0] if found else holder.rest if isinstance(holder, Object) else None
    return holder[int(index)] if isinstance(holder, list) and 0 <= (index := as_number(key)) < len(holder) else None


def _first(values: Sequence[Any], *, that_is: bool) -> Any:
    """`||` gives its first true operand and `&&` its first false one, or else the last."""
    found, so_far = [], Chance.CAN
    for index, each in enumerate(values, 1):
        for holds, value, chance in branches(each):
            if holds is that_is:  # doubt about an earlier operand cannot turn this round
                found.append((value, chance))
            elif index == len(values):
                found.append((value, min(so_far, chance)))
        if not (so_far := min(so_far, chance_of(each, not that_is))):
            break
    return merged(found)


def _case(test: Any, *rest: Any) -> Any:
    return merged([(rest[0], chance_of(test)), (_case(*rest[1:]), chance_of(test, False))]) if rest else test


def _not(value: Any) -> Any:
    return merged((not holds, chance) for holds, _, chance in branches(value))


def _ordered(compare: Callable[[Any, Any], bool], a: Any, b: Any) -> Any:
    if isinstance(a, Opaque) or isinstance(b, Opaque):
        return undecided(a, b)
    if isinstance(a, str) and isinstance(b, str):
        return compare(a.casefold(), b.casefold())
    return compare(as_number(a), as_number(b))


def _items(holder: Any) -> Any:
    if isinstance(holder, Opaque) or (isinstance(holder, Object) and holder.rest is not None):
        return Opaque.UNKNOWN
    if isinstance(holder, Filtered):
        return Opaque.UNKNOWN if holder else holder
    return Filtered(holder.values() if isinstance(holder, dict) else holder if isinstance(holder, list) else ())


def _search(test: Callable[[str, str], bool], whole: Any, part: Any) -> Any:
    """A stranger can choose a name that is a part of another, or holds one."""
    whole, part = as_text(whole), as_text(part)
    if isinstance(whole, str) and isinstance(part, str):
        return test(whole.casefold(), part.casefold())
    if whole == "" and part in (Opaque.STRANGER, Opaque.FILLED):
        return False
    if whole is Opaque.STRANGER and isinstance(part, str):
        names_an_owner = test is str.startswith and re.match(r"[\w.-]+[/:](?!/)", part)
        if names_an_owner or "[bot]" in part:
            return False
    return undecided(whole, part)


def _contains(whole: Any, part: Any) -> Any:
    if isinstance(whole, list):
        return _first([*(over(equal, each, part) for each in whole), False], that_is=True)
    return equal(whole, part) if whole is Opaque.PARSED_SETTING else _search(operator.contains, whole, part)


def _joined(*parts: Any) -> Any:
    texts = [as_text(each) for each in parts if as_text(each) != ""]
    opaque = {each for each in texts if isinstance(each, Opaque)}
    if not opaque:
        return "".join(texts)
    if len(texts) == 1:
        return texts[0]
    if opaque.intersection(HIDDEN):
        return Opaque.UNKNOWN
    return Opaque.OURS if opaque == {Opaque.OURS} else Opaque.FILLED


def _format(pattern: Any, *values: Any) -> Any:
    if not isinstance(pattern, str):
        return Opaque.UNKNOWN
    fields = {"{{": "{", "}}": "}"} | {f"{{{index}}}": value for index, value in enumerate(values)}
    pieces = re.split(r"(\{\{|\}\}|\{\d+\})", pattern)
    return _joined(*(fields.get(piece, Opaque.UNKNOWN) if odd % 2 else piece for odd, piece in enumerate(pieces)))


def _join(items: Any, separator: Any = ",") -> Any:
    if not isinstance(items, list):
        return as_text(items)
    return over(_joined, *[part for each in items for part in (separator, each)][1:])


def _to_json(value: Any) -> Any:
    def refuse(inner: Any) -> None:
        raise LookupError(inner)

    if isinstance(value, Opaque | Object):
        return value if isinstance(value, Opaque) and value is not Opaque.STRANGER else Opaque.UNKNOWN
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
