"""Route coverage: the kernels that were compiled, and that no case launched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernelgate.collect.shards import by_whole
from kernelgate.config.patterns import matches
from kernelgate.evidence.cell import Level, Problem, Stage
from kernelgate.evidence.manifest import Coverage, Manifest
from kernelgate.evidence.stage import Evidence

_NAMED = 10


@dataclass(frozen=True)
class Unlaunched:
    where: str
    level: Level
    kernels: Sequence[str]
    required: Sequence[str]  # those of them that must be launched

    @property
    def problems(self) -> Iterator[Problem]:
        if self.required:
            more = f" and {len(self.required) - _NAMED} more" if len(self.required) > _NAMED else ""
            message = (
                f"{self.where}: no case launched {', '.join(self.required[:_NAMED])}{more} at level {self.level}. "
                'Add a case, remove the kernel, or narrow "must_launch".'
            )
            yield Problem(code="unlaunched-kernel", message=message)


def unlaunched(evidence: Sequence[Evidence]) -> Iterator[Unlaunched]:
    """For each build and level at which all its proving stages passed in full."""
    passed = [
        [each.manifest for each in shards]
        for (_, number), shards in by_whole(evidence).items()
        if len(shards) == number and not any(each.manifest.problems for each in shards)
    ]
    groups: dict[tuple[str, str, Level], list[Manifest]] = {}
    for manifest in (each for shards in passed for each in shards if each.coverage):
        groups.setdefault((manifest.cell.arch, manifest.cell.subject, manifest.cell.level), []).append(manifest)
    for (arch, subject, level), manifests in groups.items():
        build, coverages = manifests[0].build, [each.coverage for each in manifests if each.coverage]
        if build and _is_complete(coverages, {each.cell.stage for each in manifests}):
            launched = {name for each in coverages for name in each.launched}
            if idle := sorted({kernel.name for kernel in build.kernels} - launched):
                required = [name for name in idle if matches(name, coverages[0].must_launch)]
                yield Unlaunched(f"{arch} / {subject}", level, idle, required)


def _is_complete(coverages: Sequence[Coverage], stages: set[Stage]) -> bool:
    """Where nothing saw a launch, nothing is known, unless launches were demanded."""
    is_seen = any(each.launched or each.must_launch for each in coverages)
    return is_seen and stages.issuperset(coverages[0].stages)
