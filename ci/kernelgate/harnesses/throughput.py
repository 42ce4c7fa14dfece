"""Samples a suite's rows: its two arms against each other, and its candidate against its peers and the base commit."""

from functools import partial
from typing import cast

from kernelgate.config.section import matches
from kernelgate.config.stages import TimedStage
from kernelgate.evidence.outcome import Outcome
from kernelgate.gates.against import at_commit
from kernelgate.gates.rows import accepted_slowdown, asked_precision, vanished, with_reason
from kernelgate.harnesses.base import PeerTerms, Timer
from kernelgate.plan import Task
from kernelgate.processes import Progress
from kernelgate.timing.sampling import Policy, sample
from kernelgate.timing.statistics import ERROR_RATE


def measure(task: Task, timer: Timer, base_timer: Timer | None, progress: Progress) -> Outcome:
    section, arch = cast(TimedStage, task.section), task.variant.arch.name

    def accepted_ratio(row: str) -> float | None:
        return accepted.ratio if (accepted := accepted_slowdown(row, section, arch)) else None

    ref, is_step = task.at_base.checkout.ref if task.at_base else None, task.rounds is not None
    # One arm alone is timed only where nothing else times it.
    has_own_rows = (timer.has_baseline and not is_step) or not base_timer
    comparisons = task.timed_variants * (has_own_rows + bool(base_timer) + timer.has_peers)
    policy = Policy(
        unit="process",
        mode=section.mode,
        threshold=section.threshold,
        seconds=section.budget_seconds,
        rounds=task.rounds,
        error_rate=ERROR_RATE / comparisons,
        bound=accepted_ratio,
        precision=partial(asked_precision, section.precision),
    )
    candidate, base_problems = partial(timer.take, "candidate"), []
    rows = sample(partial(timer.take, "baseline"), candidate, policy, progress=progress) if has_own_rows else []
    if timer.has_peers and not is_step:
        progress("peers")
        terms = PeerTerms(
            threshold=policy.threshold,
            error_rate=policy.error_rate,
            seconds=section.peer_seconds,
            precision=section.precision,
            floors=section.floors,
        )
        rows += timer.against_peers(terms)
    if base_timer:
        baseline = partial(base_timer.take, "candidate")
        against = sample(baseline, candidate, policy, progress=lambda step: progress(f"{ref}, {step}"))
        failed_at_base = base_timer.failed_rows
        retired = [waiver.case for waiver in section.retired if waiver.holds_on(arch)]
        kept = (row for row in against if row.candidate or not matches(row.name, retired))
        rows += [row.model_copy(update={"against": ref}) for row in kept if row.name not in failed_at_base]
        of_base = base_timer.outcome
        base_problems = [*of_base.problems, *(case.as_problem() for case in of_base.cases if case.is_red)]

    outcome, failed = timer.outcome, timer.failed_rows
    outcome.is_cut_short = bool(outcome.problems or base_problems)
    outcome.problems += [at_commit(ref, problem) for problem in base_problems]
    outcome.rows = [with_reason(row, section, arch) for row in rows if row.name not in failed]
    if task.selection is None and not outcome.has_red_case:  # so a declared row that nothing timed has disappeared
        outcome.rows += list(vanished(outcome.rows, section, arch))
    return outcome
