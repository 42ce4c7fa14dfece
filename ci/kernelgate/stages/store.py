"""A stage's evidence goes into its folder, and comes back if it is still current."""

import shutil
from datetime import UTC, datetime

from kernelgate import __version__
from kernelgate.config.variant import Variant
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Property
from kernelgate.evidence.cell import Cell, Stage, Status
from kernelgate.evidence.digests import evidence_digest
from kernelgate.evidence.manifest import Build, Coverage, Manifest, Origin
from kernelgate.evidence.stage import Evidence
from kernelgate.formats import stage_folder
from kernelgate.stages.judgement import Judgement
from kernelgate.stages.request import Request
from kernelgate.suites.foreign import is_installed


def current(request: Request, cell: Cell, inputs: str, build: Build | None) -> Evidence | None:
    """The cell's stored evidence, if it passed in full on these inputs and, after the build, on these binaries."""
    try:
        stored = stage_folder.read_folder(request.folder(cell))
    except (GateError, OSError):
        return None
    manifest = stored.manifest
    is_current = manifest.digest == evidence_digest(
        inputs, manifest.build if cell.stage is Stage.BUILD else build, None
    )
    if manifest.build and not is_installed(manifest.build.packages):
        return None
    return stored if is_current and manifest.cell == cell and manifest.status is Status.PASSED else None


def store(
    request: Request, variant: Variant, stage: Stage, inputs: str, judgement: Judgement, origin: Origin, seconds: float
) -> Evidence:
    cell, selection = request.cell(variant, stage, judgement.level), request.selection_of(stage)
    manifest = Manifest(
        kernelgate=__version__,
        cell=cell,
        status=judgement.status,
        required=request.require,
        problems=tuple(judgement.all_problems),
        not_measured=tuple(judgement.not_measured),
        inputs=inputs,
        selection=selection,
        digest=evidence_digest(inputs, judgement.build, selection),
        origin=origin,
        finished=datetime.now(UTC),
        seconds=round(seconds, 3),
        device=judgement.gpu,
        build=judgement.build,
        size_base=judgement.size_base,
        against=judgement.against,
        counts=judgement.counts,
        launches=tuple(judgement.launches),
        proofs=tuple(judgement.proofs),
        coverage=_coverage(variant, stage, judgement),
        seed=request.seed,
        reproduce=request.reproduce(cell, selection),
    )
    evidence = Evidence(manifest, judgement.all_cases, judgement.rows)
    # What gave no result must not replace a result.
    if manifest.has_result:
        shutil.rmtree(request.folder(cell, has_result=False), ignore_errors=True)
    stage_folder.write(request.folder(cell, has_result=manifest.has_result), evidence, judgement.log)
    return evidence


def _coverage(variant: Variant, stage: Stage, judgement: Judgement) -> Coverage | None:
    """Throughput has no part: it does not run everywhere, and it proves no values."""
    proving = tuple(each for each in variant.stages if each in (Stage.CORRECTNESS, Stage.EQUIVALENCE))
    if stage not in proving:
        return None
    launched = {value.rpartition("=")[0] for case in judgement.cases for value in case.values(Property.LAUNCHES)}
    launched |= {each.kernel for each in judgement.launches}
    return Coverage(
        launched=tuple(sorted(launched)), stages=proving, must_launch=tuple(variant.entry.build.must_launch)
    )
