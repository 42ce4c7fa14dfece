"""Samples a suite's rows: its two arms against each other, and its candidate against its peers and the base commit."""

from functools import partial
from typing import cast

from kernelgate.config.stages import TimedStage
from kernelgate.evidence.outcome import Outcome
from kernelgate.gates.against import at_commit
from kernelgate.gates.rows import accepted_slowdown, vanished, with_reason
from kernelgate.harnesses.base import Harness, PeerTerms
from kernelgate.plan import Task
from kernelgate.processes import Progress
from kernelgate.timing.sampling import Policy, sample
from kernelgate.timing.statistics import ERROR_RATE


def measure(task: Task, harness: Harness, at_base: Harness | None, progress: Progress) -> Outcome:
    section, arch = cast(TimedStage, task.section), task.variant.arch.name

    def accepted_ratio(row: str) -> float | None:
        return accepted.ratio if (accepted := accepted_slowdown(row, section, arch)) else None

    progress("listing the rows")
    timer, base_timer = harness.timer(), at_base.timer() if at_base else None
    comparisons = task.timed_variants * (1 + bool(base_timer) + timer.has_peers)
    policy = Policy(
        unit="process",
        mode=section.mode,
        threshold=section.threshold,
        seconds=section.budget_seconds,
        error_rate=ERROR_RATE / comparisons,
        bound=accepted_ratio,
    )
    candidate, base_problems = partial(timer.take, "candidate"), []
    rows = sample(partial(timer.take, "baseline"), candidate, policy, progress=progress)
    if timer.has_peers:
        progress("peers")
        rows += timer.against_peers(PeerTerms(threshold=policy.threshold, error_rate=policy.error_rate))
    if base_timer and task.base:
        ref, baseline = task.base.ref, partial(base_timer.take, "candidate")
        against = sample(baseline, candidate, policy, progress=lambda step: progress(f"{ref}, {step}"))
        failed_at_base = base_timer.failed_rows
        rows += [row.model_copy(update={"against": ref}) for row in against if row.name not in failed_at_base]
        base_problems = [at_commit(ref, case.as_problem()) for case in base_timer.outcome.cases if case.is_red]

    outcome, failed = timer.outcome, timer.failed_rows
    outcome.problems += base_problems
    outcome.rows = [with_reason(row, section, arch) for row in rows if row.name not in failed]
    if task.selection is None and not outcome.has_red_case:  # so a declared row that nothing timed has disappeared
        outcome.rows += list(vanished(outcome.rows, section, arch, lacks_peers=bool(outcome.missing_packages)))
    return outcome
