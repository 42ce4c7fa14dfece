"""Takes each suite of an arch, in each of its variants, through its stages."""

from collections.abc import Iterator
from contextlib import nullcontext

from kernelgate.evidence.stage import Evidence
from kernelgate.stages.against import checked_out
from kernelgate.stages.machine import Machine
from kernelgate.stages.request import NEEDS, Request
from kernelgate.stages.runs import Runs
from kernelgate.stages.suite_run import Progress


def run(request: Request, progress: Progress) -> Iterator[Evidence]:
    """The evidence of each stage that was asked for, and of those that it needs, as it comes."""
    wanted = {each for stage in request.stages for each in (stage, *NEEDS[stage])}
    with checked_out(request.project, request.against) if request.against else nullcontext() as reference:
        runs = Runs(request, Machine(request), progress, reference)
        for variant in request.variants:
            if request.stages.intersection(variant.stages):
                yield from (runs.of(variant).settle(stage) for stage in variant.stages if stage in wanted)
