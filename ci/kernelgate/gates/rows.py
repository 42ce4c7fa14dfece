"""The throughput gate: no row is slower than its baseline, none has gone, and every floor is met."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from kernelgate.config.section import matches
from kernelgate.config.stages import Floor, TimedStage
from kernelgate.config.waivers import Accepted
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.rows import FURTHER_PEERS, Interval, Row, Samples, Verdict, shortfalls


def accepted_slowdown(name: str, declared: TimedStage, arch: str) -> Accepted | None:
    return next((waiver for waiver in declared.accepted if waiver.holds_on(arch) and matches(name, [waiver.row])), None)


def with_reason(row: Row, declared: TimedStage, arch: str) -> Row:
    """The row, marked where it passes only because its slowdown is accepted."""
    accepted = accepted_slowdown(row.name, declared, arch)
    if (
        accepted
        and not row.is_outside
        and row.interval
        and row.verdict in (Verdict.SLOWER, Verdict.INCONCLUSIVE)
        and row.interval[1] <= accepted.ratio
    ):
        return row.model_copy(update={"accepted": f"{accepted.reason} (up to a ratio of {accepted.ratio:g})"})
    return row


def asked_precision(by_row: Mapping[str, float], name: str) -> float | None:
    return min((share for pattern, share in by_row.items() if matches(name, [pattern])), default=None)


def ratio_floors(floors: Sequence[Floor], name: str, peer: str, device: str) -> list[float]:
    """The time ratios that a row must stay under against this peer."""
    own = (floor for floor in floors if floor.peer and matches(peer, [floor.peer]) and matches(name, [floor.row]))
    return [1 / floor.speedup for floor in own if floor.speedup and _applies(floor, device)]


def vanished(rows: Sequence[Row], declared: TimedStage, arch: str) -> Iterator[Row]:
    """A row for each name in the configuration that nothing timed."""
    accepted = [waiver.row for waiver in declared.accepted if waiver.holds_on(arch)]
    named: list[tuple[str, str | None]] = [(name, None) for name in (*declared.rows, *declared.precision, *accepted)]
    named += [(floor.row, floor.peer) for floor in declared.floors if not _may_be_unlisted(floor, rows)]
    for pattern, peer in dict.fromkeys(named):
        if not any(_is_named(row, pattern, peer) for row in rows):
            yield Row(name=pattern, peer=peer, verdict=Verdict.MISSING, threshold=declared.threshold)


def _may_be_unlisted(floor: Floor, rows: Sequence[Row]) -> bool:
    """Whether the floor may be for a peer that its row could not list."""
    if not floor.peer:
        return False
    own = [row for row in rows if row.peer and matches(row.name, [floor.row])]
    listed = {row.name for row in own if row.peer == floor.peer}
    return any(row.peer == FURTHER_PEERS and row.name not in listed for row in own)


def _is_named(row: Row, pattern: str, peer: str | None) -> bool:
    same_baseline = matches(row.peer, [peer]) if row.peer and peer else row.peer == peer
    return same_baseline and matches(row.name, [pattern])


def judge_rows(rows: Sequence[Row], declared: TimedStage, device: str) -> Iterator[Problem]:
    if not rows:
        yield Problem(code="no-rows", message="nothing was timed.")
    own_rows = {row.name for row in rows if not (row.against or row.peer)}  # the others are timed only against the base
    for row in rows:
        if row.verdict is Verdict.MISSING and not row.lost:
            yield Problem(code="missing-row", message=f"{row.title} is expected, but was not timed in every round.")
        elif row.accepted or row.is_outside:
            pass
        elif row.verdict is Verdict.SLOWER:
            yield Problem(code="slower", message=f'{row}. If that is meant, declare a bound for it under "accepted".')
        elif row.verdict is Verdict.INCONCLUSIVE and not declared.allow_inconclusive:
            message = f'{row}. Raise "budget_seconds" or "threshold", or set "allow_inconclusive".'
            yield Problem(code="inconclusive", message=message)
        if (a := row.baseline) and (b := row.candidate) and a.route != b.route and a.kernels and a.kernels == b.kernels:
            kernels = ", ".join(a.kernels)
            message = f"{row.title}: routes {a.route} and {b.route} both launched {kernels}, and nothing else."
            yield Problem(code="same-kernels", message=message)
        for floor in declared.floors if row.candidate and not (row.against and row.name in own_rows) else ():
            if _applies(floor, device) and _is_named(row, floor.row, floor.peer):
                misses = _misses(row, floor, declared)
                yield from (Problem(code="floor", message=f"{row.title}: {miss}") for miss in misses)


_OTHER_MODEL = r"(?! (Ti|SUPER|XTX?|GRE|Ada|Laptop)\b)"


def _applies(floor: Floor, device: str) -> bool:
    """By whole words: `A10` is no A100 or A10G, and `RTX 4070` is no RTX 4070 Ti."""
    name = ".*".join(map(re.escape, floor.device.split("*")))
    return bool(re.search(rf"(?<![^\W_]){name}(?![^\W_]){_OTHER_MODEL}", device, re.IGNORECASE))


def _misses(row: Row, floor: Floor, declared: TimedStage) -> Iterator[str]:
    """A floor is met only if the whole interval meets it."""
    if not (row.candidate and (row.is_proven or declared.needs_base)):  # one arm has no other route to mistake for it
        yield "its route is not proven, so it meets no floor."
        return
    ratio, speedup = row.ratio, floor.speedup if row.baseline or not declared.needs_base else None
    times, ratios = _median_interval(row.candidate), row.interval or (ratio or 1, ratio or 1)
    figures = (
        ("speed-up", speedup, ratio and 1, ratios, "baseline"),
        ("TFLOP/s", floor.tflops, (row.work.flops or 0) / 1e12, times, "flops"),
        ("GB/s", floor.gb_per_second, (row.work.bytes or 0) / 1e9, times, "bytes"),
        ("tokens/s", floor.tokens_per_second, row.work.tokens, times, "tokens"),
    )
    for what, least, amount, (shortest, longest), needed in figures:
        if least and not amount:
            yield f"it has a floor in {what}, but declares no {needed}."
        elif least and amount and amount / longest < least:
            reached = " to ".join(dict.fromkeys(f"{amount / time:.4g}" for time in (longest, shortest)))
            if amount / shortest < least:
                yield f"its {what} is {reached}, under the floor of {least:g} on {floor.device}."
            elif not declared.allow_inconclusive:
                yield f"its {what} is {reached}, which may be under the floor of {least:g} on {floor.device}."


def _median_interval(arm: Samples) -> Interval:
    """The two rounds between which the true median lies 19 times in 20. With under six rounds, the extremes."""
    times = sorted(arm.by_round)
    outside, left_out = 1, 0
    while 40 * (outside := outside + math.comb(len(times), left_out + 1)) <= 2 ** len(times):
        left_out += 1
    return times[left_out], times[-1 - left_out]


def judge_peers(rows: Sequence[Row], declared: TimedStage, device: str) -> Iterator[Problem | Doubt]:
    """A peer may be missing if it is optional. It may never fail."""
    for row in rows:
        if row.lost and row.lost.module is None:
            yield Problem(code=row.lost.code, message=f"{row.title}: {row.lost}.")
        elif row.lost and not _is_optional(row.peer, row.lost.module or "", declared):
            advice = 'Install what it needs, or name it in "optional_peers".'
            yield Problem(code=row.lost.code, message=f"{row.title}: {row.lost}. {advice}")
    for floor in declared.floors:
        if _applies(floor, device) and _may_be_unlisted(floor, rows):
            found = f"the floor of {floor.row} against {floor.peer} may be for a peer that was never listed"
            advice = "Import a library in its own peer's work, and not in peers()."
            yield Doubt(code=Kind.UNCHECKED_FLOOR, message=f"{found}, because an import failed. {advice}")


def _is_optional(peer: str | None, module: str, declared: TimedStage) -> bool:
    """By the peer's name, by the module that it lacks, or by that module's package."""
    return not {peer, module, module.partition(".")[0]}.isdisjoint(declared.optional_peers)


def unmeasured_in_rows(rows: Sequence[Row], declared: TimedStage, device: str, *, is_on_gpu: bool) -> Iterator[str]:
    if is_on_gpu and rows and all(state.processes is None for row in rows for state in row.conditions):
        yield "whether other processes used the GPU, which its driver does not tell here"
    for row in rows:
        if row.verdict is Verdict.INCONCLUSIVE and not row.is_outside:
            yield f"whether {row.title} is within its threshold"
    yield from shortfalls(rows)
    for other in dict.fromkeys(floor.device for floor in declared.floors if not _applies(floor, device)):
        yield f"the floors on {other}"
