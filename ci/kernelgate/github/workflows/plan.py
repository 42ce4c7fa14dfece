"""What the collector of a workflow must find."""

from collections.abc import Sequence

from kernelgate.config.project import Project
from kernelgate.errors import UsageError
from kernelgate.evidence.cell import Level
from kernelgate.evidence.plan import Plan
from kernelgate.github.workflows.work import Flow, Work, left_out
from kernelgate.stages.plan import make_plan


def plan_of(project: Project, flow: Flow, chosen: Sequence[Work]) -> Plan:
    if not chosen:
        raise UsageError(f"the {flow} workflow has nothing to run. `kernelgate workflows` brings it up to date.")
    level = Level.SIMULATED if flow is Flow.HOSTED else Level.HARDWARE
    parts = [make_plan(project, [each.arch], [each.suite], each.stages, level) for each in chosen]
    cells = tuple(cell for part in parts for cell in part.cells)
    return Plan(run=parts[0].run, cells=cells, not_measured=tuple(left_out(project, flow, chosen)))
