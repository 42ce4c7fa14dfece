"""From bytes as people and tools save them to plain text."""

import codecs
import re
from pathlib import Path

from kernelgate.errors import GateError

MAX_FILE_BYTES = 256 << 20
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_DECLARED = re.compile(rb"\s*<\?xml[^>]{0,100}encoding=[\"']([\w.-]+)")
_MULTIBYTE = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read_limited(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """The bytes of a file or a pipe. Raises GateError past the limit, and OSError where the file cannot be read."""
    if path.stat().st_size <= limit:
        with path.open("rb") as file:  # a pipe states no size, and a file may still grow
            data = file.read(limit + 1)
        if len(data) <= limit:
            return data
    raise too_large(str(path), limit)


def too_large(name: str, limit: int = MAX_FILE_BYTES) -> GateError:
    return GateError("too-large", f"{name} is larger than the limit of {limit >> 20:,} MiB, so it was not read.")


def decode(data: bytes) -> str:
    """Text with \\n line ends, and with no byte order mark, colours or control characters."""
    text = data.decode(_encoding(data), errors="replace")
    return printable(text.replace("\r\n", "\n").replace("\r", "\n"))


def printable(text: str) -> str:
    return str(text) if text.isprintable() else _CONTROL.sub("", _COLOUR.sub("", text))


def _encoding(data: bytes) -> str:
    for mark, name in _BOMS:
        if data.startswith(mark):
            return name
    even, odd = data[0:16:2], data[1:16:2]
    if odd and all(even) != all(odd) and not (any(even) and any(odd)):
        return "utf-16-le" if any(even) else "utf-16-be"
    if data.isascii() or _MULTIBYTE.search(data):
        return "utf-8"
    declared = _DECLARED.match(data)
    name = declared[1].decode().lower() if declared else ""
    return name if name.startswith(("iso-8859-", "windows-125")) and _exists(name) else "cp1252"


def _exists(encoding: str) -> bool:
    try:
        return bool(codecs.lookup(encoding))
    except LookupError:
        return False
