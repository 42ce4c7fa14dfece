"""The generated workflows against those in the repository."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kernelgate.errors import UsageError
from kernelgate.evidence.files import write_text
from kernelgate.github.workflows.text import heading
from kernelgate.github.workflows.work import Flow

FOLDER = Path(".github/workflows")


@dataclass(frozen=True)
class Change:
    file: Path
    old: str | None  # None: there is no such file
    new: str | None

    @property
    def diff(self) -> str:
        name = (FOLDER / self.file.name).as_posix()
        old, new = ((text or "").splitlines() for text in (self.old, self.new))
        return "\n".join(difflib.unified_diff(old, new, f"{name} (found)", f"{name} (expected)", lineterm=""))


def changes(top: Path, config: str, wanted: Mapping[str, str]) -> list[Change]:
    """What must change. A file of ours that is no longer wanted goes, or its jobs would wait for a runner."""
    found = []
    for flow in Flow:
        file, new = top / FOLDER / flow.file_name, wanted.get(flow.file_name)
        old = file.read_text("utf-8-sig", errors="replace") if file.exists() else None
        if old != new and (new is not None or _is_ours(old, config)):
            found.append(Change(file, old, new))
    return found


def apply(pending: list[Change], config: str) -> None:
    for change in pending:
        if change.old and not _is_ours(change.old, config):
            raise UsageError(f"{change.file} was not written from {config}, so it is kept. Rename or delete it.")
    for change in pending:
        if change.new is None:
            change.file.unlink()
        else:
            write_text(change.file, change.new)


def _is_ours(text: str | None, config: str) -> bool:
    return heading(config) in (text or "")
