"""The instructions that use memory or a whole wave. The layouts are the formulas of the PTX ISA."""

import operator
from functools import partial, reduce

import numpy as np

from tests.ptx.exact import FORMATS, fused, integer, rounded, value, width
from tests.ptx.float_forms import spellings
from tests.ptx.form import LANES, Form

_ALL = 0xFFFFFFFF
_OWN_PLACE = ".reg .b32 base, own; mov.u32 base, memory; mad.lo.u32 own, lane, 16, base;"


def _vector(prefix, first, count):
    return "{" + ", ".join(f"{prefix}{first + at}" for at in range(count)) + "}"


def _updated(space, operation, kind, old, b, c=0):
    if kind.endswith("x2"):
        return sum(_updated(space, operation, kind[:-2], old >> at & 0xFFFF, b >> at & 0xFFFF) << at for at in (0, 16))
    if kind in FORMATS:
        flushes = kind == "f32" and space == "global"
        return rounded(kind, fused(value(kind, old, flushes), 1.0, value(kind, b, flushes), "rn"), ["ftz"] * flushes)
    x, y = integer(kind, old), integer(kind, b)
    simple = {"add": x + y, "min": min(x, y), "max": max(x, y), "and": x & y, "or": x | y, "xor": x ^ y, "exch": y}
    return {**simple, "inc": 0 if x >= y else x + 1, "dec": y if x == 0 or x > y else x - 1, "cas": c if x == y else x}[
        operation
    ]


def _memory():
    for space, (operation, *more, kind) in (
        (space, words)
        for space in ("global", "shared")
        for choices in [
            ("add", "u32 s32 u64 f32 f64"),
            ("add", "noftz", "f16 f16x2"),
            ("min max", "u32 s32 u64 s64"),
            ("and or xor exch cas", "b32 b64"),
            ("inc dec", "u32"),
        ]
        for words in spellings(*choices)
    ):
        name, place, bits = (
            ".".join(["atom", space, operation, *more, kind]),
            "[out]" if space == "global" else "[own]",
            f"b{width(kind)}",
        )
        sources = [f"{kind}:2", f"{kind}:2", kind] if operation == "cas" else [kind] * 2
        ptx = f"{_OWN_PLACE} st.{space}.{bits} {place}, s0; {name} d0, {place}, s1{', s2' * (operation == 'cas')};"
        ptx += f"ld.{space}.{bits} d1, {place};"
        updated = partial(_updated, space, operation, kind)
        yield Form(name, [bits, kind], sources, lambda *given, updated=updated: (given[0], updated(*given)), ptx)
    for [kind] in spellings("u8 s8 u16 s16 u32 s32"):
        ptx = f"{_OWN_PLACE} st.shared.v2.b64 [own], {{s0, s0}}; ld.shared.{kind} d0, [own+4];"
        yield Form(f"ld.shared.{kind}", ["b64"], ["b64"], lambda x, kind=kind: integer(kind, x >> 32), ptx)
    ptx = f"{_OWN_PLACE} cp.async.ca.shared.global [own], [in], 8, s1; cp.async.wait_all; ld.shared.b64 d0, [own];"
    yield Form("cp.async.ca.shared.global", ["b64"], ["b64", "u32:9"], lambda x, size: x % 256**size, ptx)


def _shuffle(mode, segment, lanes):
    """As CUDA's functions with a width describe it."""
    for lane, (word, operand) in enumerate(lanes):
        first = lane // segment * segment
        source = {
            "up": lane - operand,
            "down": lane + operand,
            "bfly": lane ^ operand,
            "idx": first + operand % segment,
        }[mode]
        is_in_range = source < first + segment and (source >= first or mode == "bfly")
        yield lanes[source][0] if is_in_range else word, is_in_range


def _to_all(compute):
    return lambda lanes: [compute([own[0] for own in lanes])] * LANES


