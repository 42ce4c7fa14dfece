"""Samples a suite's rows: its two arms against each other, and its candidate against its peers and a git ref's."""

from dataclasses import replace
from functools import partial

from kernelgate.config.stages import TimedStage
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.rows import Row
from kernelgate.stages.rows import accepted_slowdown, vanished, with_reason
from kernelgate.suites.protocol import Outcome, PeerTerms, Progress, Timer
from kernelgate.timing.sampling import Policy, sample


def measure(
    timer: Timer,
    reference: tuple[str, Timer] | None,
    declared: TimedStage,
    arch: str,
    error_rate: float,
    progress: Progress,
) -> Outcome:
    def bound(row: str) -> float | None:
        return accepted.ratio if (accepted := accepted_slowdown(row, declared, arch)) else None

    policy = Policy(
        unit="process",
        mode=declared.mode,
        threshold=declared.threshold,
        seconds=declared.budget_seconds,
        error_rate=error_rate / (1 + bool(reference) + timer.has_peers),
        bound=bound,
    )
    ours = partial(timer.take, "candidate")
    rows = sample(partial(timer.take, "baseline"), ours, policy, progress=progress)
    if timer.has_peers:
        progress("peers")
        rows += timer.against_peers(PeerTerms(threshold=policy.threshold, error_rate=policy.error_rate))
    problems = []
    if reference:
        ref, theirs = reference
        against = sample(
            partial(theirs.take, "candidate"), ours, policy, progress=lambda step: progress(f"{ref}, {step}")
        )
        failed_then = theirs.failed_rows
        rows += [row.model_copy(update={"against": ref}) for row in against if row.name not in failed_then]
        red = (case.as_problem(f"at {ref}, ") for case in theirs.outcome.cases if case.is_red)
        problems = [Problem(code="ref-failed", message=each.message) for each in red]
    failed = timer.failed_rows
    kept: list[Row] = [with_reason(row, declared, arch) for row in rows if row.name not in failed]
    outcome = timer.outcome
    gaps = list(outcome.not_measured)
    for package in sorted(outcome.lacking):
        lack = f"the peers that need {package}, which is not installed"
        if package in declared.optional_peers:
            gaps.append(lack)
        else:
            problems.append(
                Problem(code="missing-peer", message=f'{lack}. Install it, or name it in "optional_peers".')
            )
    return replace(outcome, rows=kept, problems=[*outcome.problems, *problems], not_measured=gaps)


def add_vanished(outcome: Outcome, declared: TimedStage, arch: str) -> None:
    """Where every case ran and passed, a row that the configuration names and nothing timed has disappeared."""
    if not any(case.is_red for case in outcome.cases):
        outcome.rows += list(vanished(outcome.rows, declared, arch, lacks_peers=bool(outcome.lacking)))
