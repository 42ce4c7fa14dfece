"""One spelling of an instruction, the kernel that runs it once a thread, and its random and edge inputs."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tests.ptx.exact import FORMATS, rounded, width

THREADS, LANES = 2048, 32
_HEADER = ".version 8.7\n.target sm_89\n.address_size 64\n"
_EDGES = 0.0, 0.5, 1, 1.5, 2, 2.5, 127.5, 255.5, 448, 464, 32767.5, 57344, 65504, 65520, 2**31, 2**32, 2**63, 2**64


@dataclass(frozen=True)
class Form:
    """A source is a type, or `type:values` for narrower inputs. The PTX reads s0, s1 and so on, and sets d0."""

    name: str
    results: Sequence[str]
    sources: Sequence[str]
    reference: Callable  # from the sources' bits to the results'
    ptx: str = ""  # by default, the name with its operands
    error: tuple[float, float] = (0, 0)  # relative and absolute, as the ISA documents it
    is_by_wave: bool = False  # the reference then takes and gives a list for each lane

    @property
    def inputs(self):
        columns = [_inputs(source, at) for at, source in enumerate(self.sources)]
        return np.array(columns or [_inputs("b32", 0)], np.uint64)

    def kernel(self, symbol):
        lines = [f".visible .entry {symbol}(.param .u64 inputs, .param .u64 outputs) {{"]
        lines += [".reg .b64 in, out, word; .reg .b32 lane, wave, at; .shared .align 128 .b8 memory[8192];"]
        lines += ["mov.u32 lane, %tid.x; mov.u32 wave, %ctaid.x; mad.lo.u32 at, wave, 32, lane;"]
        lines += [f"ld.param.u64 {own}, [{own}puts]; mad.wide.u32 {own}, at, 8, {own};" for own in ("in", "out")]
        for at, source in enumerate(self.sources):
            bits, place = _register_bits(source), f"[in+{8 * THREADS * at}]"
            if bits == 1:
                lines += [f".reg .pred s{at}; ld.global.b64 word, {place}; setp.ne.b64 s{at}, word, 0;"]
            else:
                lines += [f".reg .b{bits} s{at}; ld.global.b{bits} s{at}, {place};"]
        lines += [
            f".reg .{'pred' if own == 'pred' else f'b{_register_bits(own)}'} d{at};"
            for at, own in enumerate(self.results)
        ]
        lines += [self.ptx or f"{self.name} d0, {', '.join(f's{at}' for at in range(len(self.sources)))};"]
        for at, result in enumerate(self.results):
            widen = f"selp.b64 word, 1, 0, d{at};" if result == "pred" else f"cvt.u64.u{width(result)} word, d{at};"
            lines += [f"{widen} st.global.b64 [out+{8 * THREADS * at}], word;"]
        return "\n".join([*lines, "ret;", "}"])


def module(forms):
    return _HEADER + "\n".join(form.kernel(f"form{number}") for number, form in enumerate(forms))


def _register_bits(source):
    bits = width(source.partition(":")[0])
    return 16 if bits == 8 else bits


@cache
def _inputs(source, position):
    """The same with every version of Python and NumPy, so that results from another machine can be compared."""
    kind, _, values = source.partition(":")
    noise = np.frombuffer(hashlib.shake_128(f"{source} {position}".encode()).digest(16 * THREADS), np.uint64)
    draws = zip(noise[:THREADS].tolist(), noise[THREADS:].tolist(), strict=True)
    if kind.endswith("x2"):
        low, high = (_inputs(source.replace("x2", ""), position + offset) for offset in (0, 100))
        return [first | second << width(kind) // 2 for first, second in zip(low, high, strict=True)]
    return [_draw(kind, values, choice, bits) % (1 << width(kind)) for choice, bits in draws]


def _draw(kind, values, choice, bits):
    if values == "angle":
        return rounded(kind, (bits / 2**63 - 1) * math.pi)
    if values in FORMATS:  # small whole numbers in that format, whose products and sums are all exact
        size = width(values)
        return sum(rounded(values, (bits >> 8 * at) % 7 - 3) << size * at for at in range(width(kind) // size))
    if values:
        return bits % int(values) if values != "nonzero" else _draw(kind, "", choice, bits) % (1 << width(kind)) or 3
    if kind not in FORMATS:
        top = 1 << width(kind) - 1
        edges = 0, 1, 2, -1, -2, top, top - 1, top + 1, 0x7F80FF00807F0001
        return (edges[bits % len(edges)], bits % 72, bits >> choice // 4 % 64, bits)[choice % 4]
    form = FORMATS[kind]
    sign, unit = form.sign * (bits >> 63), 1 << form.mantissa_bits
    edges = *(rounded(kind, edge) for edge in _EDGES), 1, unit - 1, unit, form.largest, form.largest + 1, form.sign - 1
    # Near 1, and with a short mantissa, so that sums cancel and ties occur.
    near = (form.bias + choice // 4 % 13 - 6) * unit + bits % unit
    short = near & -(1 << choice // 64 % form.mantissa_bits)
    return (sign | edges[bits % len(edges)], sign | near, sign | short, bits)[choice % 4]
