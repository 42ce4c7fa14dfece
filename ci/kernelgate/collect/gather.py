"""Sorts the given files into evidence folders, loose results and the rest."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from kernelgate.collect.sources import MAX_FILE_BYTES, Source, Walk
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Results
from kernelgate.evidence.cell import Problem, Stage
from kernelgate.evidence.manifest import Evidence
from kernelgate.formats import read_results, stage_folder, unknown_format, unreadable
from kernelgate.formats.text import decode

HEAD_BYTES = 4096
MERGED = "kernelgate report"  # marks the files that we write, wherever they are copied to
_OURS = re.compile(
    rf'<\?xml[^>]*>\s*<testsuites name="{MERGED}"|\{{[^{{]*"generator": "{MERGED}"|<!-- {MERGED} -->'
    rf'|<!doctype html>\s*<!-- {MERGED} -->|\{{\s*"format": \d+,\s*"run": [^{{]*"cells"'
)
_MANIFEST = re.compile(r'(?s)(?=.*"kernelgate"\s*:)(?=.*"format"\s*:)')
_RESULT_WORDS = re.compile(r'<testsuite|avg_ns|t/s|"(benchmarks|results|rows)"|\bunit\b', re.IGNORECASE)
_RESULT_SUFFIXES = (".xml", ".json", ".jsonl", ".csv", ".zip")


@dataclass
class Gathered:
    evidence: list[Evidence] = field(default_factory=list)
    loose: Results = field(default_factory=Results)


def is_our_report(head: bytes) -> bool:
    return bool(_OURS.match(decode(head)))


def gather(paths: Sequence[Path], seen: set[Path] | None = None) -> Gathered:
    """A file that cannot be read becomes a problem, and hides no other. The order of `paths` does not matter.

    Files and folders in `seen` are passed over, and those that are read are added to it.
    """
    found = Gathered()
    by_content: list[tuple[bytes, Results]] = []
    with ExitStack() as held:
        walk = Walk(held, set() if seen is None else seen)
        sources = list(walk.sources([_folder_of_manifest(path) for path in paths]))
        by_path = {source.path: source for source in sources}
        manifests = {source.path for source in sources if _is_manifest(source)}
        folders = {path.parent for path in manifests}
        for source in sources:
            try:
                if source.path in manifests:
                    found.evidence.append(_evidence(source.path.parent, by_path))
                elif not _belongs_to_evidence(source.path, folders):
                    by_content += _loose(source)
            except GateError as error:
                walk.problems.append(Problem.of(error))
    for _, results in sorted(by_content, key=lambda each: each[0]):
        found.loose.extend(results)
    found.loose.problems = sorted([*walk.problems, *found.loose.problems], key=lambda each: each.message)
    found.loose.not_measured.sort()
    return found


def _folder_of_manifest(path: Path) -> Path:
    return path.parent if path.name == stage_folder.MANIFEST and path.is_file() else path


def _is_manifest(source: Source) -> bool:
    try:
        return source.path.name == stage_folder.MANIFEST and bool(_MANIFEST.match(decode(source.read(HEAD_BYTES))))
    except GateError:  # it is then read as a loose file, which reports the cause
        return False


def _belongs_to_evidence(path: PurePosixPath, folders: set[PurePosixPath]) -> bool:
    is_record = path.name in (stage_folder.JUNIT, stage_folder.SAMPLES, stage_folder.LOG)
    if path.parent in folders and (is_record or path.suffix in (".ptx", ".cubin", ".hsaco", ".so")):
        return True
    return any(parent.name == "bin" and parent.parent in folders for parent in path.parents)


def _evidence(folder: PurePosixPath, by_path: dict[PurePosixPath, Source]) -> Evidence:
    evidence = stage_folder.read(
        str(folder), lambda name: by_path[folder / name].read() if folder / name in by_path else None
    )
    build = evidence.manifest.build if evidence.manifest.cell.stage is Stage.BUILD else None
    for binary in build.binaries if build else ():
        source = by_path.get(folder / binary.file)  # large binaries need not be uploaded
        if source and source.size <= MAX_FILE_BYTES and hashlib.sha256(source.read()).hexdigest() != binary.sha256:
            raise GateError("binary-changed", f"{source.path} changed after its build.")
    return evidence


def _loose(source: Source) -> list[tuple[bytes, Results]]:
    name, head = str(source.path), source.read(HEAD_BYTES)
    if is_our_report(head):
        return []
    is_result_like = source.is_named or source.path.suffix in _RESULT_SUFFIXES
    if is_result_like and not decode(head).strip() and source.size <= HEAD_BYTES:
        raise unreadable(name, "it is empty")
    is_binary = b"\0\0\0\0" in head
    data = source.read() if is_result_like or not is_binary else b""
    if results := _read(name, data, must_be_sound=is_result_like):
        if results == Results():
            results.not_measured.append(f"anything in {source.path.name}, which holds no case and no benchmark")
        return [(hashlib.sha256(data).digest(), results)]
    if source.is_named or source.path.suffix == ".zip" or (is_result_like and is_binary):
        raise unknown_format(name)
    return [(b"", Results(not_measured=[f"anything in {source.path.name}, which is of no known format"]))]


def _read(name: str, data: bytes, *, must_be_sound: bool) -> Results | None:
    try:
        return read_results(name, data)
    except GateError:
        # A log may hold a line that only looks like JSON or XML. A result saved as a log is still red when cut off.
        if must_be_sound or _RESULT_WORDS.search(decode(data)):
            raise
        return None
