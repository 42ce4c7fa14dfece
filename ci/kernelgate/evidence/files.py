"""Files that are either whole or absent, and whether one was written."""

import uuid
from collections.abc import Iterable
from pathlib import Path


def write_text(path: Path, text: str | Iterable[str]) -> None:
    """Write beside `path`, and take its place only once all is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with partial.open("x", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines([text] if isinstance(text, str) else text)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


Stamp = tuple[int, int] | None  # None: there is no such file


def stamp(file: Path) -> Stamp:
    """It differs once the file is written. It holds the change time, which `touch -d` and `cp -p` cannot set back."""
    status = file.stat() if file.is_file() else None
    return (status.st_ino, status.st_ctime_ns) if status else None
