"""The floating-point instructions, the comparisons and the conversions."""

import math
import operator
from functools import partial
from itertools import product

from tests.ptx.exact import FORMATS, clamp, fused, integer, quotient, root, rounded, rounding, to_integer, value, width
from tests.ptx.form import Form

INTEGERS = [sign + bits for bits in ("8", "16", "32", "64") for sign in "us"]
_MODES, _FTZ, _SAT, _RELU = "rn rz rm rp", " ftz", " sat", " relu"


def spellings(*choices):
    """Each choice lists its words with spaces between. A space at its start means that it may be left out."""
    return [[word for word in words if word] for words in product(*(choice.split(" ") for choice in choices))]


def _on_halves(kind, reference):
    if not kind.endswith("x2"):
        return partial(reference, kind)
    return lambda *bits: sum(reference(kind[:-2], *(own >> at & 0xFFFF for own in bits)) << at for at in (0, 16))


def _extreme(choose, modifiers, x, y):
    sign = math.copysign(1, x) * math.copysign(1, y)
    numbers = [abs(own) if "abs" in modifiers else own for own in (x, y) if own == own]
    if len(numbers) < (2 if "NaN" in modifiers else 1):
        return math.nan
    best = choose(numbers, key=lambda own: (own, math.copysign(1, own)))
    return math.copysign(best, sign) if "xorsign" in modifiers else best


def _guarded(function):
    return lambda modifiers, x: function(x) if x == x else x


_ARITHMETIC = {
    "add": lambda modifiers, x, y: fused(x, 1.0, y, rounding(modifiers)),
    "sub": lambda modifiers, x, y: fused(x, 1.0, -y, rounding(modifiers)),
    "mul": lambda modifiers, x, y: fused(x, y, 0.0, "rn") if x and y else x * y,
    "fma": lambda modifiers, x, y, z: fused(x, y, z, rounding(modifiers)),
    "div": lambda modifiers, x, y: x * (0 / y) if "approx" in modifiers and abs(y) > 2**126 else quotient(x, y),
    "rcp": lambda modifiers, x: quotient(1.0, x),
    "sqrt": lambda modifiers, x: root(x),
    "rsqrt": lambda modifiers, x: quotient(1.0, float(root(x))),
    "abs": lambda modifiers, x: abs(x),
    "neg": lambda modifiers, x: -x,
    "min": partial(_extreme, min),
    "max": partial(_extreme, max),
    "ex2": _guarded(lambda x: 2.0**x if x < 1000 else math.inf),
    "lg2": _guarded(lambda x: math.log2(x) if x > 0 else math.nan if x else -math.inf),
    "sin": _guarded(math.sin),
    "cos": _guarded(math.cos),
    "tanh": _guarded(math.tanh),
}


def _arithmetic(opcode, modifiers, kind, error=(0, 0)):
    def reference(one, *bits):
        numbers = [value(one, own, "ftz" in modifiers) for own in bits]
        if "xorsign" in modifiers:  # the sign of a NaN counts too
            numbers = [
                math.copysign(x, -1 if own & FORMATS[one].sign else 1) for x, own in zip(numbers, bits, strict=True)
            ]
        return rounded(one, _ARITHMETIC[opcode.replace("mad", "fma")](modifiers, *numbers), modifiers)

    count = 3 if opcode in ("fma", "mad") else 2 if opcode in ("add", "sub", "mul", "div", "min", "max") else 1
    source = f"{kind}:angle" if opcode in ("sin", "cos") else kind
    return Form(
        ".".join([opcode, *modifiers, kind]), [kind], [source] * count, _on_halves(kind, reference), error=error
    )