def _exchanges():
    for mode, segment in ((mode, segment) for mode in ("up", "down", "bfly", "idx") for segment in (32, 8)):
        bounds = 32 - segment << 8 | (0 if mode == "up" else 31)
        ptx = f"shfl.sync.{mode}.b32 d0|d1, s0, s1, {bounds}, {_ALL};"
        yield Form(
            f"shfl.sync.{mode}.b32 of {segment}",
            ["b32", "pred"],
            ["b32", "u32:32"],
            partial(_shuffle, mode, segment),
            ptx,
            is_by_wave=True,
        )
    mostly = ".reg .pred vote; setp.ne.u32 vote, s0, 0;"
    tallies = {
        "vote.sync.all.pred": all,
        "vote.sync.uni.pred": lambda votes: all(votes) or not any(votes),
        "bar.red.and.pred": all,
    }
    tallies |= {"vote.sync.any.pred": any, "bar.red.or.pred": any, "bar.red.popc.u32": sum}
    tallies["vote.sync.ballot.b32"] = lambda votes: sum(vote << lane for lane, vote in enumerate(votes))
    for (name, tally), sign in ((pair, sign) for pair in tallies.items() for sign in ("", "!")):
        ptx = f"{mostly} {name} d0, " + (f"0, {sign}vote;" if name.startswith("bar") else f"{sign}vote, {_ALL};")
        reference = _to_all(lambda words, tally=tally, sign=sign: tally([bool(word) != bool(sign) for word in words]))
        yield Form(f"{name} {sign}p", [name.rpartition(".")[2]], ["u32:40"], reference, ptx, is_by_wave=True)
    for operation, kind in [*spellings("add min max", "u32 s32"), *spellings("and or xor", "b32")]:
        combine = {"min": min, "max": max}.get(operation) or getattr(operator, f"__{operation}__")
        reference = _to_all(
            lambda words, combine=combine, kind=kind: reduce(combine, (integer(kind, own) for own in words))
        )
        name = f"redux.sync.{operation}.{kind}"
        yield Form(name, [kind], [kind], reference, f"{name} d0, s0, {_ALL};", is_by_wave=True)

    def peers(lanes):
        return [sum((other == own) << lane for lane, other in enumerate(lanes)) for own in lanes]

    for kind in ("b32", "b64"):
        yield Form(
            f"match.any.sync.{kind}",
            ["b32"],
            [f"{kind}:5"],
            peers,
            f"match.any.sync.{kind} d0, s0, {_ALL};",
            is_by_wave=True,
        )
    ptx = f".reg .b32 word32; min.u32 word32, s0, 1; match.all.sync.b32 d0|d1, word32, {_ALL};"
    yield Form(
        "match.all.sync.b32",
        ["b32", "pred"],
        ["u32:40"],
        _to_all(lambda words: (_ALL * all(words), all(words))),
        ptx,
        is_by_wave=True,
    )
    for name in ("eq", "lt", "le", "gt", "ge"):

        def mask(lanes, name=name):
            compare = getattr(operator, name)
            return [sum(compare(other, lane) << other for other in range(LANES)) for lane in range(LANES)]

        yield Form(f"mov.u32 %lanemask_{name}", ["b32"], [], mask, f"mov.u32 d0, %lanemask_{name};", is_by_wave=True)


def _matrix_moves():
    for count, *transposed in spellings("1 2 4", " trans"):

        def load(lanes, count=int(count), transposed=transposed):
            matrices = np.array(lanes, np.uint32).view(np.uint16).reshape(4, 8, 8)[:count]
            matrices = np.ascontiguousarray(matrices.transpose(0, 2, 1) if transposed else matrices)
            return matrices.view(np.uint32).reshape(count, LANES).T.tolist()

        name = ".".join(["ldmatrix.sync.aligned.m8n8", f"x{count}", *transposed, "shared.b16"])
        ptx = f"{_OWN_PLACE} st.shared.v4.b32 [own], {_vector('s', 0, 4)}; bar.sync 0;"
        ptx += f"{name} {_vector('d', 0, int(count))}, [own];"
        yield Form(name, ["b32"] * int(count), ["b32"] * 4, load, ptx, is_by_wave=True)

    def transpose(lanes):
        return (
            np.array(lanes, np.uint32).view(np.uint16).reshape(8, 8).T.copy().view(np.uint32).reshape(LANES, 1).tolist()
        )

    yield Form("movmatrix.sync.aligned.m8n8.trans.b16", ["b32"], ["b32"], transpose, is_by_wave=True)


def _register(kind):
    return "b64" if kind == "f64" else "b32"


