"""Sees which files in some folders are opened, by any process and in any language, through Linux's inotify."""

import os
import select
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from inotify_simple import INotify, flags

_EVENTS = flags.CLOSE_NOWRITE | flags.CLOSE_WRITE | flags.OPEN | flags.CREATE
_POLL_SECONDS = 0.05


@dataclass
class Opened:
    files: set[Path] = field(default_factory=set)
    read_only: set[Path] = field(default_factory=set)  # those of them that some process opened only to read
    folders: set[Path] = field(default_factory=set)  # to be listed
    blindness: str = ""  # why some may be missing


class Watcher:
    def __init__(self, is_skipped: Callable[[Path], bool]) -> None:
        self._is_skipped, self._lock = is_skipped, threading.Lock()
        self._folders: dict[int, Path] = {}
        self._opened, self._blindness = Opened(), ""
        self._inotify: INotify | None = None

    @contextmanager
    def watching(self, tops: Iterable[Path]) -> Iterator[None]:
        """A thread keeps Linux's queue of events short."""
        try:
            self._inotify = inotify = INotify()
        except OSError as error:
            self._blindness = f"inotify cannot be used: {error.strerror}"
            yield
            return
        has_ended = threading.Event()

        def keep_reading() -> None:
            while not has_ended.is_set():
                if select.select([inotify], [], [], _POLL_SECONDS)[0]:
                    self._read()

        with inotify:
            for top in tops:
                self._add(top)
                self._read()  # our own walk fills the queue too
            (thread := threading.Thread(target=keep_reading, daemon=True)).start()
            try:
                yield
            finally:
                has_ended.set()
                thread.join()

    def take(self) -> Opened:
        """What has been opened since the last call."""
        self._read()
        with self._lock:
            taken, self._opened = self._opened, Opened()
        taken.blindness = self._blindness or taken.blindness
        return taken

    def _add(self, top: Path) -> None:
        assert self._inotify
        for parent, folders, _ in os.walk(top):
            folders[:] = [name for name in folders if not self._is_skipped(Path(parent, name))]
            try:
                self._folders[self._inotify.add_watch(parent, _EVENTS)] = Path(parent)
            except (FileNotFoundError, NotADirectoryError):  # it has gone since
                continue
            except OSError as error:
                self._blindness = f"{parent} cannot be watched ({error.strerror}): see fs.inotify.max_user_watches"
                return

    def _read(self) -> None:
        with self._lock:
            while self._inotify and (events := self._inotify.read(timeout=0)):
                for event in events:
                    if event.mask & flags.Q_OVERFLOW:
                        self._opened.blindness = "files were opened faster than they could be noted"
                    elif event.mask & _EVENTS:
                        self._note(self._folders[event.wd] / event.name, event.mask)

    def _note(self, path: Path, mask: int) -> None:
        if not mask & flags.ISDIR:
            self._opened.files.add(path)
            self._opened.read_only.update([path] if mask & flags.CLOSE_NOWRITE else [])
        elif not mask & flags.CREATE:
            self._opened.folders.add(path)
        elif not self._is_skipped(path):
            self._add(path)
