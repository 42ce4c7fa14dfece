"""Evidence against the plan: every planned cell needs current, complete evidence of its level."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernelgate.evidence.cell import Cell, Level, Problem, Stage, Status
from kernelgate.evidence.digests import evidence_digest
from kernelgate.evidence.manifest import Manifest
from kernelgate.evidence.plan import Plan
from kernelgate.evidence.stage import Evidence


@dataclass(frozen=True)
class Gap:
    cell: Cell
    problem: Problem


def is_stale(manifest: Manifest, plan: Plan) -> bool:
    planned = [each.inputs for each in plan.cells if str(each.cell) == str(manifest.cell)]
    is_sound = manifest.digest == evidence_digest(manifest.inputs, manifest.build, manifest.selection)
    return bool(planned) and not (manifest.inputs in planned and is_sound)


def find_gaps(plan: Plan, counted: Sequence[Evidence], stale: Sequence[Evidence]) -> Iterator[Gap]:
    for cell in dict.fromkeys(planned.cell for planned in plan.cells):
        if cause := _cause(cell, counted, stale):
            yield Gap(cell, Problem(code=cause[0], message=f"{cell}: {cause[1]}"))


def _cause(cell: Cell, counted: Sequence[Evidence], stale: Sequence[Evidence]) -> tuple[str, str] | None:
    def of(stage: Stage, evidence: Sequence[Evidence], *, contributed: bool = False) -> list[Manifest]:
        name = str(cell.model_copy(update={"stage": stage}))
        return [
            each.manifest for each in evidence if str(each.manifest.cell) == name and each.contributed == contributed
        ]

    own = of(cell.stage, counted)
    complete = [each for each in own if each.selection is None]
    enough = [each for each in complete if each.status is Status.PASSED and each.cell.level.reaches(cell.level)]
    if enough:
        return _other_binaries(enough[-1], [each for stage in Stage for each in of(stage, counted)])
    if any(each.problems and each.required.reaches(cell.level) for each in own):
        return None  # it is red already, in its own words
    if any(each.status is Status.NOT_RUN for each in complete):
        may_rest = cell.stage is Stage.THROUGHPUT and cell.level is not Level.HARDWARE
        is_explained = any(each.problems for stage in Stage for each in of(stage, counted))
        return None if may_rest or is_explained else ("not-run", f"it did not run, and level {cell.level} is planned.")
    if complete:
        return "level-too-low", f"level {cell.level} is planned, and the best evidence is {complete[-1].cell.level}."
    if own:
        return "partial-evidence", f'only the cases of "-k {own[0].selection}" ran.'
    if of(cell.stage, stale):
        return "stale-evidence", "its evidence was made from other sources, tests or configuration. Run it again."
    aside = " Contributed evidence satisfies no plan." if of(cell.stage, counted, contributed=True) else ""
    return "missing-evidence", f"no evidence was found. Did its job run, and upload its artifact?{aside}"


def _other_binaries(passed: Manifest, suite: Sequence[Manifest]) -> tuple[str, str] | None:
    """A test must have run on a build that is in the evidence, and a timing on binaries that were proven."""
    needed = {Stage.BUILD: (), Stage.THROUGHPUT: (Stage.BUILD, Stage.CORRECTNESS, Stage.EQUIVALENCE)}
    for stage in needed.get(passed.cell.stage, (Stage.BUILD,)):
        builds = [each.build for each in suite if each.cell.stage is stage and each.status is Status.PASSED]
        if builds and passed.build not in builds:
            return "other-binaries", f"it ran on other binaries than those of the {stage} stage. Run it again."
    return None
