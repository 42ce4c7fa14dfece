"""The runs of one `nox` command, which share a report.

The evidence folder may also hold older runs of other sources, so each run notes its own stages under the batch's id.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from kernelgate.collect import Collection
from kernelgate.evidence.cases import Results
from kernelgate.evidence.cell import Problem, Record
from kernelgate.evidence.manifest import Evidence
from kernelgate.files import PRIVATE, locked_folder, write_text
from kernelgate.formats import stage_folder


class _Notes(Record):
    format: Literal[1] = 1
    batch: str
    runs: dict[str, list[str] | None] = Field(default_factory=dict)  # each run's stage folders. None: it did not end


@dataclass(frozen=True)
class Batch:
    out: Path
    id: str
    run: str  # the name of this run within the batch

    def note_start(self) -> None:
        self._note(None)

    def with_earlier_runs(self, own: Sequence[Evidence]) -> Collection:
        """Note this run's stages. A run of the batch that was refused or killed keeps the shared report red."""
        added = [stage_folder.name_of(stage.manifest.cell, has_result=stage.manifest.has_result) for stage in own]
        runs = self._note(added)
        earlier = dict.fromkeys(name for names in runs.values() for name in names or () if name not in added)
        whole = [name for name in earlier if (self.out / name / stage_folder.MANIFEST).exists()]
        cut_short = [run for run, names in runs.items() if names is None]
        unfinished = [Problem(code="unfinished-run", message=f"the run of {run} did not finish.") for run in cut_short]
        evidence = [*(stage_folder.read_folder(self.out / name) for name in whole), *own]
        return Collection(evidence, Results(problems=unfinished))

    def _note(self, folders: list[str] | None) -> dict[str, list[str] | None]:
        file, runs = self.out / PRIVATE / "batch.json", {}
        with locked_folder(file.parent):
            with suppress(OSError, ValidationError):
                notes = _Notes.model_validate_json(file.read_bytes())
                runs = notes.runs if notes.batch == self.id else {}
            runs[self.run] = folders
            write_text(file, _Notes(batch=self.id, runs=runs).model_dump_json())
        return runs