def _exact_arithmetic():
    halves, brains = "f16 f16x2", "bf16 bf16x2"
    for choices in [
        ("add sub mul", f" {_MODES}", _FTZ, _SAT, "f32"),
        ("fma mad", _MODES, _FTZ, _SAT, "f32"),
        ("div rcp sqrt", _MODES, _FTZ, "f32"),
        ("add sub mul fma mad div rcp sqrt", _MODES, "f64"),
        ("add sub mul fma", "rn", _FTZ, _SAT, halves),
        ("fma", "rn", _FTZ, "relu", halves),
        ("fma", "rn", _RELU, brains),
        ("abs neg", _FTZ, f"f32 {halves}"),
        ("abs neg", f"f64 {brains}"),
        ("min max", _FTZ, " NaN", " xorsign.abs", f"f32 {halves}"),
        ("min max", " NaN", " xorsign.abs", brains),
        ("min max", "f64"),
    ]:
        for opcode, *modifiers, kind in spellings(*choices):
            yield _arithmetic(opcode, ".".join(modifiers).split(".") if modifiers else [], kind)
    for kind in ("f32", "f64"):
        sign = FORMATS[kind].sign
        yield Form(f"copysign.{kind}", [kind], [kind] * 2, lambda a, b, sign=sign: a & sign | b % sign)


def _approximations():
    for error, *choices in [
        ((2**-22, 0), "div", "approx full", _FTZ, "f32"),
        ((2**-22, 0), "ex2", "approx", _FTZ, "f32"),
        ((2**-22.9, 0), "rcp sqrt rsqrt", "approx", _FTZ, "f32"),
        ((2**-22, 2**-22), "lg2", "approx", _FTZ, "f32"),
        ((0, 2**-20.5), "sin cos", "approx", _FTZ, "f32"),
        ((2**-11, 0), "tanh", "approx", "f32"),
        ((0, 2**-10.987), "tanh", "approx", "f16 f16x2"),
        ((2**-9.9, 0), "ex2", "approx", "f16 f16x2"),
        ((2**-19, 0), "rcp rsqrt", "approx", "ftz", "f64"),  # from the 20 bits of its upper half
        ((2**-51, 0), "rsqrt", "approx", "f64"),
    ]:
        yield from (_arithmetic(opcode, modifiers, kind, error) for opcode, *modifiers, kind in spellings(*choices))


_ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


def holds(comparison, flushes, kind, a, b):
    x, y = (value(kind, own, flushes) if kind in FORMATS else integer(kind, own) for own in (a, b))
    if x != x or y != y:
        return comparison == "nan" or (len(comparison) == 3 and comparison[2] == "u")
    return comparison == "num" or (comparison != "nan" and _ORDERS[_UNSIGNED.get(comparison, comparison[:2])](x, y))


def _comparisons():
    ordered = " ".join(_ORDERS)
    every = f"{ordered} equ neu ltu leu gtu geu num nan"
    for comparison, *flushes, kind in [
        *spellings(every, _FTZ, "f32 f16"),
        *spellings(every, "f64"),
        *spellings(ordered, "s16 s32 s64"),
        *spellings(f"{ordered} lo ls hi hs", "u16 u32 u64"),
        *spellings("eq ne", "b16 b32 b64"),
    ]:
        name = ".".join(["setp", comparison, *flushes, kind])
        yield Form(name, ["pred"], [kind] * 2, partial(holds, comparison, bool(flushes), kind))
    for word, kind in spellings("and or xor", "s32 f32"):

        def both(a, b, c, word=word, kind=kind):
            answer, combine = holds("lt", False, kind, a, b), getattr(operator, f"__{word}__")
            return combine(answer, not c), combine(not answer, not c)

        name = f"setp.lt.{word}.{kind}"
        yield Form(name, ["pred"] * 2, [kind, kind, "pred"], both, f"{name} d0|d1, s0, s1, !s2;")
    for comparison, to, kind in [
        *spellings("lt eq", "u32 s32 f32", "s32 u64 f32 f64"),
        *spellings("gt neu", "f16 u16", "f16"),
        *spellings("le equ", "f16x2 u32", "f16x2"),
    ]:
        true = rounded(to[:3], 1) if to[0] == "f" else 0xFFFF if "16" in kind else 0xFFFFFFFF
        reference = _on_halves(kind, lambda *given, c=comparison, true=true: true * holds(c, False, *given))
        yield Form(f"set.{comparison}.{to}.{kind}", [to], [kind] * 2, reference)

    def of_halves(a, b):
        return tuple(holds("lt", False, "f16", a >> at & 0xFFFF, b >> at & 0xFFFF) for at in (0, 16))

    yield Form("setp.lt.f16x2", ["pred"] * 2, ["f16x2"] * 2, of_halves, "setp.lt.f16x2 d0|d1, s0, s1;")
    for [kind] in spellings("b16 s32 b64"):
        yield Form(f"selp.{kind}", [kind], [kind, kind, "pred"], lambda a, b, c: a if c else b)
    for *flushes, kind in (["s32"], ["f32"], ["ftz", "f32"]):
        chosen = partial(holds, "ge", bool(flushes), kind)
        name = ".".join(["slct", *flushes, "b32", kind])
        yield Form(name, ["b32"], ["b32", "b32", kind], lambda a, b, c, chosen=chosen: a if chosen(c, 0) else b)
    for test, kind in spellings("finite infinite number notanumber normal subnormal", "f32 f64"):
        yield Form(f"testp.{test}.{kind}", ["pred"], [kind], partial(_is_of_class, test, kind))


