"""Which workflow runs which stages, as the rows of its job matrices and as the plan that its collector checks.

Both come from the same list of work, so they cannot disagree.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import groupby

from kernelgate.config.archs import EXTRAS, Arch, Vendor
from kernelgate.config.github import is_hosted
from kernelgate.config.project import Project
from kernelgate.config.schema import SuiteEntry
from kernelgate.errors import UsageError, unknown_name
from kernelgate.evidence.cell import DEFAULT_VARIANT, Level, Stage
from kernelgate.evidence.manifest import Plan
from kernelgate.inputs import expected_evidence
from kernelgate.plan import Request, Task, plan

MatrixRow = dict[str, str | list[str]]

SETUP_MINUTES = 15  # to check out, install and move artifacts
HOSTED_MINUTES = 360  # the longest job that GitHub runs on its own machines
_SELF_HOSTED_MINUTES = 5 * 24 * 60
_MOST_ROWS = 256
_COMPARED_STAGES = (Stage.EQUIVALENCE, Stage.THROUGHPUT)


class Flow(StrEnum):
    HOSTED = "hosted"
    GPU = "gpu"
    PERF = "perf"

    @property
    def file_name(self) -> str:
        return "kernelgate.yml" if self is Flow.HOSTED else f"kernelgate-{self}.yml"


@dataclass(frozen=True)
class SuiteStages:
    """Some stages of one suite on one arch."""

    arch: Arch
    suite: str
    entry: SuiteEntry
    tasks: tuple[Task, ...] = field(compare=False)
    builder: Sequence[str]  # the labels of the runner that builds it
    runner: Sequence[str]  # the labels of the arch's own runner, if it has one

    @property
    def stages(self) -> list[Stage]:
        return [stage for stage in Stage if any(task.stage is stage for task in self.tasks)]

    @property
    def seconds(self) -> float:
        return sum(task.variant.seconds(task.stage) for task in self.tasks)

    @property
    def is_built_by_github(self) -> bool:
        return len(self.builder) == 1 and is_hosted(self.builder[0])

    @property
    def needing_a_gpu(self) -> list[Stage]:
        """Those of its correctness and equivalence that cannot run without one."""
        tests = (task for task in self.tasks if task.stage in task.proving_stages)
        stages = {task.stage for task in tests if not task.variant.simulator(task.stage)}
        return [stage for stage in self.stages if stage in stages and self.arch.vendor is not Vendor.CPU]

    def only(self, *stages: Stage) -> "SuiteStages":
        return replace(self, tasks=tuple(task for task in self.tasks if task.stage in stages))


def work_of(project: Project, flow: Flow) -> list[SuiteStages]:
    return [part for whole in _all_work(project) if (part := _part_for(whole, flow)).stages]


def chosen_work(project: Project, flow: Flow, archs: Collection[str], suites: Collection[str]) -> list[SuiteStages]:
    """An empty `archs` or `suites` selects all. A name that selects nothing is refused."""
    offered = work_of(project, flow)
    for name in archs:
        if name not in (valid := {part.arch.name for part in offered}):
            has_runner = project.config.archs[project.arch(name).name].labels
            lack = "no throughput stage" if has_runner else "no runner"
            raise UsageError(f"{name} has {lack} in {project.file.name}. Choose from: {', '.join(sorted(valid))}.")
    offered = [part for part in offered if not archs or part.arch.name in archs]
    for name in suites:
        if name not in (valid := {part.suite for part in offered}):
            raise UsageError(unknown_name("timed suite", name, valid))
    chosen = [part for part in offered if not suites or part.suite in suites]
    for name in sorted(set(archs) - {part.arch.name for part in chosen}):
        raise UsageError(f"none of {', '.join(suites)} is timed on {name}. Leave the arch out, or add a suite.")
    return chosen


def _all_work(project: Project) -> Iterator[SuiteStages]:
    by_suite: dict[tuple[Arch, str], list[Task]] = defaultdict(list)
    for task in plan(project, Request()):
        by_suite[task.variant.arch, task.variant.suite] += [task] if task.is_reported else []
    for arch in project.archs:
        for name in project.suites(arch.name):
            entry = project.variants(arch.name, name)[DEFAULT_VARIANT].entry
            builder = (entry.builder and entry.builder.labels) or [project.config.github.runner]
            labels = project.config.archs[arch.name].labels
            yield SuiteStages(arch, name, entry, tuple(by_suite[arch, name]), builder, labels)


def _part_for(whole: SuiteStages, flow: Flow) -> SuiteStages:
    untimed = whole.only(Stage.BUILD, Stage.CORRECTNESS, Stage.EQUIVALENCE)
    build, nothing = whole.only(Stage.BUILD), whole.only()
    match flow:
        case Flow.HOSTED if not whole.is_built_by_github:
            return nothing  # forks start this workflow
        case Flow.HOSTED:
            return untimed.only(*(stage for stage in Stage if stage not in whole.needing_a_gpu))
        case Flow.GPU if whole.runner:
            return untimed
        case Flow.GPU:
            return nothing if whole.is_built_by_github else build
        case Flow.PERF:
            return whole if whole.runner and Stage.THROUGHPUT in whole.stages else nothing


def _reasons_not_measured(whole: SuiteStages, flow: Flow, chosen: Sequence[SuiteStages]) -> Iterator[str]:
    arch, title = whole.arch.name, f"{whole.arch.name} / {whole.suite}"
    if not whole.runner and (flow is not Flow.HOSTED or whole.arch.vendor is not Vendor.CPU):
        yield f"anything on {arch} hardware, because the arch has no runner"
    if flow is Flow.HOSTED and not whole.is_built_by_github:
        yield f"anything of {title}, because a pull request must not reach its builder"
    elif flow is Flow.HOSTED and whole.needing_a_gpu:
        is_only_built = _part_for(whole, flow).stages == [Stage.BUILD]
        left_out = f"anything of {title} but its build" if is_only_built else f"{whole.needing_a_gpu[0]} of {title}"
        yield f"{left_out}, because its commands need a GPU"
    if flow is not Flow.PERF and Stage.THROUGHPUT in whole.stages:
        yield "throughput, which only the perf workflow measures"
    if flow is Flow.PERF and whole.runner and whole not in chosen:
        reason = "was not asked for" if Stage.THROUGHPUT in whole.stages else "is not timed"
        yield f"the speed of {title}, which {reason}"


def plan_of(project: Project, flow: Flow, chosen: Sequence[SuiteStages]) -> Plan:
    """What the workflow's collector must find."""
    if not chosen:
        raise UsageError(f"the {flow} workflow has nothing to run. `kernelgate workflows` brings it up to date.")
    level = Level.SIMULATED if flow is Flow.HOSTED else Level.HARDWARE
    reasons = (reason for whole in _all_work(project) for reason in _reasons_not_measured(whole, flow, chosen))
    return expected_evidence([task for part in chosen for task in part.tasks], level, list(dict.fromkeys(reasons)))


