"""A stage's evidence as files. docs/evidence.md describes them."""

import hashlib
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from pydantic import ValidationError

from kernelgate.errors import GateError
from kernelgate.evidence.cases import CaseGroup
from kernelgate.evidence.cell import Cell
from kernelgate.evidence.manifest import Binary, Evidence, Manifest
from kernelgate.files import file_digest, write_text
from kernelgate.formats import first_mistake, junit, unreadable
from kernelgate.formats.benchmarks import SamplesFile
from kernelgate.formats.results import read_results, unknown_format
from kernelgate.formats.text import decode, read_limited

MANIFEST, JUNIT, SAMPLES, LOG = "manifest.json", "junit.xml", "samples.json", "log.txt"
COMPILED = "compiled-kernels"  # a folder, for what Triton compiled
LOCAL = ".local.json"  # inputs that only the machine which ran the stage can check


def name_of(cell: Cell, *, has_result: bool = True) -> str:
    """Each level has its own folder, so a simulated run never replaces a hardware result."""
    return f"{cell.arch}/{cell.subject}/{cell.stage}-{cell.level if has_result else 'not-run'}{cell.shard_suffix}"


def write(folder: Path, evidence: Evidence, log: str, compiled: Mapping[Binary, bytes] | None = None) -> None:
    """The manifest is removed first and written last, so that a folder which has one is whole."""
    for name in (MANIFEST, SAMPLES, LOG):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / COMPILED, ignore_errors=True)
    for binary, content in (compiled or {}).items():
        (folder / COMPILED).mkdir(parents=True, exist_ok=True)
        (folder / binary.file).write_bytes(content)
    title = str(evidence.manifest.cell)
    write_text(folder / JUNIT, junit.render(title, [CaseGroup(title, evidence.cases)]))
    if evidence.rows:
        samples = SamplesFile(name=evidence.prefix, device=evidence.device, rows=tuple(evidence.rows))
        write_text(folder / SAMPLES, samples.model_dump_json(exclude_none=True) + "\n")
    if log:
        write_text(folder / LOG, log)
    files = {name: file_digest(folder / name) for name in (JUNIT, SAMPLES) if (folder / name).exists()}
    manifest = evidence.manifest.model_copy(update={"files": files})
    write_text(folder / MANIFEST, manifest.model_dump_json(indent=2) + "\n")


def read_folder(folder: Path) -> Evidence:
    return read(str(folder), lambda name: read_limited(folder / name) if (folder / name).is_file() else None)


def read(where: str, content: Callable[[str], bytes | None]) -> Evidence:
    """`content` gives the bytes of a file in the folder, or None if there is none."""
    try:
        manifest = Manifest.model_validate_json(decode(content(MANIFEST) or b""))
        files = {name: _intact(where, name, content(name), sha256) for name, sha256 in manifest.files.items()}
        rows = SamplesFile.model_validate_json(files[SAMPLES]).rows if SAMPLES in files else ()
    except ValidationError as error:
        raise unreadable(f"the evidence in {where}", first_mistake(error)) from None
    if (results := read_results(f"{where}/{JUNIT}", files.get(JUNIT, b""))) is None:
        raise unknown_format(f"{where}/{JUNIT}")
    return Evidence(manifest, results.cases, rows)


def _intact(where: str, name: str, data: bytes | None, sha256: str) -> bytes:
    if data is None or hashlib.sha256(data).hexdigest() != sha256:
        cause = "is missing" if data is None else "is not the one that its manifest describes"
        raise GateError("damaged-evidence", f"{where}/{name} {cause}. Keep each artifact in a folder of its own.")
    return data
