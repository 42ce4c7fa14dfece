"""Interleaves a baseline, a candidate and the baseline again, until every row is as clear as was asked for."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

from kernelgate.evidence.rows import Mode, Row, Samples, Turn, Verdict, unit_of
from kernelgate.timing.statistics import ERROR_RATE, Estimate, judge, paired, shared_unit, t_quantile, timer_step

Take = Callable[[], Mapping[str, Turn]]  # one turn of an arm, by row
BASELINE, CANDIDATE, CONTROL = range(3)

# Over six rounds each arm stands twice in each place, and follows each other arm equally often.
_ORDERS = ((0, 1, 2), (2, 0, 1), (1, 2, 0), (0, 2, 1), (2, 1, 0), (1, 0, 2))
# The rounds after which sampling may stop. Each look spends an equal share of the error rate.
LOOKS = (6, 12, 18, 24, 36, 48, 72, 96, 144, 192, 288, 384, 576, 768, 1152, 1536)
# By then the arms' own spread is well known, and further turns of the control would only delay the verdict.
CONTROL_ROUNDS = 12


@dataclass(frozen=True)
class Policy:
    unit: Literal["block", "process"]  # a block runs each order forwards and then backwards
    mode: Mode
    threshold: float
    seconds: float  # no round starts after this long
    rounds: int | None = None  # a fixed protocol: this many, and one look
    error_rate: float = ERROR_RATE
    bound: Callable[[str], float | None] = lambda _: None  # a row's accepted ratio
    precision: Callable[[str], float | None] = lambda _: None  # that a row asks for
    floors: Sequence[float] = ()  # ratios that an interval must lie wholly on one side of
    needs_verdict: bool = True  # also once the precision is reached


def sample(
    baseline: Take,
    candidate: Take,
    policy: Policy,
    *,
    progress: Callable[[str], None] = lambda _: None,
    clock: Callable[[], float] = time.monotonic,
) -> list[Row]:
    t_quantile(1, policy.error_rate)  # its first call imports SciPy, which must not pause the arms or eat the budget
    takes, deadline = (baseline, candidate, baseline), clock() + policy.seconds
    turns: dict[str, tuple[list[Turn], ...]] = {}
    share, unspent = policy.error_rate / len(LOOKS), policy.error_rate
    for rounds in count(1):
        progress(f"round {rounds}")
        order = [role for role in _ORDERS[(rounds - 1) % len(_ORDERS)] if role != CONTROL or rounds <= CONTROL_ROUNDS]
        for role in order + order[::-1] if policy.unit == "block" else order:
            # Work that takes minutes: a single round has no interval, so it needs no control.
            if (
                role == CONTROL
                and rounds == 1
                and policy.unit == "process"
                and _is_last(1, policy, clock() >= deadline)
            ):
                return _rows(turns, rounds, policy, unspent)
            for name, turn in takes[role]().items():
                turns.setdefault(name, ([], [], []))[role].append(turn)
                shared_unit(name, (own[-1].measured_in for own in turns[name] if own))  # refuse at once
        if _is_last(rounds, policy, clock() >= deadline) or not turns:
            break
        if policy.rounds is None and rounds in LOOKS:
            rows = _rows(turns, rounds, policy, share)
            if all(_is_clear(row, policy) for row in rows):
                return rows
            unspent -= share
    return _rows(turns, rounds, policy, unspent)


def _is_last(rounds: int, policy: Policy, is_late: bool) -> bool:
    return rounds == policy.rounds if policy.rounds else is_late or rounds == LOOKS[-1]


def _is_clear(row: Row, policy: Policy) -> bool:
    if row.is_imprecise or any(_holds(row, ratio) for ratio in policy.floors):
        return False
    if row.precision and not policy.needs_verdict:
        return True
    if (bound := policy.bound(row.name)) and row.interval and row.verdict in (Verdict.SLOWER, Verdict.INCONCLUSIVE):
        return not _holds(row, bound)
    return row.verdict is not Verdict.INCONCLUSIVE


def _holds(row: Row, ratio: float) -> bool:
    return row.interval is not None and row.interval[0] <= ratio < row.interval[1]


def _rows(turns: Mapping[str, Sequence[Sequence[Turn]]], rounds: int, policy: Policy, error_rate: float) -> list[Row]:
    return [_row(name, arms, rounds, policy, error_rate / len(turns)) for name, arms in turns.items()]


def _row(name: str, arms: Sequence[Sequence[Turn]], rounds: int, policy: Policy, alpha: float) -> Row:
    per_round = 2 if policy.unit == "block" else 1
    baseline, candidate = _samples(arms[BASELINE], rounds, per_round), _samples(arms[CANDIDATE], rounds, per_round)
    control = _samples(arms[CONTROL], min(rounds, CONTROL_ROUNDS), per_round)
    every = [turn for turns in arms for turn in turns]
    measured_in = shared_unit(name, (turn.measured_in for turn in every))
    # A row that the baseline gives only sometimes is no new row, and must not pass as one.
    judged = Verdict.MISSING if not candidate or arms[BASELINE] or arms[CONTROL] else Verdict.ADDED
    estimate: Estimate | None = None
    if baseline and candidate and (control or rounds == 1):
        tick = timer_step([[seconds for turn in turns for seconds in turn.seconds] for turns in arms])
        estimate = paired(baseline.by_round, candidate.by_round, control.by_round if control else [], alpha, tick)
        is_memory = unit_of(measured_in).kind == "memory"
        judged = judge(estimate, baseline.by_round, candidate.by_round, policy.threshold, is_memory=is_memory)
    return Row(
        name=name,
        verdict=judged,
        **(vars(estimate) if estimate else {}),
        threshold=policy.threshold,
        precision=policy.precision(name) if estimate else None,
        mode=policy.mode,
        unit=policy.unit,
        measured_in=measured_in,
        work=(arms[CANDIDATE] or every)[0].work,
        conditions=tuple(dict.fromkeys(turn.conditions for turn in every if turn.conditions)),
        baseline=baseline,
        candidate=candidate,
        control=control,
    )


def _samples(turns: Sequence[Turn], rounds: int, per_round: int) -> Samples | None:
    """None unless the arm gave this row in every one of its turns."""
    if len(turns) != rounds * per_round:
        return None
    return Samples(
        arm=turns[0].arm,
        route=turns[0].route,
        kernels=turns[0].kernels,
        warm_ups=turns[0].warm_ups,
        peak_bytes=max((turn.peak_bytes for turn in turns if turn.peak_bytes is not None), default=None),
        rounds=tuple(
            tuple(s for turn in turns[at : at + per_round] for s in turn.seconds)
            for at in range(0, len(turns), per_round)
        ),
    )
