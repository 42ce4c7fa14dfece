"""The gates: pure functions from what a task observed to its problems, and to what it did not measure."""

from kernelgate.config.archs import KIB
from kernelgate.config.stages import TimedStage
from kernelgate.evidence.cases import count, count_routes
from kernelgate.evidence.cell import Level, Problem, Stage
from kernelgate.evidence.outcome import Findings, Outcome
from kernelgate.gates.against import judge_against
from kernelgate.gates.build import judge_build
from kernelgate.gates.cases import declared_skips, judge_cases, judge_counts
from kernelgate.gates.rows import judge_peers, judge_rows, unmeasured_in_rows
from kernelgate.plan import Task


def judge(task: Task, outcome: Outcome) -> Findings:
    if task.stage is Stage.BUILD:
        if outcome.build and outcome.expectations:
            yield from judge_build(task.variant, outcome.build, outcome.expectations, outcome.size_base)
    elif outcome.level is not Level.BUILT:  # its cases ran
        yield from _judge_run(task, outcome)


def _judge_run(task: Task, outcome: Outcome) -> Findings:
    section, arch = task.section, task.variant.arch
    device = outcome.gpu.name if outcome.gpu else arch.name
    early = list(judge_against(outcome))
    early += judge_peers(outcome.missing_packages, section) if isinstance(section, TimedStage) else []
    yield from early
    # Where the cases were cut short, their counts say nothing new.
    if not outcome.problems and not any(isinstance(finding, Problem) for finding in early):
        yield from judge_cases(outcome.cases, section, arch.name, task.selection)
        if outcome.counts and task.selection is None and task.shard is None:  # the collector counts shards
            yield from judge_counts(outcome.counts, outcome.cases, outcome.level)
        if isinstance(section, TimedStage) and (outcome.rows or not outcome.has_red_case):
            yield from judge_rows(outcome.rows, section, device)

    if outcome.level is Level.SIMULATED:
        yield "the machine code: the simulator ran its source on the CPU"
    if outcome.level is Level.STAND_IN:
        yield f"the machine code: its PTX ran on {device}"
    if outcome.level is not Level.HARDWARE and not arch.is_known:
        yield f"whether shared memory over {arch.shared_bytes // KIB} KiB fits: the limit of {arch.name} is not known"
    if task.selection:
        yield f'the cases that "-k {task.selection}" leaves out'
    if not (count_routes(outcome.cases) or outcome.proofs) and count(outcome.cases).passed:
        yield "which kernels ran: route not proven"
    yield from declared_skips(outcome.cases, section, arch.name)
    if isinstance(section, TimedStage):
        yield from unmeasured_in_rows(outcome.rows, section, device, is_on_gpu=bool(outcome.gpu))
