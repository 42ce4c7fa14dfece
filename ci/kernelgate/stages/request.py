"""What one `kernelgate run` is asked to do."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from kernelgate.config.archs import Arch
from kernelgate.config.project import FILE_NAME, Project
from kernelgate.config.variant import Variant
from kernelgate.evidence.cell import DEFAULT_VARIANT, Cell, Level, Shard, Stage

NEEDS = {
    Stage.BUILD: (),
    Stage.CORRECTNESS: (Stage.BUILD,),
    Stage.EQUIVALENCE: (Stage.BUILD,),
    Stage.THROUGHPUT: (Stage.BUILD, Stage.CORRECTNESS, Stage.EQUIVALENCE),
}


@dataclass(frozen=True)
class Request:
    project: Project
    arch: Arch
    variants: tuple[Variant, ...]
    stages: frozenset[Stage]
    require: Level
    out: Path
    seed: int
    selection: str | None
    against: str | None
    shard: Shard | None = None
    is_in_container: bool = False

    def selection_of(self, stage: Stage) -> str | None:
        """A stage that is only needed runs in full."""
        return self.selection if stage in self.stages and stage is not Stage.BUILD else None

    def cell(self, variant: Variant, stage: Stage, level: Level = Level.BUILT) -> Cell:
        return variant.cell(stage, level).model_copy(update={"shard": None if stage is Stage.BUILD else self.shard})

    def folder(self, cell: Cell, *, has_result: bool = True) -> Path:
        """Each level has its own folder, so a simulated run never replaces a hardware result."""
        shard = f"-{cell.shard.number}-of-{cell.shard.of}" if cell.shard else ""
        return self.out / cell.arch / cell.subject / f"{cell.stage}-{cell.level if has_result else 'not-run'}{shard}"

    def reproduce(self, cell: Cell, selection: str | None) -> str:
        words = ["--suite", cell.suite, *(["--variant", cell.variant] if cell.variant != DEFAULT_VARIANT else [])]
        words += ["--shard", str(cell.shard)] if cell.shard else []
        if cell.stage is not Stage.BUILD:
            words += ["--seed", str(self.seed), *(["-k", selection] if selection else [])]
            words += ["--require", self.require] if self.require is not Level.SIMULATED else []
        if self.against and cell.stage in self.stages & {Stage.EQUIVALENCE, Stage.THROUGHPUT}:
            words += ["--against", self.against]
        words += ["--container"] if self.is_in_container else []
        noxfile = self.project.root / "noxfile.py"
        if self.project.file.name == FILE_NAME and noxfile.is_file() and b"kernelgate" in noxfile.read_bytes():
            return shlex.join(["nox", "-s", f"{cell.arch}-{cell.stage}", "--", *words])
        config = os.path.relpath(self.project.file)
        return shlex.join(["kernelgate", "run", cell.arch, "--config", config, "--stage", cell.stage, *words])
