"""All that one stage of one suite left behind."""

from collections.abc import Sequence
from dataclasses import dataclass

from kernelgate.evidence.cases import Case
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.manifest import Manifest
from kernelgate.evidence.rows import Row


@dataclass(frozen=True)
class Evidence:
    manifest: Manifest
    cases: Sequence[Case] = ()
    rows: Sequence[Row] = ()
    # What only the collector knows.
    contributed: bool = False
    flaky: bool = False

    @property
    def title(self) -> str:
        cell = self.manifest.cell
        return f"{cell}{f', shard {cell.shard}' if cell.shard else ''}{' (contributed)' if self.contributed else ''}"

    @property
    def problems(self) -> list[Problem]:
        """Those of its manifest, each with the cell that it belongs to."""
        return [Problem(code=own.code, message=f"{self.title}: {own.message}") for own in self.manifest.problems]

    @property
    def prefix(self) -> str:
        """Of its benchmarks' names."""
        return f"{'contributed/' if self.contributed else ''}{self.manifest.cell.arch}/{self.manifest.cell.subject}"

    @property
    def device(self) -> str:
        return self.manifest.device.name if self.manifest.device else ""
