"""A stage's evidence goes into its folder, and comes back if it is still current."""

import shutil
from datetime import UTC, datetime

from kernelgate import __version__
from kernelgate.errors import GateError
from kernelgate.evidence.cell import Cell, Stage, Status
from kernelgate.evidence.digests import evidence_digest
from kernelgate.evidence.manifest import Build, Manifest, Origin
from kernelgate.evidence.stage import Evidence
from kernelgate.formats import stage_folder
from kernelgate.stages.judgement import Judgement
from kernelgate.stages.request import Request


def current(request: Request, cell: Cell, inputs: str, build: Build | None) -> Evidence | None:
    """The cell's stored evidence, if it passed in full on these inputs and, after the build, on these binaries."""
    try:
        stored = stage_folder.read_folder(request.folder(cell.suite, cell.stage, cell.level))
    except (GateError, OSError):
        return None
    manifest = stored.manifest
    is_current = manifest.digest == evidence_digest(
        inputs, manifest.build if cell.stage is Stage.BUILD else build, None
    )
    return stored if is_current and manifest.cell == cell and manifest.status is Status.PASSED else None


def store(request: Request, cell: Cell, inputs: str, judgement: Judgement, origin: Origin, seconds: float) -> Evidence:
    selection = request.selection_of(cell.stage)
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
        against=judgement.against,
        seed=request.seed,
        reproduce=request.reproduce(cell, selection),
    )
    evidence = Evidence(manifest, judgement.all_cases, judgement.rows)
    # What gave no result must not replace a result.
    if manifest.has_result:
        shutil.rmtree(request.folder(cell.suite, cell.stage, None), ignore_errors=True)
    stage_folder.write(
        request.folder(cell.suite, cell.stage, cell.level if manifest.has_result else None), evidence, judgement.log
    )
    return evidence
