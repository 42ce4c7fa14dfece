"""The integer, bit and video instructions."""

import operator
from functools import partial

from tests.ptx.exact import clamp, integer, width
from tests.ptx.float_forms import holds, spellings
from tests.ptx.form import Form

_SIZES, _WORDS, _LONG = "u16 s16 u32 s32 u64 s64", "u32 s32", "u32 s32 u64 s64"


def _form(name, sources, compute, result=None):
    """`compute` takes numbers, each with the sign of its type."""
    kinds = [source.partition(":")[0] for source in sources]
    return Form(name, [result or kinds[0]], sources, lambda *bits: compute(*map(integer, kinds, bits)))


def _truncated(x, y):
    return abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1)


def _arithmetic(kind):
    bits, pair, wide = width(kind), [kind] * 2, f"{kind[0]}{2 * width(kind)}"
    for opcode, compute in {
        "add": operator.add,
        "sub": operator.sub,
        "min": min,
        "max": max,
        "mul.lo": operator.mul,
    }.items():
        yield _form(f"{opcode}.{kind}", pair, compute)
    yield _form(f"mul.hi.{kind}", pair, lambda x, y: x * y >> bits)
    yield _form(f"mad.lo.{kind}", [kind] * 3, lambda x, y, z: x * y + z)
    yield _form(f"mad.hi.{kind}", [kind] * 3, lambda x, y, z: (x * y >> bits) + z)
    yield _form(f"sad.{kind}", [kind] * 3, lambda x, y, z: abs(x - y) + z)
    yield _form(f"div.{kind}", [kind, f"{kind}:nonzero"], _truncated)
    yield _form(f"rem.{kind}", [kind, f"{kind}:nonzero"], lambda x, y: x - y * _truncated(x, y))
    yield _form(f"shr.{kind}", [kind, "u32"], operator.rshift)
    if bits < 64:
        yield _form(f"mul.wide.{kind}", pair, operator.mul, wide)
        yield _form(f"mad.wide.{kind}", [*pair, wide], lambda x, y, z: x * y + z, wide)
    if kind[0] == "s":
        yield _form(f"abs.{kind}", [kind], abs)
        yield _form(f"neg.{kind}", [kind], operator.neg)


def _saturating():
    yield _form("add.sat.s32", ["s32"] * 2, lambda x, y: clamp("s32", x + y))
    yield _form("sub.sat.s32", ["s32"] * 2, lambda x, y: clamp("s32", x - y))
    yield _form("mad.hi.sat.s32", ["s32"] * 3, lambda x, y, z: clamp("s32", (x * y >> 32) + z))
    for half, kind in spellings("lo hi", _WORDS):

        def product(x, y, z=0, shift=16 * (half == "hi"), short=f"{kind[0]}24"):
            return (integer(short, x) * integer(short, y) >> shift) + z

        yield _form(f"mul24.{half}.{kind}", [kind] * 2, product)
        yield _form(f"mad24.{half}.{kind}", [kind] * 3, product)
    for [kind] in spellings("u16 s16 u8 s8"):
        size = width(kind)

        def pack(x, y, z=0, kind=kind, size=size):
            return z << 16 | clamp(kind, x) % (1 << size) << size | clamp(kind, y) % (1 << size)

        yield _form(f"cvt.pack.sat.{kind}.s32{'.b32' * (size == 8)}", ["s32"] * (3 if size == 8 else 2), pack)


def _carries(kind):
    """Each is a sum of numbers that are three registers long."""
    bits = width(kind)

    def words(number):
        return tuple(number >> bits * at for at in range(3))

    for opcode, sign in (("add", 1), ("sub", -1)):
        ptx = f"{opcode}.cc.{kind} d0, s0, s2; {opcode}c.cc.{kind} d1, s1, s3; {opcode}c.{kind} d2, 0, 0;"

        def chain(a, b, c, d, sign=sign):
            return words((b << bits | a) + sign * (d << bits | c))

        yield Form(f"{opcode}.cc.{kind}", [kind] * 3, [kind] * 4, chain, ptx)
    ptx = f"mad.lo.cc.{kind} d0, s0, s1, s2; madc.hi.cc.{kind} d1, s0, s1, s3; addc.{kind} d2, 0, 0;"

    def product(a, b, c, d):
        return words(integer(kind, a) * integer(kind, b) % 4**bits + (d << bits | c))

    yield Form(f"mad.cc.{kind}", [kind] * 3, [kind] * 4, product, ptx)


