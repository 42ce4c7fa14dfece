"""The throughput gate: no row is slower than its baseline, and every floor is met."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kernelgate.config.patterns import matches
from kernelgate.config.schema import Floor, TimedStage
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.rows import Row


def judge_rows(rows: Sequence[Row], declared: TimedStage, device: str, *, complete: bool) -> Iterator[Problem]:
    if not rows:
        yield Problem(code="no-rows", message="nothing was timed.")
    for name, times in Counter(row.name for row in rows).items():
        if times > 1:
            yield Problem(code="duplicate-row", message=f'{times} rows are named "{name}". Give each its own name.')
    for row in rows:
        if row.ratio > 1 + declared.threshold:
            slower = f"{row.candidate.arm} takes {row.ratio:.3f} times as long as {row.baseline.arm}"
            yield Problem(code="slower", message=f"{row.name}: {slower}; {1 + declared.threshold:g} is allowed.")
    for floor in declared.floors:
        covered = [row for row in rows if matches(row.name, [floor.row])]
        if not covered and complete:
            yield Problem(code="missing-row", message=f'a floor names the row "{floor.row}", which was not timed.')
        if applies(floor, device):
            for row in covered:
                yield from (Problem(code="floor", message=f"{row.name}: {miss}") for miss in _misses(row, floor))


def applies(floor: Floor, device: str) -> bool:
    return matches(device, [f"*{floor.device}*"])


def _misses(row: Row, floor: Floor) -> Iterator[str]:
    if not row.is_proven:
        yield "its route is not proven, so it meets no floor."
        return
    if floor.speedup and 1 / row.ratio < floor.speedup:
        yield f"the speed-up is {1 / row.ratio:.3f}, under the floor of {floor.speedup:g} on {floor.device}."
    if floor.tflops and row.tflops is None:
        yield "it has a floor in TFLOP/s, but declares no flops."
    elif floor.tflops and row.tflops and row.tflops < floor.tflops:
        yield f"it reaches {row.tflops:.1f} TFLOP/s, under the floor of {floor.tflops:g} on {floor.device}."
