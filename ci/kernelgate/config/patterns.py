"""Name patterns. Only `*` is special, because kernel and case names are full of brackets."""

import re
from collections.abc import Iterable


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(re.fullmatch(".*".join(map(re.escape, each.split("*"))), name, re.DOTALL) for each in patterns)