def _elements(kind, registers):
    size, count = width(kind), width(_register(kind)) // width(kind)
    parts = (word >> size * at & (1 << size) - 1 for word in registers for at in range(count))
    return [int(value(kind, own)) if kind in FORMATS else integer(kind, own) for own in parts]


def _registers(kind, numbers):
    bits = [rounded(kind, int(own)) if kind in FORMATS else int(own) for own in numbers]
    return [low | high << 16 for low, high in zip(bits[::2], bits[1::2], strict=True)] if kind == "f16" else bits


def _sources(kind, count):
    return [f"{_register(kind)}:{kind}" if kind in FORMATS else "b32"] * count


def _tile_places(m, kind):
    """For lane 4g + t, the row and column of element i of A, of B and of C."""
    run = max(32 // width(kind), 1)
    return (
        lambda g, t, i: (g + 8 * (i // run % (m // 8)), t * run + i % run + 4 * run * (i // (run * m // 8))),
        lambda g, t, i: (t * run + i % run + 4 * run * (i // run), g),
        lambda g, t, i: (g + 8 * (i >= 2), t * 2 + (i & 1)),
    )


def _quad_places(layouts, of_c):
    """The four products of m8n8k4 for FP16, as the diagonal blocks of one."""

    def line(g, at):
        return g % 4 * 8 + g // 4 * 4 + at

    def of_sums(g, t, i):
        return (
            (line(g, t), g % 4 * 8 + i)
            if of_c == "f16"
            else (line(g, (t & 1) + (i & 2)), g % 4 * 8 + (i & 4) + (t & 2) + (i & 1))
        )

    return (
        lambda g, t, i: (line(g, t), i) if layouts[0] == "row" else (line(g, i), t),
        lambda g, t, i: (t, line(g, i)) if layouts[1] == "row" else (i, line(g, t)),
        of_sums,
    )


def _sum_of_products(a, b, c, ending):
    total = c + ((a[:, :, None] ^ b).sum(axis=1) if "xor" in ending else a @ b)
    return total.clip(-(2**31), 2**31 - 1) if "satfinite" in ending else total


def _mma(shape, of_a, of_b, of_c, layouts=("row", "col"), ending=""):
    (m, n, k), kinds = shape, (of_a, of_b, of_c)
    is_by_quads = of_a == "f16" and k == 4
    places = _quad_places(layouts, of_c) if is_by_quads else _tile_places(m, of_a)
    counts = [
        size * (4 if is_by_quads else 1) * width(kind) // LANES // width(_register(kind))
        for size, kind in zip((m * k, k * n, m * n), kinds, strict=True)
    ]
    firsts = 0, counts[0], counts[0] + counts[1]

    def reference(lanes):
        rows, columns = (32, 32) if is_by_quads else (m, n)
        matrices = [np.zeros(size, np.int64) for size in ((rows, k), (k, columns), (rows, columns))]
        for matrix, kind, place, first, count in zip(matrices, kinds, places, firsts, counts, strict=True):
            for lane, registers in enumerate(lanes):
                for i, number in enumerate(_elements(kind, registers[first : first + count])):
                    matrix[place(lane // 4, lane % 4, i)] = number
        total, held = _sum_of_products(*matrices, ending), counts[2] * (2 if of_c == "f16" else 1)
        return [
            _registers(of_c, [total[places[2](lane // 4, lane % 4, i)] for i in range(held)]) for lane in range(LANES)
        ]

    before, after = ([], [ending]) if "popc" in ending else ([ending], [])
    name = ".".join(filter(None, [f"mma.sync.aligned.m{m}n{n}k{k}", *layouts, *before, of_c, *kinds, *after]))
    operands = [_vector("d", 0, counts[2]), *map(partial(_vector, "s"), firsts, counts)]
    sources = [source for kind, count in zip(kinds, counts, strict=True) for source in _sources(kind, count)]
    return Form(
        name, [_register(of_c)] * counts[2], sources, reference, f"{name} {', '.join(operands)};", is_by_wave=True
    )


def _products():
    for of_c in ("f16", "f32"):
        yield from (_mma((8, 8, 4), "f16", "f16", of_c, layouts) for layouts in spellings("row col", "row col"))
        yield from (_mma((16, 8, k), "f16", "f16", of_c) for k in (8, 16))
        yield from (_mma((16, 8, 32), *kinds, of_c) for kinds in spellings("e4m3 e5m2", "e4m3 e5m2"))
    yield from (
        _mma((16, 8, k), kind, kind, "f32") for k, kind in ((8, "bf16"), (16, "bf16"), (4, "tf32"), (8, "tf32"))
    )
    yield _mma((8, 8, 4), "f64", "f64", "f64")
    for m, times in ((8, 1), (16, 1), (16, 2)):
        for bits, ending in ((bits, ending) for bits in (8, 4) for ending in ("", "satfinite")):
            for kinds in spellings(f"u{bits} s{bits}", f"u{bits} s{bits}"):
                yield _mma((m, 8, 128 // bits * times), *kinds, "s32", ending=ending)
        yield from (_mma((m, 8, 128 * times), "b1", "b1", "s32", ending=f"{own}.popc") for own in ("and", "xor"))


def _wmma(shape, kind, of_c, layouts):
    """The layout of a fragment is not documented, so the matrices go through shared memory."""
    (m, n, k), kinds, size = shape, (kind, kind, of_c), f"m{shape[0]}n{shape[1]}k{shape[2]}"
    shapes = (m, k), (k, n), (m, n)
    counts = [
        rows * columns * width(own) // LANES // width(_register(own))
        for (rows, columns), own in zip(shapes, kinds, strict=True)
    ]
    firsts, held = (0, counts[0], counts[0] + counts[1]), [8, 8, counts[2]] if kind == "f16" else counts

    def reference(lanes):
        matrices = []
        for own, first, count, extent, layout in zip(kinds, firsts, counts, shapes, layouts, strict=True):
            words = [registers[first + at] for at in range(count) for registers in lanes]
            matrices.append(np.reshape(_elements(own, words), extent, order="C" if layout == "row" else "F"))
        words = _registers(of_c, _sum_of_products(*matrices, "").flatten("C" if layouts[2] == "row" else "F"))
        return [words[lane::LANES] for lane in range(LANES)]

    word = _register(kind)
    step = width(word) // 8
    lines = [
        f".reg .{word} a<8>, b<8>, c<8>; .reg .b32 base, own; mov.u32 base, memory; mad.lo.u32 own, lane, {step}, base;"
    ]
    lines += [f"st.shared.{word} [own+{at * LANES * step}], s{at};" for at in range(sum(counts))]
    lines += ["bar.sync 0;"]
    for operand, own, layout, first, count in zip("abc", kinds, layouts, firsts, held, strict=True):
        load = f"wmma.load.{operand}.sync.aligned.{layout}.{size}.shared.{own}"
        lines += [f"{load} {_vector(operand, 0, count)}, [base+{first * LANES * step}];"]
    types = [of_c, of_c] if kind == "f16" else [of_c, *kinds]
    name, sums = ".".join(["wmma.mma.sync.aligned", *layouts[:2], size, *types]), _vector("c", 0, held[2])
    lines += [f"{name} {sums}, {_vector('a', 0, held[0])}, {_vector('b', 0, held[1])}, {sums};"]
    lines += [f"wmma.store.d.sync.aligned.{layouts[2]}.{size}.shared.{of_c} [base+4096], {sums}; bar.sync 0;"]
    lines += [f"ld.shared.{word} d{at}, [own+{4096 + at * LANES * step}];" for at in range(counts[2])]
    sources = [source for own, count in zip(kinds, counts, strict=True) for source in _sources(own, count)]
    return Form(name, [word] * counts[2], sources, reference, "\n".join(lines), is_by_wave=True)


def _fragments():
    for layouts in (("row", "col", "row"), ("col", "row", "col")):
        for shape in ((16, 16, 16), (32, 8, 16), (8, 32, 16)):
            for kind, of_c in (("f16", "f16"), ("f16", "f32"), ("bf16", "f32"), ("s8", "s32"), ("u8", "s32")):
                yield _wmma(shape, kind, of_c, layouts)
        yield _wmma((16, 16, 8), "tf32", "f32", layouts)
        yield _wmma((8, 8, 4), "f64", "f64", layouts)
    yield from (_wmma((8, 8, 32), kind, "s32", ("row", "col", "row")) for kind in ("s4", "u4"))


FORMS = [*_memory(), *_exchanges(), *_matrix_moves(), *_products(), *_fragments()]