def _extract(kind, x, first, count):
    field = [x >> min(first + at, 80) & 1 for at in range(count)]
    return sum(bit << at for at, bit in enumerate(field)) - (field[-1] << count if field and kind[0] == "s" else 0)


def _nth_set_bit(mask, base, offset):
    places = range(base, 32) if offset > 0 else range(base, -1, -1) if offset else [base]
    found = [at for at in places if mask >> at & 1][max(abs(offset) - 1, 0) :]
    return found[0] if found else -1


# For each mode and selector, the bytes that are chosen, from the highest.
_PERMUTATIONS = {"f4e": "3210 4321 5432 6543", "b4e": "5670 6701 7012 0123", "rc8": "0000 1111 2222 3333"}
_PERMUTATIONS |= {"ecl": "3210 3211 3222 3333", "ecr": "0000 1110 2210 3210", "rc16": "1010 3232 1010 3232"}


def _permute(mode, low, high, selectors):
    source = (high << 32 | low).to_bytes(8, "little")
    digits = _PERMUTATIONS[mode].split()[selectors % 4] if mode else f"{selectors % 65536:04x}"
    return int.from_bytes(
        bytes(source[at] if at < 8 else source[at - 8] // 128 * 255 for at in (int(own, 16) for own in digits))
    )


def _bits():
    for opcode, kind in spellings("and or xor", "pred b16 b32 b64"):
        yield _form(f"{opcode}.{kind}", [kind] * 2, getattr(operator, f"__{opcode}__"))
    yield from (_form(f"not.{kind}", [kind], operator.invert) for [kind] in spellings("pred b16 b32 b64"))
    for [kind] in spellings("b16 b32 b64"):
        yield _form(f"cnot.{kind}", [kind], operator.not_)
        yield _form(f"shl.{kind}", [kind, "u32"], lambda x, by: x << min(by, 64))
        yield _form(f"shr.{kind}", [kind, "u32"], operator.rshift)
    for kind, bits in (("b32", 32), ("b64", 64)):
        yield _form(f"popc.{kind}", [kind], int.bit_count, "u32")
        yield _form(f"clz.{kind}", [kind], lambda x, bits=bits: bits - x.bit_length(), "u32")
        yield _form(f"brev.{kind}", [kind], lambda x, bits=bits: int(f"{x:0{bits}b}"[::-1], 2))

        def insert(field, into, first, count):
            return into ^ (into ^ field << first) & ((1 << count) - 1 << first)

        yield _form(f"bfi.{kind}", [kind, kind, "u32:72", "u32:72"], insert)
    for [kind] in spellings(_LONG):
        top = width(kind) - 1
        yield _form(f"bfe.{kind}", [kind, "u32:72", "u32:72"], partial(_extract, kind))
        yield _form(f"bfind.{kind}", [kind], lambda x: max(x, ~x).bit_length() - 1, "u32")
        yield _form(
            f"bfind.shiftamt.{kind}",
            [kind],
            lambda x, top=top: top + 1 - n if (n := max(x, ~x).bit_length()) else -1,
            "u32",
        )
    for mode, count in (("clamp", partial(min, 32)), ("wrap", lambda by: by % 32)):
        yield _form(f"shf.l.{mode}.b32", ["b32"] * 3, lambda x, y, by, count=count: (y << 32 | x) << count(by) >> 32)
        yield _form(f"shf.r.{mode}.b32", ["b32"] * 3, lambda x, y, by, count=count: (y << 32 | x) >> count(by))
        yield _form(f"bmsk.{mode}.b32", ["b32"] * 2, lambda at, size, count=count: (1 << count(size)) - 1 << count(at))
        for kind in ("u32", "s32"):
            yield _form(
                f"szext.{mode}.{kind}",
                [kind, "u32"],
                lambda x, n, kind=kind, count=count: _extract(kind, x, 0, count(n)),
            )
            for opcode, shift in (("vshl", operator.lshift), ("vshr", operator.rshift)):
                name = f"{opcode}.{kind}.{kind}.u32.{mode}.add"
                yield _form(
                    name, [kind, "u32", kind], lambda x, by, z, shift=shift, count=count: shift(x, count(by)) + z
                )
    for mode in ("", *_PERMUTATIONS):
        yield _form(f"prmt.b32.{mode}".rstrip("."), ["b32"] * 3, partial(_permute, mode))
    ptx = ".reg .b32 offset; sub.s32 offset, s2, 4; fns.b32 d0, s0, s1, offset;"
    yield Form("fns.b32", ["b32"], ["b32", "u32:32", "u32:9"], lambda x, base, at: _nth_set_bit(x, base, at - 4), ptx)
    yield Form("lop3.b32 0xCA", ["b32"], ["b32"] * 3, lambda x, y, z: x & y | ~x & z, "lop3.b32 d0, s0, s1, s2, 0xCA;")
    yield Form("lop3.b32 0x69", ["b32"], ["b32"] * 3, lambda x, y, z: ~(x ^ y ^ z), "lop3.b32 d0, s0, s1, s2, 0x69;")
    yield Form(
        "mov.b64 of four",
        ["b64"],
        ["b16"] * 4,
        lambda *parts: sum(own << 16 * at for at, own in enumerate(parts)),
        "mov.b64 d0, {s0, s1, s2, s3};",
    )
    yield Form("mov.b64 to two", ["b32"] * 2, ["b64"], lambda x: (x, x >> 32), "mov.b64 {d0, d1}, s0;")


def _parts(kind, count, word):
    return [integer(f"{kind[0]}{32 // count}", word >> 32 // count * at) for at in range(count)]


_VIDEO = {"vadd": operator.add, "vsub": operator.sub, "vmin": min, "vmax": max, "vabsdiff": lambda x, y: abs(x - y)}
_VIDEO["vavrg"] = lambda x, y: _truncated(x + y + (1 if x + y > 0 else -1), 2)


def _video(compute, count, kind, ending, a, b, c=0):
    results = list(map(compute, _parts(kind, count, a), _parts(kind, count, b)))
    size = 32 // count
    saturates = ending == ["sat"] and (compute, count, kind) != (operator.add, 1, "u32")  # as a GPU has it
    results = [clamp(f"{kind[0]}{size}", own) if saturates else own for own in results]
    return (
        c + sum(results) if ending == ["add"] else sum(own % (1 << size) << size * at for at, own in enumerate(results))
    )


def _packed():
    for of_a, of_b in spellings(_WORDS, _WORDS):

        def dot(count, first, a, b, c, of_a=of_a, of_b=of_b):
            return c + sum(map(operator.mul, _parts(of_a, count, a), _parts(of_b, 4, b)[first:]))

        for name, count, first in (("dp4a", 4, 0), ("dp2a.lo", 2, 0), ("dp2a.hi", 2, 2)):
            yield Form(f"{name}.{of_a}.{of_b}", ["b32"], ["b32"] * 3, partial(dot, count, first))
    for opcode, count, kind, *ending in spellings(" ".join(_VIDEO), "1 2 4", _WORDS, " sat add"):
        name = ".".join([opcode + count.strip("1"), *[kind] * 3, *ending])
        sources = ["b32"] * (2 if count == "1" and ending != ["add"] else 3)
        if opcode + count != "vavrg1":
            yield Form(name, ["b32"], sources, partial(_video, _VIDEO[opcode], int(count), kind, ending))
    for count, kind, comparison in spellings("2 4", _WORDS, "eq ne lt le gt ge"):
        reference = partial(_video, partial(holds, comparison, False, "s32"), int(count), kind, [])
        yield Form(f"vset{count}.{kind}.{kind}.{comparison}", ["b32"], ["b32"] * 3, reference)


FORMS = [form for kind in _SIZES.split() for form in _arithmetic(kind)]
FORMS += [form for kind in _LONG.split() for form in _carries(kind)]
FORMS += [*_saturating(), *_bits(), *_packed()]