def _is_of_class(test, kind, bits):
    x, flushed = value(kind, bits), value(kind, bits, flushes=True)
    classes = {"finite": math.isfinite(x), "infinite": math.isinf(x), "number": x == x, "notanumber": x != x}
    return {**classes, "normal": math.isfinite(x) and x == flushed, "subnormal": x == x and x != flushed}[test]


def _convert(modifiers, to, kind, bits):
    flushes = "ftz" in modifiers and kind == "f32" and to != "f16"  # as a GPU has it
    x = value(kind, bits, flushes) if kind in FORMATS else integer(kind, bits)
    if any(word in ("rni", "rzi", "rmi", "rpi") for word in modifiers) and math.isfinite(x):
        x = math.copysign(to_integer(x, rounding(modifiers)), x)
    if to in FORMATS:
        return rounded(to, x, [word for word in modifiers if word != "ftz" or to == "f32"])
    if x != x:
        return 1 << width(to) - 1 if kind == "f64" or width(to) == 64 else 0
    return int(clamp(to, x)) if kind in FORMATS or "sat" in modifiers else x


def _conversions():
    integers, whole = " ".join(INTEGERS), "rni rzi rmi rpi"
    for *modifiers, to, kind in [
        *spellings(integers, integers),
        *spellings("sat", "u8 s8 u16 s16 u32 s32", "u64 s64"),
        *spellings("sat", "u8 s8 u16 s16 u64", "s32"),
        *spellings(_MODES, "f16 f32 f64", integers),
        *spellings(whole, integers, "f16 f32 f64"),
        *spellings(whole, "ftz", "u32 s32 s64 f32", "f32"),
        *([mode, kind, kind] for mode, kind in spellings(whole, "f16 f32 f64")),
        *spellings(_MODES, _FTZ, _SAT, "f32", "f64"),
        *spellings(_MODES, _FTZ, _SAT, "f16", "f32"),
        *spellings(_MODES, "f16", "f64"),
        *spellings(_FTZ, _SAT, "f32 f64", "f32"),
        *spellings("f32 f64", "f16"),
        *spellings("f32", "bf16"),
        *spellings("rn rz", _RELU, " satfinite", "bf16", "f32"),
        *spellings("rn rz", "relu satfinite", "f16", "f32"),
        *spellings("rna", " satfinite", "tf32", "f32"),
    ]:
        yield Form(".".join(["cvt", *modifiers, to, kind]), [to], [kind], partial(_convert, modifiers, to, kind))
    for *modifiers, to, kind in [
        *spellings("rn rz", _RELU, " satfinite", "f16x2 bf16x2", "f32"),
        *spellings("rn", "satfinite", _RELU, "e4m3x2 e5m2x2", "f32 f16x2"),
        *spellings("rn", _RELU, "f16x2", "e4m3x2 e5m2x2"),
    ]:

        def of_pair(*bits, modifiers=modifiers, to=to, kind=kind):
            one = partial(_convert, modifiers, to[:-2], kind.removesuffix("x2"))
            high, low = bits if len(bits) == 2 else divmod(bits[0], 1 << width(kind) // 2)
            return one(high) << width(to) // 2 | one(low)

        yield Form(".".join(["cvt", *modifiers, to, kind]), [to], [kind] * (2 if kind == "f32" else 1), of_pair)


FORMS = [*_exact_arithmetic(), *_approximations(), *_comparisons(), *_conversions()]
