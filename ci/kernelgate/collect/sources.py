"""The files in folders and zips, under stated limits. Nothing is unpacked to disk."""

import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from kernelgate.errors import GateError
from kernelgate.evidence.cell import Problem
from kernelgate.files import PRIVATE
from kernelgate.formats import unreadable
from kernelgate.formats.stage_folder import LOCAL

MAX_FILE_BYTES = 256 << 20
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
            raise GateError("too-large", f"{self.path} has {self.size:,} bytes, over the limit of {MAX_FILE_BYTES:,}.")
        try:
            with self.opener() as file:
                return file.read(limit or MAX_FILE_BYTES)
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
                data = Source(PurePosixPath(file), 0, lambda: file.open("rb")).read()
                source = Source(PurePosixPath(file), len(data), partial(io.BytesIO, data), is_named)
            else:
                source = Source(PurePosixPath(file.as_posix()), file.stat().st_size, lambda: file.open("rb"), is_named)
        except OSError as error:
            self.problems.append(Problem.of(unreadable(str(file), str(error.strerror))))
        else:
            yield from self._expanded(source, depth=0)

    def _expanded(self, source: Source, depth: int) -> Iterator[Source]:
        try:
            is_zip = source.read(4) in (b"PK\x03\x04", b"PK\x05\x06") and source.path.suffix not in (
                ".whl",
                ".jar",
                ".npz",
            )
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
    return name in (
        "__MACOSX",
        ".git",
        ".nox",
        ".venv",
        ".DS_Store",
        ".gitignore",
        PRIVATE,
        LOCAL,
        ".batch",
    ) or name.startswith("._")
