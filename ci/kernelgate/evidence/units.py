"""Units of time, rate and memory.

Every figure is kept as a cost, of which more is worse: seconds, bytes, or for a rate the seconds of one item.
"""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

_SECONDS = {"ps": 1e-12, "ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
_SPELLINGS = {"nano": "n", "micro": "u", "milli": "m", "µ": "u", "μ": "u"}
_SPELLINGS |= {"kilo": "k", "mega": "m", "giga": "g", "tera": "t"}
_SPELLED_PREFIX = re.compile(f"^(?:{'|'.join(_SPELLINGS)})")
_SPELLED_SECONDS = re.compile(r"sec(?:ond)?s?\b")
_PREFIXES = {letter: 1000.0**power for power, letter in enumerate("kmgtp", 1)}
_PREFIXES |= {f"{letter}i": 1024.0**power for power, letter in enumerate("kmgt", 1)}
_PREFIX = "([kmgtp]i?)?"
_MEMORY = re.compile(f"{_PREFIX}(?:b|bytes?)")
_RATES = {
    "bytes": re.compile(f"{_PREFIX}(?:b/s|bytes?/s)|([kmgt]i?)bps"),
    "FLOP": re.compile(f"{_PREFIX}(?:flop/?s|flops/s)"),
    "tokens": re.compile(r"([km])?(?:tok|token)s?/s|t/s|tps"),
    "requests": re.compile(r"(?:req|request)s?/s|[qr]ps"),
    "runs": re.compile(f"{_PREFIX}(?:op/?s|ops/s|hz)|(?:1|its?|iters?)/s|fps"),
}
_NO_BYTES = 0.5  # stands for 0 bytes, which no ratio could be taken of, and is shown as 0


@dataclass(frozen=True)
class Unit:
    text: str  # as it was written
    kind: Literal["time", "rate", "memory"]
    scale: float
    counts: str = ""  # what a rate counts

    @property
    def quantity(self) -> str:
        """Two figures can be compared only if this is the same."""
        return f"{self.counts}/s" if self.counts else self.kind

    def cost(self, value: float) -> float:
        if self.kind == "rate":
            return 1 / (value * self.scale) if value else math.inf
        return _NO_BYTES if self.kind == "memory" and value == 0 else value * self.scale

    def value(self, cost: float) -> float:
        if self.kind == "rate":
            return 1 / (cost * self.scale)
        return 0 if self.kind == "memory" and cost == _NO_BYTES else cost / self.scale


SECONDS = Unit("s", "time", 1.0)


@lru_cache(maxsize=1024)
def find_unit(text: str) -> Unit | None:
    name = text.lower().replace(" per ", "/").replace(" ", "")
    name = _SPELLED_SECONDS.sub("s", _SPELLED_PREFIX.sub(lambda prefix: _SPELLINGS[prefix[0]], name))
    if (time := re.sub(r"/(op|it|iter|run|call|token|tok|step|batch)$", "", name)) in _SECONDS:
        return Unit(text, "time", _SECONDS[time])
    if memory := _MEMORY.fullmatch(name):
        return Unit(text, "memory", _PREFIXES.get(memory[1] or "", 1.0))
    for counts, pattern in _RATES.items():
        if rate := pattern.fullmatch(name):
            return Unit(text, "rate", _PREFIXES.get(rate[rate.lastindex] if rate.lastindex else "", 1.0), counts)
    return Unit(text, "rate", 1.0, name.removesuffix("/s")) if re.fullmatch(r"[a-z]+/s", name) else None


def read_unit(text: str) -> Unit:
    if unit := find_unit(text):
        return unit
    raise ValueError(f'"{text}" is no unit of time, rate or memory, such as ms, us, GB/s, TFLOP/s, tokens/s or MiB')
