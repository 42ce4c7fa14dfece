"""What an expression may come to, where some of its inputs are known only by who chooses them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from itertools import product
from typing import Any

_MOST_OPTIONS = 4096


class Chance(IntEnum):
    NEVER = 0
    UNSURE = 1  # it hangs on something that the files do not show
    CAN = 2


class Opaque(Enum):
    FREE = auto()  # anything that a fork likes, such as the body of its pull request
    FILLED = auto()  # the same but never empty, such as the name of its branch
    STRANGER = auto()  # the identity of a fork or its author, which is on nobody's list
    OURS = auto()  # a fact about the repository, which is the same for a fork's pull request as for any other
    SETTING = auto()  # a variable or a secret
    PARSED_SETTING = auto()  # the same, read as JSON
    UNKNOWN = auto()


HIDDEN = (Opaque.SETTING, Opaque.PARSED_SETTING, Opaque.UNKNOWN)


class Object(dict[str, Any]):
    """A context, in which every key that is not given has the value `rest`."""

    def __init__(self, rest: Any, /, **known: Any) -> None:
        super().__init__(known)
        self.rest = rest


class Filtered(list[Any]):
    """The result of `.*`, whose properties are those of its items."""


@dataclass(frozen=True)
class Either:
    options: tuple[tuple[Any, Chance], ...]


def either(*values: Any) -> Any:
    return merged((value, Chance.CAN) for value in values)


def merged(given: Iterable[tuple[Any, Chance]]) -> Any:
    best: dict[object, tuple[Any, Chance]] = {}
    for outer, limit in given:
        for value, chance in options(outer):
            key = id(value) if isinstance(value, dict | list) else (type(value), value)
            if (least := min(limit, chance)) > best.get(key, (None, Chance.NEVER))[1]:
                best[key] = value, least
    found = tuple(best.values())
    return found[0][0] if len(found) == 1 and found[0][1] is Chance.CAN else Either(found)


def options(value: Any) -> tuple[tuple[Any, Chance], ...]:
    return value.options if isinstance(value, Either) else ((value, Chance.CAN),)


def alternatives(value: Any) -> list[Any]:
    return [each for each, _ in options(value)]


def over(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` of every combination of the arguments' options."""
    choices = [options(each) for each in arguments]
    if math.prod(map(len, choices)) > _MOST_OPTIONS:
        return Opaque.UNKNOWN
    return merged(
        (function(*(value for value, _ in chosen)), min((chance for _, chance in chosen), default=Chance.CAN))
        for chosen in product(*choices)
    )


def undecided(*causes: Any) -> Any:
    """True or false, as the opaque ones among `causes` happen to be."""
    chance = Chance.UNSURE if any(each in HIDDEN for each in causes) else Chance.CAN
    return Either(((True, chance), (False, chance)))


def branches(value: Any) -> Iterator[tuple[bool, Any, Chance]]:
    """Each way that `value` can go as a condition: whether it holds, what it then is, and the chance of that."""
    for each, chance in options(value):
        if each in (Opaque.FILLED, Opaque.STRANGER) or isinstance(each, dict | list):
            yield True, each, chance
        elif isinstance(each, Opaque):
            for holds, limit in options(undecided(each)):
                yield holds, each if holds else "", min(chance, limit)
        else:
            yield bool(each), each, chance


def chance_of(value: Any, holds: bool = True) -> Chance:
    return max((chance for way, _, chance in branches(value) if way is holds), default=Chance.NEVER)


def equal(a: Any, b: Any) -> Any:
    if Opaque.STRANGER in (a, b):
        other = b if a is Opaque.STRANGER else a
        return undecided(other) if other in (Opaque.STRANGER, Opaque.FREE, Opaque.FILLED, Opaque.UNKNOWN) else False
    if any(each in (Opaque.FILLED, Opaque.OURS) for each in (a, b)) and any(each in (None, "") for each in (a, b)):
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
        return "Object" if isinstance(value, dict) else "Array"
    return "" if value is None else str(value).lower().removesuffix(".0")
