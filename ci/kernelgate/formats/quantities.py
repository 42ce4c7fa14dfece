"""Numbers and units as they stand in result files."""

import math
import re
from collections.abc import Iterable

from kernelgate.formats.document import Malformed

_SECONDS = {"ps": 1e-12, "ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
_SPELLINGS = {
    "nano": "n",
    "micro": "u",
    "milli": "m",
    "µ": "u",
    "μ": "u",
    "seconds": "s",
    "second": "s",
    "secs": "s",
    "sec": "s",
}
_PREFIXES = {
    "": 1.0,
    "k": 1e3,
    "m": 1e6,
    "g": 1e9,
    "t": 1e12,
    "p": 1e15,
    "ki": 2.0**10,
    "mi": 2.0**20,
    "gi": 2.0**30,
    "ti": 2.0**40,
}
_RATE = re.compile(r"([kmgtp]i?)?(?:b/s|bytes?/s|flop/?s|flops/s|op/?s|ops/s|hz)|(?:[a-z]+|1)/s")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([., '\u2019\xa0\u202f])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def to_seconds(value: float, unit: str) -> tuple[float, bool]:
    """A time in seconds, and whether `unit` is a rate. More of a rate is better, so it gives the time of one."""
    name = unit.lower().replace(" per ", "/").replace(" ", "")
    for spelling, short in _SPELLINGS.items():
        name = name.replace(spelling, short)
    if (time := re.sub(r"/(op|it|iter|run|call|token)$", "", name)) in _SECONDS:
        return value * _SECONDS[time], False
    if rate := _RATE.fullmatch(name):
        return 1 / (value * _PREFIXES.get(rate[1] or "", 1.0)) if value else math.inf, True
    raise Malformed(f'"{unit}" is no unit of time or rate, such as ms, us, GB/s, TFLOP/s or tokens/s')


def decimal_mark(texts: Iterable[str], delimiter: str) -> str | None:
    """The mark that a table's numbers use, where one of them tells. `1,234` alone does not."""
    marks = set()
    for text in texts:
        found = re.findall(r"[.,]", text)
        if found and (len(set(found)) == 2 or not _GROUPED.fullmatch(text)):
            marks.add(found[-1])
        elif len(found) > 1:
            marks.add("," if found[0] == "." else ".")
    return marks.pop() if len(marks) == 1 else "." if not marks and delimiter == "," else None


def number(text: str, mark: str | None) -> float:
    if grouped := _GROUPED.fullmatch(text):
        separator = grouped[1]
        is_ambiguous = separator in ".," and len(re.findall(r"\D", text)) == 1
        if is_ambiguous and mark is None and separator == ",":
            raise Malformed(f'"{text}" may be {text.replace(",", ".")} or {text.replace(",", "")}. Write one of those')
        if not is_ambiguous or separator != (mark or "."):
            text = text.replace(separator, "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise Malformed(f'"{text}" is not a number') from None
