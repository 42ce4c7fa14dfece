"""Applies to a task all the gates of its stage."""

from collections.abc import Sequence

from kernelgate.config.archs import KIB
from kernelgate.config.stages import TimedStage
from kernelgate.evidence.cases import count, count_routes
from kernelgate.evidence.cell import Level, Problem, Simulator, Stage
from kernelgate.evidence.doubts import Doubt
from kernelgate.evidence.outcome import Findings, Outcome
from kernelgate.gates.build import judge_build, judge_log
from kernelgate.gates.cases import judge_cases, judge_counts, judge_patterns
from kernelgate.gates.compiled import judge_compiled
from kernelgate.gates.rows import judge_peers, judge_rows, unmeasured_in_rows
from kernelgate.plan import Task

_DOUBTS_AS_PROBLEMS = 200  # the manifest has them all
_SIMULATED_BY = {
    Simulator.SOURCE: "the simulator ran its source",
    Simulator.PTX: "the simulator ran its PTX",
    Simulator.TRITON: "Triton's interpreter ran its source",
}


def judge(task: Task, outcome: Outcome) -> None:
    """Add the gates' findings to the outcome."""
    if not task.is_gated:
        return
    if task.stage is Stage.BUILD:
        if outcome.build and outcome.expectations:
            outcome.add(judge_build(task.variant, outcome.build, outcome.expectations, outcome.size_base))
            outcome.add(judge_log(outcome.log))
    elif outcome.level is not Level.BUILT:  # its cases ran
        outcome.add(_judge_run(task, outcome))
        if task.compiles and (compiled := outcome.compiled_build):
            outcome.add(judge_compiled(task.variant, compiled, outcome, is_whole=task.is_whole))
    outcome.doubts = list(dict.fromkeys(_with_reason(doubt, task) for doubt in outcome.doubts))
    if task.is_strict:
        outcome.problems += _as_problems(outcome.doubts)


def _with_reason(doubt: Doubt, task: Task) -> Doubt:
    section = task.variant.entry.build if task.stage is Stage.BUILD else task.section
    accepted = (waiver.reason for waiver in section.accepted_doubts if waiver.covers(doubt, task.variant.arch.name))
    return doubt.model_copy(update={"accepted": next(accepted, None)})


def _as_problems(doubts: Sequence[Doubt]) -> list[Problem]:
    advice = 'If that is meant, accept the doubt "{}" under "accepted_doubts".'
    red = [doubt for doubt in doubts if not doubt.accepted][:_DOUBTS_AS_PROBLEMS]
    return [Problem(code=doubt.code, message=f"{doubt} {advice.format(doubt.code)}") for doubt in red]


def _judge_run(task: Task, outcome: Outcome) -> Findings:
    section, arch = task.section, task.variant.arch
    device = outcome.gpu.name if outcome.gpu else arch.name
    if isinstance(section, TimedStage):
        yield from judge_peers(outcome.rows, section, device)
    # Where the cases were cut short, their counts say nothing new.
    if not outcome.is_cut_short:
        yield from judge_cases(outcome.cases, section, arch.name, task.selection)
        if outcome.counts and task.is_whole:  # the collector counts shards
            yield from judge_counts(outcome.counts, outcome.cases, outcome.level)
        if task.is_whole and not (outcome.lacks_full_size or outcome.has_red_case):
            yield from judge_patterns(outcome.cases, section, arch.name)
        if isinstance(section, TimedStage) and (outcome.rows or not outcome.has_red_case):
            yield from judge_rows(outcome.rows, section, device)

    if outcome.level is Level.SIMULATED:
        yield f"the machine code: {_SIMULATED_BY[outcome.simulator or Simulator.SOURCE]} on the CPU"
    if outcome.level is Level.STAND_IN:
        yield f"the machine code: its PTX ran on {device}"
    if outcome.level is not Level.HARDWARE and not arch.is_known:
        yield f"whether shared memory over {arch.shared_bytes // KIB} KiB fits: the limit of {arch.name} is not known"
    if task.selection:
        yield f'the cases that "-k {task.selection}" leaves out'
    if not (count_routes(outcome.cases) or outcome.proofs) and count(outcome.cases).passed:
        yield "which kernels ran: route not proven"
    if section.needs_base and not task.base:
        what = "speed" if isinstance(section, TimedStage) else "outputs"
        yield f"{what} against a baseline: the stage has one arm, so nothing was compared. Use --against"
    if isinstance(section, TimedStage):
        yield from unmeasured_in_rows(outcome.rows, section, device, is_on_gpu=bool(outcome.gpu))
