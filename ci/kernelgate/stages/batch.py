"""The runs of one `nox` command, which share a report.

The evidence folder may also hold older runs, of other sources, so each run notes its own stages under the batch's id.
"""

from collections.abc import Sequence

from kernelgate.evidence.files import write_text
from kernelgate.evidence.stage import Evidence
from kernelgate.formats import stage_folder
from kernelgate.stages.request import Request


def join(request: Request, batch: str, own: Sequence[Evidence]) -> list[Evidence]:
    """Add this run's stages to the batch, and give those of its earlier runs that still stand."""
    notes = request.out / stage_folder.BATCH
    noted, *earlier = notes.read_text(encoding="utf-8", errors="replace").split("\n") if notes.exists() else [""]
    folders = (request.folder(each.manifest.cell, has_result=each.manifest.has_result) for each in own)
    added = [str(folder.relative_to(request.out)) for folder in folders]
    whole = (name for name in earlier if (request.out / name / stage_folder.MANIFEST).exists())
    kept = [name for name in whole if noted == batch and name not in added]
    write_text(notes, "\n".join([batch, *kept, *added]))
    return [stage_folder.read_folder(request.out / name) for name in kept]
