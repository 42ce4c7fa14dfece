"""Which workflow does what. The jobs and the collector's plan both follow from this, so they cannot disagree."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from kernelgate.config.archs import Arch, Vendor
from kernelgate.config.github import is_hosted
from kernelgate.config.project import Project
from kernelgate.config.schema import CompiledEntry, SuiteEntry
from kernelgate.config.variant import Variant
from kernelgate.errors import UsageError, unknown_name
from kernelgate.evidence.cell import Stage


class Flow(StrEnum):
    HOSTED = "hosted"
    GPU = "gpu"
    PERF = "perf"

    @property
    def file_name(self) -> str:
        return "kernelgate.yml" if self is Flow.HOSTED else f"kernelgate-{self}.yml"


@dataclass(frozen=True)
class Work:
    """Some stages of one suite on one arch."""

    arch: Arch
    suite: str
    entry: SuiteEntry
    variants: Sequence[Variant]
    stages: tuple[Stage, ...]
    builder: Sequence[str]  # the labels of the runner that builds it
    runner: Sequence[str]  # and of the arch's own, if it has one

    @property
    def is_built_by_github(self) -> bool:
        return len(self.builder) == 1 and is_hosted(self.builder[0])

    @property
    def needs_a_gpu(self) -> bool:
        return not isinstance(self.entry, CompiledEntry) and self.arch.vendor is not Vendor.CPU

    def only(self, *stages: Stage) -> "Work":
        return replace(self, stages=tuple(stage for stage in self.stages if stage in stages))


def work_of(project: Project, flow: Flow) -> list[Work]:
    return [part for whole in _all_work(project) if (part := _share(whole, flow)).stages]


def chosen_work(project: Project, flow: Flow, archs: Collection[str], suites: Collection[str]) -> list[Work]:
    """No archs, or no suites, means all. A name that selects nothing is refused."""
    offered = work_of(project, flow)
    for name in archs:
        if name not in (valid := {each.arch.name for each in offered}):
            has_runner = project.document.archs[project.arch(name).name].labels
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


def left_out(project: Project, flow: Flow, chosen: Sequence[Work]) -> list[str]:
    """What the report lists as not measured."""
    return list(dict.fromkeys(note for whole in _all_work(project) for note in _notes(whole, flow, chosen)))


def _all_work(project: Project) -> Iterator[Work]:
    for arch in project.archs:
        for name, entry in project.suites(arch.name).items():
            builder = (entry.builder and entry.builder.labels) or [project.document.github.runner]
            stages = tuple(project.stages(arch.name, name))
            variants = list(project.variants(arch.name, name).values())
            yield Work(arch, name, entry, variants, stages, builder, project.document.archs[arch.name].labels)


def _share(whole: Work, flow: Flow) -> Work:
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


def _notes(whole: Work, flow: Flow, chosen: Sequence[Work]) -> Iterator[str]:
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
