"""What the simulator found, in words."""

import ctypes
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernelgate.binaries.names import demangle
from kernelgate.errors import GateError, KernelgateError, MachineFault
from kernelgate.executors.simulator.abi import Access, Cause, CFinding, Party

_POINTER_BYTES = 8
_NEAR_BYTES = 1 << 26  # an address farther than this from every region says nothing about any of them


@dataclass(frozen=True)
class Region:
    """Memory that a kernel may touch."""

    name: str
    start: int
    size: int
    shared: bool
    unwritten: int = 0  # the address of a mark for each byte, which is 1 while that byte holds poison

    def distance(self, address: int) -> int:
        return max(self.start - address, address - (self.start + self.size - 1), 0)


def shared_array(symbol: str, start: int, size: int) -> Region:
    return Region(f"shared array {short_name(symbol)}", start, size, shared=True)


def short_name(symbol: str) -> str:
    return demangle(symbol).rpartition("::")[2]


def buffer_name(start: int, size: int, arguments: Sequence[bytes]) -> str:
    """After the first argument that points to it, or else into it."""
    for reach in (1, size):
        for number, argument in enumerate(arguments, 1):
            for at in range(0, len(argument) - _POINTER_BYTES + 1, _POINTER_BYTES):
                if 0 <= int.from_bytes(argument[at : at + _POINTER_BYTES], sys.byteorder) - start < reach:
                    where = "in" if len(argument) == _POINTER_BYTES else f"at byte {at} of"
                    return f"the buffer {where} argument {number}"
    return "a buffer"


def explain(
    finding: CFinding,
    kernel: str,
    regions: Sequence[Region],
    line_of: Callable[[int], str],
    wave_size: int,
    *,
    is_program: bool = False,
    quoted: str = "",
) -> KernelgateError:
    """A program has none of our headers and fixtures. `quoted` is a failed assertion or an unknown instruction."""

    def who(party: Party) -> str:
        return f"thread {party.thread} (wave {party.thread // wave_size})"

    def whereabouts(party: Party) -> str:
        return f"is at {line_of(party.site)}" if party.site else "has left the kernel or was never launched"

    first, second = finding.first, finding.second
    place = _place(finding.address, regions)
    access = f"{_verb(first)} {finding.bytes} bytes at {place}"
    match Cause(finding.cause):
        case Cause.OUT_OF_BOUNDS:
            code, what = "out-of-bounds", f"{access}, out of bounds."
        case Cause.OUT_OF_LOCAL:
            place = f"offset {ctypes.c_int64(finding.address).value} of its local memory"
            code, what = "out-of-bounds", f"{_verb(first)} {finding.bytes} bytes at {place}, out of bounds."
        case Cause.BAD_INDEX:
            index = ctypes.c_int32(finding.address).value
            code, what = "out-of-bounds", f"uses index {index}, out of an array's bounds."
        case Cause.UNWRITTEN:
            code = "unwritten-shared"
            what = f"{access}, which nothing has written yet. A store, a barrier or a wait for a copy is missing."
        case Cause.UNWRITTEN_GLOBAL:
            code = "unwritten-global"
            copied = "a copy of global memory that" if _nearest(finding.address, regions).shared else "which"
            advice = " or skip the read" if is_program else ", skip the read, or make the buffer with device.input()"
            what = f"{access}, {copied} was never written. On a GPU it holds anything. Write it first{advice}."
        case Cause.RACE if tuple(finding.workgroup) != tuple(finding.second_workgroup):
            code = "workgroup-race"
            what = (
                f"{access}, which {who(second)} of workgroup {tuple(finding.second_workgroup)} {_verb(second)} at "
                f"{line_of(second.site)}. This is a race, since workgroups run in any order. Give each workgroup its "
                "own place, use atomics on both sides, or hand the data over with __threadfence() and then an atomic."
            )
        case Cause.RACE:
            one_wave = first.thread // wave_size == second.thread // wave_size
            of_wave = "__syncwarp()" if is_program else "kg::sync_wave()"
            barrier = "__syncthreads()" + (f", or {of_wave} if no other wave uses it" if one_wave else "")
            code = "missing-barrier"
            what = (
                f"{access}, which {who(second)} {_verb(second)} at {line_of(second.site)} with no barrier between. "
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
        case Cause.DEADLOCK:
            code = "deadlock"
            what = (
                f"awaits the mbarrier at {place}, and no thread can go on. "
                "Check the phase that it awaits, the count of arrivals and the expected bytes."
            )
        case Cause.DIVERGENT_WAVE:
            code = "divergent-wave"
            what = f"is in a wave instruction that needs {who(second)}, which {whereabouts(second)}."
        case Cause.ABSENT_LANE:
            code, what = "divergent-wave", f"uses a value shuffled from {who(second)}, which takes no part."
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
        case Cause.OUT_OF_STACK:
            code, what = "unsupported", "needs more stack or local memory than the simulator has."
        case Cause.UNKNOWN_INSTRUCTION:
            code, what = "unsupported", f'has come to "{quoted:.200}", which the simulator does not know.'
        case Cause.ASSERTION:
            code, what = "trap", f'fails the assertion "{quoted}".'
        case Cause.TRAP:
            code, what = "trap", "traps, or calls through a pointer that is no function's."
        case _:
            return MachineFault(f"the simulator ran out of memory in {kernel}.")
    workgroup = tuple(finding.workgroup)
    return GateError(code, f"{kernel} at {line_of(first.site)}: {who(first)} of workgroup {workgroup} {what}")


def _verb(party: Party) -> str:
    if party.access >= Access.ATOMIC:
        return "atomically updates"
    return "writes" if party.access >= Access.WRITE else "reads"


def _nearest(address: int, regions: Sequence[Region]) -> Region:
    return min(regions, key=lambda region: region.distance(address))


def _place(address: int, regions: Sequence[Region]) -> str:
    nearest = _nearest(address, regions)
    if nearest.distance(address) > _NEAR_BYTES:
        return f"address {address:#x}"
    return f"offset {address - nearest.start} of {nearest.name} ({nearest.size} bytes)"
