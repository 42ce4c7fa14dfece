"""Figures as text, with as many digits as their interval supports. The last digit shown is the first uncertain one."""

import math

from kernelgate.evidence.units import Unit

_MOST_DECIMALS = 3  # of a ratio
_MOST_DIGITS, _LEAST_DIGITS = 4, 2  # of a time, a rate or an amount of memory
_TIME_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
_LARGE = 1e4  # a ratio from here on is written with an exponent


def relative_reach(interval: tuple[float, float]) -> float:
    """Half an interval's width, as a share of its centre."""
    return (math.log(interval[1]) - math.log(interval[0])) / 2


def ratio_decimals(ratio: float, reach: float | None) -> int:
    """With no interval, two significant digits."""
    least = max(0, _place(ratio) + (reach is None or ratio >= 1))
    if reach is None:
        return least
    return max(least, min(_MOST_DECIMALS, _place(ratio * reach)) if reach else _MOST_DECIMALS)


def ratio_text(ratio: float, decimals: int) -> str:
    return f"{ratio:.{decimals}f}" if 1 / _LARGE < ratio < _LARGE else f"{ratio:.0e}"


def widened(interval: tuple[float, float], decimals: int) -> tuple[float, float]:
    """Rounded outward, so that the interval shown holds the true one."""
    low, high = (round(end * 10**decimals, 6) for end in interval)
    return math.floor(low) / 10**decimals, math.ceil(high) / 10**decimals


def interval_text(interval: tuple[float, float], decimals: int) -> str:
    return " to ".join(ratio_text(end, decimals) if end else "0" for end in widened(interval, decimals))


def cost_text(cost: float, unit: Unit, reach: float | None = 0) -> str:
    """A time in the unit that suits its size, and a rate or memory in its own unit."""
    name, value = unit.text, unit.value(cost)
    if unit.kind == "time":
        name, scale = next((step for step in _TIME_UNITS if cost >= step[1]), ("ns", 1e-9))
        value = cost / scale
    return f"{value_text(value, reach)} {name}"


def value_text(value: float, reach: float | None) -> str:
    """With no interval, three significant digits."""
    if not 0 < value < math.inf:
        return f"{value:g}"
    digits = 3 if reach is None else _place(value * reach) - _place(value) + 1 if reach else _MOST_DIGITS
    digits = min(_MOST_DIGITS, max(_LEAST_DIGITS, digits))
    return f"{float(f'{value:.{digits}g}'):,.15g}"


def _place(value: float) -> int:
    """How many decimals it takes to show the first digit."""
    return -math.floor(math.log10(value) + 1e-4)
