"""Lets a project's own build run in another checkout than the one that made it.

CMake writes absolute paths into CTest's files, and into the scripts that it configures. So a build notes the folders
that it was made with, and where these have moved, its text files and links get the new paths. Binaries are left alone.
"""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from kernelgate.evidence.cell import Record
from kernelgate.files import write_text
from kernelgate.git import top_of

_NOTE = "places.json"
_LARGEST_TEXT_BYTES = 64 << 20
# A bracket argument, a quoted argument, a comment, or else an unquoted argument.
_CMAKE_WORD = re.compile(rb'(?s)\[(=*)\[.*?\]\1\]|"(?:\\.|[^"\\])*"|#[^\n]*|(?P<unquoted>(?:\\.|[^\s()"#\\])+)')

Replace = Callable[[bytes], bytes]


class _Places(Record):
    format: Literal[1] = 1
    folders: dict[str, str]  # by what they hold


def note_places(folder: Path, output: Path, suite: Path) -> None:
    """Note in the build's `folder` that the command ran in `suite`, and built into `output`."""
    write_text(folder / _NOTE, _places(output, suite).model_dump_json(indent=2) + "\n")


def follow_move(folder: Path, output: Path, suite: Path, binaries: Collection[Path]) -> bool:
    """Bring the paths in `output` up to date. Return whether any of its folders had moved."""
    try:
        old = _Places.model_validate_json((folder / _NOTE).read_bytes()).folders
    except (FileNotFoundError, ValidationError):  # another version made the build
        return False
    moves = {old[name]: path for name, path in _places(output, suite).folders.items() if name in old}
    if all(before == after for before, after in moves.items()):
        return False
    replace = _replacing(moves)
    for path in _paths_under(output):
        if path.is_symlink():
            _relink(path, replace)
        elif path not in binaries and path.is_file() and path.stat().st_size <= _LARGEST_TEXT_BYTES:
            _rewrite(path, replace)
    note_places(folder, output, suite)
    return True


def _places(output: Path, suite: Path) -> _Places:
    environment = sys.prefix if sys.prefix != sys.base_prefix else None  # CMake finds its Python, and pip's cmake
    folders = {"repository": top_of(suite), "python": environment, "suite": suite, "build": output}
    return _Places(folders={name: str(folder) for name, folder in folders.items() if folder})


def _replacing(moves: Mapping[str, str]) -> Replace:
    """One pass, and the longest path first, since one folder may lie in another. Only whole names match."""
    encoded = {os.fsencode(before): os.fsencode(after) for before, after in moves.items()}
    any_old = b"|".join(map(re.escape, sorted(encoded, key=len, reverse=True)))
    pattern = re.compile(rb"(?<![\w.])(?:%s)(?![\w.-])" % any_old)
    return lambda text: pattern.sub(lambda found: encoded[found[0]], text)


def _paths_under(output: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(output):
        folders[:] = [name for name in folders if name != "CMakeFiles"]  # only the build itself reads these
        yield from (Path(parent, name) for name in (*folders, *files))


def _relink(link: Path, replace: Replace) -> None:
    if (target := replace(old := bytes(link.readlink()))) != old:
        link.unlink()
        link.symlink_to(os.fsdecode(target))


def _rewrite(file: Path, replace: Replace) -> None:
    with file.open("rb") as opened:
        if b"\0" in (start := opened.read(4096)) or b"\0" in (old := start + opened.read()):
            return
    if (new := replace(old)) == old:
        return
    if file.suffix == ".cmake":
        new = _CMAKE_WORD.sub(lambda word: _cmake_word(word, replace), old)
    mode = file.stat().st_mode
    file.unlink()  # it may be read-only, or a hard link to the fat build's file
    file.write_bytes(new)
    file.chmod(mode)


def _cmake_word(word: re.Match[bytes], replace: Replace) -> bytes:
    """An unquoted argument gets quotes if its new path has a space or the like."""
    new = replace(word[0])
    return b'"%s"' % new if word["unquoted"] and new != word[0] and re.search(rb"[\s()#]", new) else new
