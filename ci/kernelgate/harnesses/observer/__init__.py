"""Looks into the Python processes that a stage starts. sitecustomize.py is the part that runs inside them."""

import os
from dataclasses import dataclass
from pathlib import Path

from kernelgate import processes

_NO_INPUTS = ("/proc/", "/sys/", "/dev/")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")


def _with_our_site(env: processes.Changes) -> dict[str, str | None]:
    search_path = [str(Path(__file__).parent), processes.environment(env).get("PYTHONPATH")]
    is_there = search_path[0] in (search_path[1] or "").split(os.pathsep)
    return {**env, "PYTHONPATH": os.pathsep.join(filter(None, search_path[is_there:]))}


def isolated(env: processes.Changes, tops: tuple[Path, Path] | None) -> dict[str, str | None]:
    """The same variables, with those that lead each process from the first checkout's code to the second's."""
    if not tops:
        return dict(env)
    (other, own), changed, now = tops, _with_our_site(env), processes.environment(env)

    def moved(folder: Path) -> Path:
        return (
            own / folder.relative_to(other)
            if folder.is_relative_to(other) and not folder.is_relative_to(own)
            else folder
        )

    for name in filter(now.get, _SEARCH_PATHS):
        folders = now[name].split(os.pathsep)
        changed[name] = os.pathsep.join(str(new) if f and (new := moved(Path(f))).is_dir() else f for f in folders)
    return changed | {"KERNELGATE_OTHER_TOP": str(other), "KERNELGATE_OWN_TOP": str(own)}


@dataclass(frozen=True)
class Seen:
    read: set[Path]  # and not written
    listed: set[Path]  # folders
    lacks_assertions: bool  # a process ran with -O or PYTHONOPTIMIZE


@dataclass(frozen=True)
class Observer:
    log: Path

    def added_to(self, env: processes.Changes) -> dict[str, str | None]:
        """The same variables, with those that make each Python process write to the log."""
        return _with_our_site(env) | {"KERNELGATE_READS": str(self.log)}

    def take(self) -> Seen:
        """What has been noted since the last call."""
        paths: dict[bytes, set[Path]] = {b"r": set(), b"w": set(), b"l": set(), b"O": set()}
        for record in self.log.read_bytes().split(b"\0")[:-1] if self.log.exists() else ():
            if not (name := os.fsdecode(record[1:])).startswith(_NO_INPUTS) and not name.endswith(".pyc"):
                paths[record[:1]].add(Path(name))
        self.log.unlink(missing_ok=True)
        return Seen(paths[b"r"] - paths[b"w"], paths[b"l"], bool(paths[b"O"]))
