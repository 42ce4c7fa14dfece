"""plan.json: what should have run."""

from typing import Annotated, Literal

from pydantic import Field

from kernelgate.evidence.cell import Cell, Record


class Planned(Record):
    cell: Cell  # its level is the least that will do
    inputs: str  # the digest that current evidence has


class Plan(Record):
    format: Literal[1] = 1
    run: str | None = None  # where it is set, only this CI run's evidence counts
    cells: Annotated[tuple[Planned, ...], Field(min_length=1)]
    not_measured: tuple[str, ...] = ()
