"""Which workflow does what. The jobs and the collector's plan both follow from this, so they cannot disagree."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from kernelgate.config.archs import Arch, Vendor
from kernelgate.config.github import is_hosted
from kernelgate.config.project import Project
from kernelgate.config.schema import SuiteEntry
from kernelgate.errors import UsageError, unknown_name
from kernelgate.evidence.cell import Level, Stage
from kernelgate.evidence.manifest import Plan
from kernelgate.inputs import expected_evidence
from kernelgate.plan import Request, Task, plan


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
    def is_built_by_github(self) -> bool:
        return len(self.builder) == 1 and is_hosted(self.builder[0])

    @property
    def needs_a_gpu(self) -> bool:
        tests = (task for task in self.tasks if task.stage in task.proving_stages)
        return self.arch.vendor is not Vendor.CPU and not all(task.variant.can_simulate(task.stage) for task in tests)

    def only(self, *stages: Stage) -> "SuiteStages":
        return replace(self, tasks=tuple(task for task in self.tasks if task.stage in stages))


def work_of(project: Project, flow: Flow) -> list[SuiteStages]:
    return [part for whole in _all_work(project) if (part := _share(whole, flow)).stages]


def chosen_work(project: Project, flow: Flow, archs: Collection[str], suites: Collection[str]) -> list[SuiteStages]:
    """No archs, or no suites, means all. A name that selects nothing is refused."""
    offered = work_of(project, flow)
    for name in archs:
        if name not in (valid := {each.arch.name for each in offered}):
            has_runner = project.config.archs[project.arch(name).name].labels
            lack = "no throughput stage" if has_runner else "no runner"
            raise UsageError(f"{name} has {lack} in {project.file.name}. Choose from: {', '.join(sorted(valid))}.")
    offered = [each for each in offered if not archs or each.arch.name in archs]
    for name in suites:
        if name not in (valid := {each.suite for each in offered}):
            raise UsageError(unknown_name("timed suite", name, valid))
    chosen = [each for each in offered if not suites or each.suite in suites]
    for name in sorted(set(archs) - {each.arch.name for each in chosen}):
        raise UsageError(f"none of {', '.join(suites)} is timed on {name}. Leave the arch out, or add a suite.")
    return chosen


def left_out(project: Project, flow: Flow, chosen: Sequence[SuiteStages]) -> list[str]:
    """What the report lists as not measured."""
    return list(dict.fromkeys(note for whole in _all_work(project) for note in _notes(whole, flow, chosen)))


def _all_work(project: Project) -> Iterator[SuiteStages]:
    by_suite: dict[tuple[Arch, str], list[Task]] = defaultdict(list)
    for task in plan(project, Request()):
        by_suite[task.variant.arch, task.variant.suite] += [task] if task.is_reported else []
    for arch in project.archs:
        for name, entry in project.suites(arch.name).items():
            builder = (entry.builder and entry.builder.labels) or [project.config.github.runner]
            labels = project.config.archs[arch.name].labels
            yield SuiteStages(arch, name, entry, tuple(by_suite[arch, name]), builder, labels)


def _share(whole: SuiteStages, flow: Flow) -> SuiteStages:
    untimed = whole.only(Stage.BUILD, Stage.CORRECTNESS, Stage.EQUIVALENCE)
    build, nothing = whole.only(Stage.BUILD), whole.only()
    match flow:
        case Flow.HOSTED if not whole.is_built_by_github:
            return nothing  # forks start this workflow
        case Flow.HOSTED:
            return build if whole.needs_a_gpu else untimed
        case Flow.GPU if whole.runner:
            return untimed
        case Flow.GPU:
            return nothing if whole.is_built_by_github else build
        case Flow.PERF:
            return whole if whole.runner and Stage.THROUGHPUT in whole.stages else nothing


def _notes(whole: SuiteStages, flow: Flow, chosen: Sequence[SuiteStages]) -> Iterator[str]:
    arch, title = whole.arch.name, f"{whole.arch.name} / {whole.suite}"
    if not whole.runner and (flow is not Flow.HOSTED or whole.arch.vendor is not Vendor.CPU):
        yield f"anything on {arch} hardware, because the arch has no runner"
    if flow is Flow.HOSTED and not whole.is_built_by_github:
        yield f"anything of {title}, because a pull request must not reach its builder"
    elif flow is Flow.HOSTED and whole.needs_a_gpu and len(whole.stages) > 1:
        yield f"anything of {title} but its build, because its commands need a GPU"
    if flow is not Flow.PERF and Stage.THROUGHPUT in whole.stages:
        yield "throughput, which only the perf workflow measures"
    if flow is Flow.PERF and whole.runner and whole not in chosen:
        yield f"the speed of {title}, which " + (
            "was not asked for" if Stage.THROUGHPUT in whole.stages else "is not timed"
        )


def plan_of(project: Project, flow: Flow, chosen: Sequence[SuiteStages]) -> Plan:
    """What the workflow's collector must find."""
    if not chosen:
        raise UsageError(f"the {flow} workflow has nothing to run. `kernelgate workflows` brings it up to date.")
    level = Level.SIMULATED if flow is Flow.HOSTED else Level.HARDWARE
    return expected_evidence([task for part in chosen for task in part.tasks], level, left_out(project, flow, chosen))
