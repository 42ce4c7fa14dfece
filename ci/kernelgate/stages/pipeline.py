"""Takes each suite of an arch through its stages."""

from collections.abc import Iterator
from contextlib import nullcontext

from kernelgate.evidence.stage import Evidence
from kernelgate.stages.against import checked_out
from kernelgate.stages.machine import Machine
from kernelgate.stages.request import Request
from kernelgate.stages.suite_run import NEEDS, Progress, SuiteRun


def run(request: Request, progress: Progress) -> Iterator[Evidence]:
    """The evidence of each stage that was asked for, and of those that it needs, as it comes."""
    machine = Machine(request)
    wanted = {each for stage in request.stages for each in (stage, *NEEDS[stage])}
    with checked_out(request.project, request.against) if request.against else nullcontext() as reference:
        for name in request.suites:
            suite = SuiteRun(request, name, machine, progress, reference)
            if request.stages.intersection(suite.stages):
                yield from (suite.settle(stage) for stage in suite.stages if stage in wanted)
