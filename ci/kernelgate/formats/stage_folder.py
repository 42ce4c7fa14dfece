"""A stage's evidence on disk. docs/evidence.md describes the files."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from kernelgate.errors import GateError
from kernelgate.evidence.cell import Record
from kernelgate.evidence.files import write_text
from kernelgate.evidence.manifest import Manifest
from kernelgate.evidence.rows import Row
from kernelgate.evidence.stage import Evidence
from kernelgate.formats import junit

MANIFEST, JUNIT, SAMPLES, LOG = "manifest.json", "junit.xml", "samples.json", "log.txt"


class SamplesFile(Record):
    format: Literal[1] = 1
    rows: tuple[Row, ...]


def write(folder: Path, evidence: Evidence, log: str) -> None:
    """The manifest goes first and comes back last, so that a folder which has one is whole."""
    for name in (MANIFEST, SAMPLES, LOG):
        (folder / name).unlink(missing_ok=True)
    junit.write(folder / JUNIT, [(str(evidence.manifest.cell), evidence.cases)])
    if evidence.rows:
        write_text(folder / SAMPLES, SamplesFile(rows=tuple(evidence.rows)).model_dump_json() + "\n")
    if log:
        write_text(folder / LOG, log)
    write_text(folder / MANIFEST, evidence.manifest.model_dump_json(indent=2) + "\n")


def read(folder: Path) -> Evidence:
    try:
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
        has_samples = (folder / SAMPLES).exists()
        rows = SamplesFile.model_validate_json((folder / SAMPLES).read_bytes()).rows if has_samples else ()
    except (OSError, ValidationError) as error:
        raise GateError("unreadable", f"the evidence in {folder} cannot be read: {error}") from None
    return Evidence(manifest, junit.read(folder / JUNIT), rows)
