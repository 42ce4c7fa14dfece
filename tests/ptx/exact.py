"""PTX's numbers in exact arithmetic, which shares no code and no method with the simulator."""

import math
from fractions import Fraction
from typing import NamedTuple


class Format(NamedTuple):
    exponent_bits: int
    mantissa_bits: int
    has_infinity: bool = True

    @property
    def sign(self):
        return 1 << self.exponent_bits + self.mantissa_bits

    @property
    def bias(self):
        return (1 << self.exponent_bits - 1) - 1

    @property
    def largest(self):
        return self.sign - (1 + (1 << self.mantissa_bits) if self.has_infinity else 2)


FORMATS = {"f64": Format(11, 52), "f32": Format(8, 23), "tf32": Format(8, 10), "bf16": Format(8, 7)}
FORMATS |= {"f16": Format(5, 10), "e5m2": Format(5, 2), "e4m3": Format(4, 3, has_infinity=False)}


def width(kind):
    if kind.endswith("x2"):
        return 2 * width(kind[:-2])
    return {"pred": 1, "e4m3": 8, "e5m2": 8}.get(kind) or int(kind.lstrip("busft"))


def integer(kind, bits):
    size = 1 << width(kind)
    return (bits + size // 2) % size - size // 2 if kind[0] == "s" else bits % size


def clamp(kind, number):
    least = -(1 << width(kind) - 1) if kind[0] == "s" else 0
    return min(max(number, least), least + (1 << width(kind)) - 1)


def value(kind, bits, flushes=False):
    """A Python float holds every value of every format."""
    form, bits = FORMATS[kind], bits >> 13 if kind == "tf32" else bits
    size, sign = bits % form.sign, -1 if bits & form.sign else 1
    exponent, mantissa = divmod(size, 1 << form.mantissa_bits)
    if size > form.largest:
        return sign * math.inf if form.has_infinity and not mantissa else math.nan
    whole = mantissa + (1 << form.mantissa_bits) if exponent else 0 if flushes else mantissa
    return math.copysign(math.ldexp(whole, max(exponent, 1) - form.bias - form.mantissa_bits), sign)


def to_integer(number, mode):
    if mode == "rna":
        return int(number + (Fraction(1, 2) if number > 0 else -Fraction(1, 2)))
    return {"rz": math.trunc, "rm": math.floor, "rp": math.ceil}.get(mode, round)(number)


def rounding(modifiers):
    return next((word.removesuffix("i") for word in modifiers if word[:2] in ("rz", "rm", "rp") or word == "rna"), "rn")


def rounded(kind, number, modifiers=()):
    """The bits of a float or a Fraction."""
    form, mode, shift = FORMATS[kind], rounding(modifiers), 13 * (kind == "tf32")
    if "sat" in modifiers:
        number = min(number, 1) if number > 0 else 0
    if number != number:
        return form.sign - 1 << shift
    if "relu" in modifiers and number <= 0:
        number = 0
    sign = form.sign if number < 0 or (number == 0 and math.copysign(1, number) < 0) else 0
    if number in (math.inf, -math.inf):
        return (sign | form.largest + ("satfinite" not in modifiers)) << shift
    number = Fraction(number)
    binade = abs(number.numerator).bit_length() - number.denominator.bit_length()
    binade = max(binade - (abs(number) < Fraction(2) ** binade), 1 - form.bias) if number else 1 - form.bias
    steps = abs(to_integer(number / Fraction(2) ** (binade - form.mantissa_bits), mode))
    size = (binade + form.bias - 1 << form.mantissa_bits) + steps
    if size > form.largest:
        size = form.largest + ("satfinite" not in modifiers and mode not in ("rz", "rp" if sign else "rm"))
    return (sign | (0 if "ftz" in modifiers and size >> form.mantissa_bits == 0 else size)) << shift


def fused(x, y, z, mode):
    """x * y + z, with the sign of a zero as IEEE 754 gives it."""
    if not (math.isfinite(x) and math.isfinite(y)):
        return x * y + z
    if not math.isfinite(z):
        return z
    signs = math.copysign(1, x) * math.copysign(1, y), math.copysign(1, z)
    return Fraction(x) * Fraction(y) + Fraction(z) or 0.0 * (min if mode == "rm" else max)(signs)


def quotient(x, y):
    if y == 0:
        return x * math.copysign(math.inf, y)
    return Fraction(x) / Fraction(y) if x and math.isfinite(x) and math.isfinite(y) else x / y


def root(x):
    """Exact, or else strictly between the same two numbers of any format as the true root."""
    if not 0 < x < math.inf:
        return math.nan if x < 0 else x
    scaled = int(Fraction(x) * 4**700)
    whole = math.isqrt(scaled)
    return Fraction(2 * whole + (whole * whole != scaled), 2**701)
