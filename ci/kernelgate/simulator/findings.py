"""What the simulator found, in words."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernelgate.errors import GateError, KernelgateError, MachineFault
from kernelgate.simulator.abi import Cause, Finding, Party

_NEAR_BYTES = 1 << 26  # an address farther than this from every span says nothing about any of them


@dataclass(frozen=True)
class Span:
    """Memory that a kernel may touch."""

    name: str
    start: int
    size: int
    shared: bool

    def distance(self, address: int) -> int:
        return max(self.start - address, address - (self.start + self.size - 1), 0)


def explain(
    finding: Finding, kernel: str, spans: Sequence[Span], line_of: Callable[[int], str], wave_size: int
) -> KernelgateError:
    def who(party: Party) -> str:
        return f"thread {party.thread} (wave {party.thread // wave_size})"

    def whereabouts(party: Party) -> str:
        return f"is at {line_of(party.site)}" if party.site else "has left the kernel or was never launched"

    def verb(party: Party) -> str:
        return "writes" if party.writes else "reads"

    first, second = finding.first, finding.second
    place = _place(finding.address, spans)
    access = f"{verb(first)} {finding.bytes} bytes at {place}"
    match Cause(finding.cause):
        case Cause.OUT_OF_BOUNDS:
            code, what = "out-of-bounds", f"{access}, out of bounds."
        case Cause.BAD_INDEX:
            code, what = (
                "out-of-bounds",
                f"uses index {ctypes.c_int32(finding.address).value}, out of an array's bounds.",
            )
        case Cause.UNWRITTEN:
            code = "unwritten-shared"
            what = f"{access}, which nothing has written yet. A store, a barrier or a wait for a copy is missing."
        case Cause.RACE:
            one_wave = first.thread // wave_size == second.thread // wave_size
            barrier = "__syncthreads()" + (", or kg::sync_wave() if no other wave uses it" if one_wave else "")
            code = "missing-barrier"
            what = (
                f"{access}, which {who(second)} {verb(second)} at {line_of(second.site)} with no barrier between. "
                f"The result depends on their order: add {barrier}."
            )
        case Cause.UNPUBLISHED:
            code = "missing-fence"
            what = (
                f"{access} in a warpgroup's product, which may not see what {who(second)} wrote at "
                f"{line_of(second.site)}. Call kg::warpgroup::publish() between that write and its barrier."
            )
        case Cause.DIVERGENT_BARRIER:
            code = "divergent-barrier"
            what = f"waits at a barrier that not all threads reach: {who(second)} {whereabouts(second)}."
        case Cause.DIVERGENT_WAVE:
            code = "divergent-wave"
            what = f"is in a wave instruction that needs {who(second)}, which {whereabouts(second)}."
        case Cause.DIVERGENT_WARPGROUP:
            code, what = "divergent-wave", f"awaits products more often than {who(second)} of the same warpgroup."
        case Cause.MISALIGNED:
            code, what = "misaligned", f"uses {place}, which is not aligned to {finding.bytes} bytes."
        case Cause.DIVISION_BY_ZERO:
            code, what = "division-by-zero", "divides an integer by zero."
        case Cause.NOT_SHARED:
            code, what = "not-shared", "gives an address outside shared memory to an instruction that needs one in it."
        case Cause.TOO_MANY_OPEN:
            code, what = "unsupported", "has over 256 copies or 64 products open, which is the simulator's limit."
        case _:
            return MachineFault(f"the simulator ran out of memory in {kernel}.")
    workgroup = tuple(finding.workgroup)
    return GateError(code, f"{kernel} at {line_of(first.site)}: {who(first)} of workgroup {workgroup} {what}")


def _place(address: int, spans: Sequence[Span]) -> str:
    nearest = min(spans, key=lambda span: span.distance(address))
    if nearest.distance(address) > _NEAR_BYTES:
        return f"address {address:#x}"
    return f"offset {address - nearest.start} of {nearest.name} ({nearest.size} bytes)"
