"""Finds the files in folders and zips, under stated limits, and sorts them into evidence, loose results and the rest.

Nothing is unpacked to disk.
"""

import hashlib
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from kernelgate.config.stages import TableHint
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Results
from kernelgate.evidence.cell import Problem, Stage
from kernelgate.evidence.manifest import Evidence
from kernelgate.evidence.mutants import Mutation, newest
from kernelgate.files import PRIVATE
from kernelgate.formats import mutants_file, stage_folder, unreadable
from kernelgate.formats.results import read_results, unknown_format
from kernelgate.formats.stage_folder import LOCAL
from kernelgate.formats.tables import Origin, Search
from kernelgate.formats.text import MAX_FILE_BYTES, decode, read_limited, read_stream, too_large

MAX_UNZIPPED_BYTES = 2 << 30  # of one zip, with the zips inside it
MAX_ZIP_DEPTH = 3
MAX_ZIP_MEMBERS = 100_000
_ZIP_ERRORS = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class Source:
    path: PurePosixPath  # as given, and on through any zips
    size: int
    opener: Callable[[], IO[bytes]]
    is_named: bool = False  # the user named this very file, so it has to be a result

    def read(self, limit: int | None = None) -> bytes:
        """The whole file, or its first `limit` bytes."""
        if limit is None and self.size > MAX_FILE_BYTES:
            raise too_large(str(self.path))
        try:
            with self.opener() as file:
                return file.read(limit) if limit else read_stream(str(self.path), file)
        except _ZIP_ERRORS as error:
            raise unreadable(str(self.path), getattr(error, "strerror", None) or str(error)) from None


@dataclass
class Walk:
    held: ExitStack  # keeps the zips open
    seen: set[Path]
    problems: list[Problem] = field(default_factory=list)
    _unzipped: int = 0

    def sources(self, paths: Sequence[Path]) -> Iterator[Source]:
        """Each file once, however many of the paths lead to it."""
        for path in sorted(paths, key=Path.is_dir):  # named files first, so that they count as named
            if not path.exists():
                self.problems.append(Problem(code="missing-input", message=f"{path} does not exist."))
            elif path.is_dir():
                for file in self._files(path):
                    yield from self._on_disk(file, is_named=False)
            else:
                yield from self._on_disk(path, is_named=True)

    def _files(self, folder: Path) -> Iterator[Path]:
        def complain(error: OSError) -> None:
            self.problems.append(Problem.of(unreadable(str(error.filename), str(error.strerror))))

        for parent, folders, names in os.walk(folder, onerror=complain, followlinks=True):
            if not self._is_new(Path(parent)):
                folders.clear()
                continue
            folders[:] = sorted(name for name in folders if not _is_litter(name))
            files = (Path(parent, name) for name in sorted(names) if not _is_litter(name))
            yield from (file for file in files if file.is_file() or not file.exists())  # no pipes or devices

    def _is_new(self, path: Path) -> bool:
        before = len(self.seen)
        self.seen.add(Path(os.path.realpath(path)))
        return len(self.seen) > before

    def _on_disk(self, file: Path, *, is_named: bool) -> Iterator[Source]:
        if not self._is_new(file):
            return
        self._unzipped = 0
        try:
            if file.exists() and not file.is_file():  # a pipe can be read only once
                data = read_limited(file)
                source = Source(PurePosixPath(file), len(data), partial(io.BytesIO, data), is_named)
            else:
                source = Source(PurePosixPath(file.as_posix()), file.stat().st_size, lambda: file.open("rb"), is_named)
        except OSError as error:
            self.problems.append(Problem.of(unreadable(str(file), str(error.strerror))))
        except GateError as error:
            self.problems.append(Problem.of(error))
        else:
            yield from self._expanded(source, depth=0)

    def _expanded(self, source: Source, depth: int) -> Iterator[Source]:
        try:
            is_package = source.path.suffix in (".whl", ".jar", ".npz")
            is_zip = source.read(4) in (b"PK\x03\x04", b"PK\x05\x06") and not is_package
            members = self._members(source, depth) if is_zip else None
        except GateError as error:
            self.problems.append(Problem.of(error))
            return
        if members is None:
            yield source
        for member in members or ():
            yield from self._expanded(member, depth + 1)

    def _members(self, source: Source, depth: int) -> list[Source]:
        if depth == MAX_ZIP_DEPTH:
            raise GateError("too-deep", f"{source.path} lies within {depth} zips, which is the limit.")
        try:
            # Seeking in a zip's member means unpacking it again, so an inner zip is held in memory.
            file = io.BytesIO(source.read()) if depth else self.held.enter_context(source.opener())
            archive = zipfile.ZipFile(file)
        except _ZIP_ERRORS as error:
            raise unreadable(str(source.path), f"it is a damaged zip ({error})") from None
        entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
        self._unzipped += sum(entry.file_size for entry in entries)  # zipfile never reads past a stated size
        if self._unzipped > MAX_UNZIPPED_BYTES or len(entries) > MAX_ZIP_MEMBERS:
            limits = f"{MAX_UNZIPPED_BYTES:,} bytes or {MAX_ZIP_MEMBERS:,} files"
            raise GateError("too-large", f"{source.path} unzips to more than the limit of {limits}.")
        named = ((entry, entry.filename.replace("\\", "/").split("/")) for entry in entries)
        return [
            Source(source.path.joinpath(*parts), entry.file_size, partial(archive.open, entry))
            for entry, parts in named
            if not any(map(_is_litter, parts))
        ]


