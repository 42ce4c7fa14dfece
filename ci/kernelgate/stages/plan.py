"""What should run, from kernelgate.yml and the checkout."""

import os
from collections.abc import Collection, Sequence

from kernelgate.config.archs import Arch
from kernelgate.config.project import Project
from kernelgate.errors import UsageError
from kernelgate.evidence.cell import Level, Stage
from kernelgate.evidence.plan import Plan, Planned
from kernelgate.stages.inputs import inputs_digest


def make_plan(
    project: Project, archs: Sequence[Arch], suites: Collection[str], stages: Collection[Stage], require: Level
) -> Plan:
    """No suites, or no stages, means all."""
    cells = [
        Planned(
            cell=variant.cell(stage, Level.BUILT if stage is Stage.BUILD else require),
            inputs=inputs_digest(project, variant, stage, project.root / "evidence"),
        )
        for arch in archs
        for suite in project.suites(arch.name)
        for variant in project.variants(arch.name, suite).values()
        for stage in variant.stages
        if (not suites or suite in suites) and (not stages or stage in stages)
    ]
    if not cells:
        raise UsageError("no declared stage matches, so the plan would be empty.")
    left_out = [f"{arch.name}, which the plan leaves out" for arch in project.archs if arch not in archs]
    left_out += [f"{stage}, which the plan leaves out" for stage in Stage if stages and stage not in stages]
    return Plan(run=os.environ.get("GITHUB_RUN_ID") or None, cells=tuple(cells), not_measured=tuple(left_out))
