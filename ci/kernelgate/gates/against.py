"""The gate of `--against`: outputs that cases pin must be those of the base commit."""

from collections.abc import Sequence

from kernelgate.errors import MACHINE_FAULT
from kernelgate.evidence.cases import Case, Property
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.outcome import Findings, Outcome


def at_commit(ref: str | None, problem: Problem, lead: str = "") -> Problem:
    """A problem that the base commit has."""
    code = MACHINE_FAULT if problem.code == MACHINE_FAULT else "ref-failed"
    return Problem(code=code, message=f"at {ref}, {lead}{problem.message}")


def judge_against(outcome: Outcome) -> Findings:
    if not outcome.against:
        return
    ref = outcome.against.ref
    if not outcome.against.build:
        yield f"anything against {ref}, which has no such stage"
    elif outcome.at_base:
        yield from (at_commit(ref, problem) for problem in outcome.at_base.manifest.problems)
        yield from _judge_pins(outcome.cases, outcome.at_base.cases, ref)


def count_unchanged(cases: Sequence[Case], at_base: Sequence[Case]) -> int:
    """How many cases pin the same outputs as at the base commit."""
    now = _pins(cases)
    return sum(now.get(key) == pinned for key, pinned in _pins(at_base).items())


def _pins(cases: Sequence[Case]) -> dict[tuple[str, str], list[str]]:
    """A pin is the digest of the inputs, a colon, and the digest of the output."""
    return {(case.classname, case.name): pins for case in cases if (pins := case.values(Property.PINNED))}


def _judge_pins(cases: Sequence[Case], at_base: Sequence[Case], ref: str) -> Findings:
    now, before = _pins(cases), _pins(at_base)
    red = {(case.classname, case.name) for case in cases if case.is_red}
    for key, pinned in before.items():
        if now.get(key) != pinned and key not in red:
            yield _difference(key[1], now.get(key, []), pinned, ref)
    if added := len(now.keys() - before.keys()):
        yield f"{added} outputs against {ref}, which has no such cases"
    elif not now:
        yield f"outputs against {ref}: no case calls device.assert_unchanged()"


def _difference(name: str, now: Sequence[str], before: Sequence[str], ref: str) -> Problem:
    if len(now) != len(before):
        message = f"{name} pins {len(before)} output(s) at {ref}, and {len(now)} now."
        return Problem(code="missing-case", message=message)
    if [pin.partition(":")[0] for pin in now] != [pin.partition(":")[0] for pin in before]:
        return Problem(code="other-inputs", message=f"{name} has other inputs than at {ref}, so it cannot be compared.")
    return Problem(code="changed-output", message=f"{name}: the same inputs give other bytes than at {ref}.")
