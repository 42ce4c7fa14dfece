"""Files and folders: digests, writes that are whole or absent, and locks."""

import fcntl
import hashlib
import json
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

PRIVATE = ".kernelgate"  # our own files within an evidence folder. It also marks the folder as evidence
PASSES = f"{PRIVATE}/passes"  # for --reuse
_SETTLED_NANOSECONDS = 2 * 10**9  # a second write within one tick of the file system's clock leaves the same stamp
_LONGEST_TICK_SECONDS = 0.02  # Linux's are 1 to 10 ms. A file system that counts whole seconds is not waited for

Stamp = tuple[int, int] | None  # None: there is no such file


def stamp(file: Path) -> Stamp:
    """A value that changes when the file is written. It holds the change time, which `cp -p` cannot set back."""
    status = file.stat() if file.is_file() else None
    return (status.st_ino, status.st_ctime_ns) if status else None


def change_time_now(folder: Path) -> int:
    """A file that is written after this call has a later stamp, and one that was written before it does not.

    It touches the folder, since the file system's clock may differ from ours, and waits for that clock's next tick.
    """

    def touched() -> int:
        os.utime(folder)
        return folder.stat().st_ctime_ns

    now, deadline = touched(), time.monotonic() + _LONGEST_TICK_SECONDS
    while touched() <= now and time.monotonic() < deadline:
        time.sleep(0.001)
    return now


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def file_digest(file: Path) -> str:
    now = stamp(file)
    is_settled = now and time.time_ns() - now[1] > _SETTLED_NANOSECONDS
    return (_hashed if is_settled else _hashed.__wrapped__)(file, now)


@cache
def _hashed(file: Path, version: Stamp) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def files_digest(root: Path, files: Iterable[Path]) -> str:
    """A digest of names and contents that is the same wherever `root` is checked out."""
    return digest(sorted((os.path.relpath(file, root), file_digest(file)) for file in set(files)))


def holds_no_sources(folder: Path) -> bool:
    """Whether a folder is hidden, or holds evidence, a Python environment or a CMake build."""

    def has(name: str) -> bool:
        return os.path.lexists(folder / name)

    is_generated = folder.name.startswith(".") or folder.name.endswith(("__pycache__", ".egg-info"))
    is_build = has("CMakeCache.txt") and has("CMakeFiles") and not has("CMakeLists.txt")
    return is_generated or is_build or has(PRIVATE) or has("pyvenv.cfg")


def files_under(path: Path) -> Iterator[Path]:
    """`path` itself, or the files below it. Leaves out hidden files, and folders that hold no sources."""
    if path.is_file():
        yield path
    visited = set()
    for parent, folders, names in os.walk(path, followlinks=True):
        real = Path(parent).resolve()
        if real in visited or (parent != str(path) and holds_no_sources(Path(parent))):
            folders.clear()
            continue
        visited.add(real)  # a link may lead back here
        folders.sort()
        yield from (file for name in names if not name.startswith(".") and (file := Path(parent, name)).is_file())


def write_text(path: Path, text: str | Iterable[str]) -> None:
    """Write beside `path`, and replace it only when everything is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with unfinished.open("x", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines([text] if isinstance(text, str) else text)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


@contextmanager
def locked_folder(folder: Path, on_wait: Callable[[str], None] = lambda _: None) -> Iterator[None]:
    """Make the folder, and keep other runs out of it. The lock needs no right to write, and ends with this process.

    Raise from `on_wait` to give up where another run holds the lock.
    """
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait(f"waiting for another run to finish with {folder}")
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            except OSError:  # NFS cannot lock a folder
                pass
            if folder.exists() and os.path.samestat(os.fstat(descriptor), folder.stat()):  # else it was pruned
                yield
                return
        finally:
            os.close(descriptor)
