"""From a file, as people and tools save it, to plain text."""

import io
import re
from pathlib import Path
from typing import IO

from kernelgate.errors import GateError

MAX_FILE_BYTES = 256 << 20
_STEP_BYTES = 1 << 20
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_WINDOWS = "cp1252"
_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read_limited(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """The bytes of a file or a pipe. Raises GateError past the limit, and OSError where the file cannot be read."""
    if path.stat().st_size > limit:
        raise too_large(str(path), limit)
    with path.open("rb") as file:
        return read_stream(str(path), file, limit)


def read_stream(name: str, file: IO[bytes], limit: int = MAX_FILE_BYTES) -> bytes:
    """Reads in steps, because a pipe states no size and a file may still grow."""
    data = io.BytesIO()
    while piece := file.read(_STEP_BYTES):
        if data.tell() + len(piece) > limit:
            raise too_large(name, limit)
        data.write(piece)
    return data.getvalue()


def too_large(name: str, limit: int = MAX_FILE_BYTES) -> GateError:
    return GateError("too-large", f"{name} is larger than the limit of {limit >> 20:,} MiB, so it was not read.")


def decode(data: bytes) -> str:
    """Text with \\n line ends, and with no byte order mark, colours or control characters."""
    import chardet  # slow to import, and most commands read no result file

    found = chardet.detect(data, include_encodings=("ascii", *_UNICODE, _WINDOWS), max_bytes=len(data) + 1)
    text = data.decode(found["encoding"] or _WINDOWS, errors="replace")  # binary data has no encoding
    return printable(text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n"))


def printable(text: str) -> str:
    return str(text) if text.isprintable() else _CONTROL.sub("", _COLOUR.sub("", text))