@dataclass(frozen=True)
class Matrix:
    rows: list[MatrixRow]
    minutes: int  # the timeout of each job


def builder_matrix(work: Sequence[SuiteStages], commits: int = 1) -> Matrix:
    """A job for each arch and suite, on the runner that builds it."""
    rows = [_row([part], part.builder, _build_extras(part), part.stages) for part in work]
    images = [(part.entry.builder and part.entry.builder.image) or "" for part in work]
    if any(images):
        rows = [row | {"image": image} for row, image in zip(rows, images, strict=True)]
    most = HOSTED_MINUTES if all(part.is_built_by_github for part in work) else _SELF_HOSTED_MINUTES
    return _matrix(rows, [commits * part.seconds for part in work], most)


def with_mutation(matrix: Matrix, work: Sequence[SuiteStages], archs: Mapping[str, str]) -> Matrix:
    """Mark the jobs that `github.mutate` names. Nothing says how long a change's mutants take."""
    tested = {(part.suite, part.arch.name) for part in work if part.stages != [Stage.BUILD]}
    for suite, arch in sorted(archs.items() - tested):
        raise UsageError(f"github.mutate names {suite} on {arch}, and the hosted workflow runs none of its cases.")
    rows = [row | {"mutate": "changes"} if archs.get(str(row["suite"])) == row["arch"] else row for row in matrix.rows]
    return Matrix(rows, HOSTED_MINUTES) if archs else matrix


def gpu_matrix(work: Sequence[SuiteStages]) -> Matrix:
    """A job for each arch, suite and shard, on the arch's runner."""
    rows = []
    for part in work:
        row, shards = _row([part], part.runner, EXTRAS[part.arch.vendor].to_drive, part.stages), part.entry.shards
        rows += [row | {"shard": str(shard), "shards": str(shards)} for shard in range(1, shards + 1)]
    return _matrix(rows, [2 * part.seconds for part in work])  # a stage may wait as long for the GPU as it may run


def timed_matrix(work: Sequence[SuiteStages]) -> Matrix:
    """One job for each arch, whose suites take turns on the GPU. The job may have to build the base commit."""
    rows, groups = [], [list(group) for _, group in groupby(work, key=lambda part: part.arch)]
    for group in groups:
        extras = [*EXTRAS[group[0].arch.vendor].to_drive, *(extra for part in group for extra in _build_extras(part))]
        compared = [stage for stage in _COMPARED_STAGES if any(stage in part.stages for part in group)]
        rows.append(_row(group, group[0].runner, extras, compared))
    return _matrix(rows, [2 * sum(part.seconds for part in group) for group in groups])  # for two commits


def _matrix(rows: list[MatrixRow], seconds: Sequence[float], most_minutes: int = _SELF_HOSTED_MINUTES) -> Matrix:
    """The timeout is longer than the stages' own, because a stage that times out leaves evidence of what hung."""
    if len(rows) > _MOST_ROWS:
        raise UsageError(
            f"the archs, suites and shards make {len(rows)} jobs, and GitHub runs at most {_MOST_ROWS} in a matrix. "
            "Use fewer shards, or join suites."
        )
    return Matrix(rows, min(most_minutes, SETUP_MINUTES + math.ceil(max(seconds, default=0) / 60)))


def _row(work: Sequence[SuiteStages], labels: Sequence[str], extras: Iterable[str], stages: list[Stage]) -> MatrixRow:
    return {
        "arch": work[0].arch.name,
        "suite": " ".join(part.suite for part in work),
        "runner": labels[0] if len(labels) == 1 else list(labels),
        "extras": ",".join(sorted(set(extras))),
        "stages": " ".join(stages),
    }


def _build_extras(work: SuiteStages) -> Sequence[str]:
    extras = EXTRAS[work.arch.vendor]
    to_simulate = ["clang"] * any(task.variant.runs_as_ptx for task in work.tasks)
    return (*(extras.to_compile if work.entry.build.is_ours else ()), *to_simulate, *extras.to_list_kernels)
