"""The files that a source is made of, found with no compiler."""

import re
from collections.abc import Sequence
from pathlib import Path

from kernelgate.evidence.digests import files_under

_INCLUDE = re.compile(rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include\b[ \t]*(?:["<]([^">\r\n]+)[">])?', re.MULTILINE)
_CODE = {".h", ".hh", ".hpp", ".cuh", ".inc", ".inl", ".def", ".cu", ".hip", ".cpp"}


def included_files(source: Path, include: Sequence[Path]) -> set[Path]:
    """`source` and every header that it may reach, whichever way its `#if`s go. A compiler's own are not listed."""
    found: set[Path] = set()
    waiting = [source]
    while waiting:
        file = waiting.pop().resolve()
        if file in found or not file.is_file():
            continue
        found.add(file)
        folders = (file.parent, source.parent, *include)
        for name in _INCLUDE.findall(file.read_bytes()):
            if name:
                waiting += [folder / name.decode(errors="surrogateescape") for folder in folders]
            else:  # a macro names the header, so it can be any
                waiting += [path for folder in folders for path in files_under(folder) if path.suffix in _CODE]
    return found
