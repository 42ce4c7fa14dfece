"""What one cell of a table says: a figure, or a column's label and unit."""

import re
from functools import lru_cache
from typing import NamedTuple

from kernelgate.evidence.units import Unit, find_unit

_LONGEST_CELL = 80  # a longer one is text, so no pattern here meets a long line
_DIGITS = r"(?:\d{1,3}(?:[ '\u2019\xa0\u202f]\d{3})+(?:[.,]\d+)?|\d+(?:[.,]\d+)*\.?|[.,]\d+)(?:[eE][-+]?\d+)?"
_WORD = r"[A-Za-zµμ%×][A-Za-z/]*"
_FIGURE = re.compile(
    rf"(?P<number>[-+]?{_DIGITS})\s*(?P<unit>{_WORD})?"
    rf"(?:\s*(?:±|\+/?-)\s*(?P<deviation>{_DIGITS})\s*(?P<its_unit>{_WORD})?)?"
    r"(?:\s*\([^()]*\d[^()]*\))?"  # a remark, such as "(! 12%)" or "(1.5x)"
)
_ABSENT = re.compile(
    r"(?i)|[-\u2013\u2014]+|[-+]?(nan|inf)|<?n/?a>?|#n/a|none|null|oom|skip(ped)?|fail(ed)?|error|unsupported"
)
_SHARES = ("%", "x", "X", "×")
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
# A quick test that spares most lines of a log the search for a unit.
_MAY_HOLD_UNIT = re.compile(r"(?i)/|sec|byte|ops|(?<![a-z])(?:[nuµμm]?s|[kmgtp]i?b(?:ps)?|[qrf]ps)(?![a-z])")
_IN_UNIT = re.compile(r"\bin ([\wµμ/]+)")
# Units that mean something else as often: a minimum, heads, a count of operations, a clock.
_DOUBTFUL = re.compile(r"(?i)min|h|ps|ops?|flops?|tps|[kmg]?hz")


class Figure(NamedTuple):
    number: str
    unit: Unit | None = None
    deviation: str = ""
    deviation_unit: Unit | None = None
    is_share: bool = False  # a percentage or a factor


@lru_cache(maxsize=4096)
def figure(cell: str) -> Figure | None:
    if len(cell) > _LONGEST_CELL or not (found := _FIGURE.fullmatch(cell)):
        return None
    written, its_own = found["unit"], found["its_unit"]
    if written in _SHARES:
        return Figure(found["number"], is_share=True)
    unit = _sure_unit(written or its_own or "")
    if written and not unit:
        return None
    deviation_unit = _sure_unit(its_own) if its_own else unit
    is_usable = deviation_unit or not its_own
    return Figure(found["number"], unit, (found["deviation"] or "") if is_usable else "", deviation_unit)


def is_absent(cell: str) -> bool:
    """Whether it stands where a figure could not be taken."""
    return bool(_ABSENT.fullmatch(cell))


def has_fraction(cell: str) -> bool:
    """Whether it is a figure that looks measured, and not counted."""
    found = figure(cell)
    return bool(found and (found.unit or re.search(r"\.\d|[eE]-|^-?\d+,(\d\d?|\d{4,})$", found.number)))


@lru_cache(maxsize=4096)
def label_and_unit(header: str) -> tuple[str, Unit | None]:
    """From "Triton (GB/s)", "ck us", "mean_ttft_ms", "max_MB_per_sec" and the like."""
    if len(header) > _LONGEST_CELL:
        return header, None
    for found in reversed(list(_BRACKETS.finditer(header))):
        if unit := next(filter(None, (_sure_unit(part.strip()) for part in found[1].split(","))), None):
            return _without(header, *found.span()), unit
    text = re.sub(r"(?<=[a-z])(?=[MUN]s$)", " ", header)  # timeMs
    if not _MAY_HOLD_UNIT.search(text):
        return header, None
    words = list(re.finditer(r"[^\s_:,()\[\]-]+", re.sub(r"(?<=[a-z])(?=[MUN]s$)", "\0", header).replace("\0", " ")))
    for end in range(len(words), 0, -1):
        for start in range(max(0, end - 3), end):
            if unit := _unit_of_words([word[0] for word in words[start:end]], is_last=1 < end == len(words)):
                label = _without(text, words[start].start(), words[end - 1].end())
                is_amount = start and figure(words[start - 1][0])  # "took 5 ms" is a sentence
                return (header, None) if is_amount and " " in header else (label, unit)
    return header, None


def names_units(header: str) -> bool:
    """Whether its column gives each row's unit."""
    return header.lower().replace("_", " ").endswith((" unit", " units")) or header.lower() in ("unit", "units")


def unit_in_note(line: str) -> Unit | None:
    """From a title or a footnote, such as "latency (ms)" or "Times are in microseconds"."""
    words = [*_BRACKETS.findall(line), *_IN_UNIT.findall(line)] if len(line) <= 2 * _LONGEST_CELL else []
    return next(filter(None, map(_sure_unit, words)), None)


def _unit_of_words(words: list[str], *, is_last: bool) -> Unit | None:
    match [word.lower() for word in words]:
        case [_, "per" | "/", _] | [_, "s" | "sec"]:
            unit = _sure_unit(f"{words[0]}/{words[-1]}")
            is_known = unit and (len(words) == 3 or unit.counts in ("bytes", "tokens", "requests", "FLOP"))
            return unit if is_known and len(words[0]) > 1 else None
        case ["s"]:
            return _sure_unit(words[0]) if is_last else None
        case [word] if word not in ("b", "byte", "second"):
            return _sure_unit(words[0])
    return None


def _sure_unit(text: str) -> Unit | None:
    return None if text in ("", "S", "b") or len(text) > 24 or _DOUBTFUL.fullmatch(text) else find_unit(text)


def _without(text: str, start: int, end: int) -> str:
    return f"{text[:start].rstrip(' _-:,')} {text[end:].lstrip(' _-:,')}".strip(" :")