def _is_litter(name: str) -> bool:
    litter = "__MACOSX", ".git", ".nox", ".venv", ".DS_Store", ".gitignore", PRIVATE, LOCAL, ".batch"
    return name in litter or name.startswith("._")


HEAD_BYTES = 4096
MERGED = "kernelgate report"  # marks the files that we write, wherever they are copied to
_OURS = re.compile(
    rf'<\?xml[^>]*>\s*<testsuites name="{MERGED}"|\{{[^{{]*"generator": "{MERGED}"|<!-- {MERGED} -->'
    rf'|<!doctype html>\s*<!-- {MERGED} -->|\{{\s*"format": \d+,\s*"run": [^{{]*"cells"'
)
_MANIFEST = re.compile(r'(?s)(?=.*"kernelgate"\s*:)(?=.*"format"\s*:)')
# What only a result holds. A log may well say "unit tests" or "3 it/s".
_RESULT_WORDS = re.compile(
    r'<testsuite|avg_ns|\|\s*t/s\s*\||"(benchmarks|results|rows|unit|request_throughput)"\s*:|test_backend_ops'
    r'|(^|[,;|\t]) *"?(unit|op_params|request_throughput)"? *($|[,;|\t])',
    re.IGNORECASE | re.MULTILINE,
)
_LOG_HEAD_BYTES = 1 << 20  # of a file over the limit, to tell a log from a result
_RESULT_SUFFIXES = (".xml", ".json", ".jsonl", ".csv", ".zip")


@dataclass
class Gathered:
    evidence: list[Evidence] = field(default_factory=list)
    loose: Results = field(default_factory=Results)
    mutations: list[Mutation] = field(default_factory=list)


def is_our_report(head: bytes) -> bool:
    return bool(_OURS.match(decode(head)))


def gather_inputs(paths: Sequence[Path], seen: set[Path] | None = None, table: TableHint | None = None) -> Gathered:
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
                elif mutants_file.is_ours(source.path.name, source.read):
                    found.mutations.append(mutants_file.read(str(source.path), source.read()))
                elif not _belongs_to_evidence(source.path, folders):
                    by_content += _loose(source, table or TableHint())
            except GateError as error:
                walk.problems.append(Problem.of(error))
    for _, results in sorted(by_content, key=lambda pair: pair[0]):
        found.loose.extend(results)
    found.loose.problems = sorted([*walk.problems, *found.loose.problems], key=lambda problem: problem.message)
    found.loose.not_measured.sort()
    found.mutations = newest(found.mutations)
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


def _loose(source: Source, table: TableHint) -> list[tuple[bytes, Results]]:
    name, head = str(source.path), source.read(HEAD_BYTES)
    if is_our_report(head):
        return []
    is_result_like = source.is_named or source.path.suffix in _RESULT_SUFFIXES
    if is_result_like and not decode(head).strip() and source.size <= HEAD_BYTES:
        raise unreadable(name, "it is empty")
    is_binary = b"\0\0\0\0" in head
    is_other = not is_result_like and (is_binary or _is_long_log(source))
    data = b"" if is_other else source.read()
    search = Search(table, Origin.FILE if source.is_named else Origin.FOLDER)
    if results := _read(name, data, search, must_be_sound=is_result_like):
        if results == Results():
            results.not_measured.append(f"anything in {source.path.name}, which holds no case and no benchmark")
        return [(hashlib.sha256(data).digest(), results)]
    if source.is_named or source.path.suffix == ".zip" or (is_result_like and is_binary):
        raise unknown_format(name)
    return [(b"", Results(not_measured=[f"anything in {source.path.name}, which is of no known format"]))]


def _is_long_log(source: Source) -> bool:
    """A file over the limit is an error only if it begins like a result."""
    if source.size <= MAX_FILE_BYTES:
        return False
    try:
        return _read(str(source.path), source.read(_LOG_HEAD_BYTES), must_be_sound=False) is None
    except GateError:
        return False


def _read(name: str, data: bytes, search: Search | None = None, *, must_be_sound: bool) -> Results | None:
    try:
        return read_results(name, data, search)
    except GateError:
        # A log may hold a line that only looks like JSON or XML. A result saved as a log is still red when cut off.
        if must_be_sound or _RESULT_WORDS.search(decode(data)):
            raise
        return None
