"""Which files a stage's Python processes read. sitecustomize.py, beside this file, does the watching."""

import os
from dataclasses import dataclass
from pathlib import Path

from kernelgate import processes

_NO_INPUTS = ("/proc/", "/sys/", "/dev/")


@dataclass(frozen=True)
class Observer:
    log: Path

    def added_to(self, env: processes.Changes) -> dict[str, str | None]:
        """The same variables, with those that make each Python process write to the log."""
        search_path = [str(Path(__file__).parent), processes.environment(env).get("PYTHONPATH")]
        return {**env, "PYTHONPATH": os.pathsep.join(filter(None, search_path)), "KERNELGATE_READS": str(self.log)}

    def take(self) -> tuple[set[Path], set[Path]]:
        """The files that were read and not written, and the folders that were listed."""
        paths: dict[bytes, set[Path]] = {b"r": set(), b"w": set(), b"l": set()}
        for record in self.log.read_bytes().split(b"\0")[:-1] if self.log.exists() else ():
            if not (name := os.fsdecode(record[1:])).startswith(_NO_INPUTS) and not name.endswith(".pyc"):
                paths[record[:1]].add(Path(name))
        return paths[b"r"] - paths[b"w"], paths[b"l"]
