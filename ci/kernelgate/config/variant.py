"""A suite as it is on one arch, in one of its variants: the unit that goes through the stages."""

from dataclasses import dataclass
from pathlib import Path

from kernelgate.config.archs import Arch
from kernelgate.config.patterns import expand
from kernelgate.config.schema import ArchEntry, SuiteEntry
from kernelgate.evidence.cell import Cell, Level, Stage


@dataclass(frozen=True)
class Variant:
    arch: Arch
    suite: str
    name: str
    entry: SuiteEntry  # with its overlays applied
    arch_entry: ArchEntry
    folder: Path
    headers: Path | None = None  # another copy of kernelgate's headers to build with

    @property
    def stages(self) -> list[Stage]:
        is_timed = not self.arch_entry.correctness_only
        return [stage for stage in self.entry.stages if is_timed or stage is not Stage.THROUGHPUT]

    def seconds(self, stage: Stage) -> float:
        """The stage's time limit."""
        return (self.entry.declared(stage) or self.entry.build).stage_seconds

    def cell(self, stage: Stage, level: Level = Level.BUILT) -> Cell:
        return Cell(arch=self.arch.name, suite=self.suite, variant=self.name, stage=stage, level=level)

    def filled(self, path: str) -> str:
        return path.replace("{arch}", self.arch.name).replace("{variant}", self.name)

    @property
    def sources(self) -> list[Path]:
        return expand(self.folder, map(self.filled, self.entry.build.sources))

    @property
    def kernels_file(self) -> Path | None:
        return self.folder / self.filled(name) if (name := self.entry.build.kernels_file) else None

    @property
    def lock_file(self) -> Path | None:
        return self.folder / self.filled(name) if (name := self.entry.build.lock) else None

    @property
    def size_base(self) -> str | None:
        """The variant that its size is measured against. That one inherits the key, and has no base."""
        size = self.entry.build.size
        return size.base if size and size.base != self.name else None

    @property
    def declared_kernels(self) -> list[str] | None:
        """None where the suite does not say which kernels it has."""
        if self.kernels_file is None:
            return self.entry.build.kernels
        lines = map(str.strip, self.kernels_file.read_text(encoding="utf-8-sig", errors="replace").splitlines())
        return [*(self.entry.build.kernels or ()), *(line for line in lines if line and not line.startswith("#"))]
