"""A table of the fastest choice for each shape, which a tuning run writes and a dispatch reads."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median, mode
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, ValidationError

from kernelgate.errors import GateError
from kernelgate.evidence.cell import Record
from kernelgate.evidence.rows import Positive
from kernelgate.files import write_text
from kernelgate.formats import first_mistake
from kernelgate.formats.text import decode


class TuningRow(Record):
    shape: dict[str, PositiveInt]
    choice: str
    device: str | None  # None: a default that nobody measured
    seconds: dict[str, Positive] = Field(default_factory=dict)  # of every choice

    @classmethod
    def measured(cls, shape: Mapping[str, int], samples: Mapping[str, Sequence[float]], device: str) -> "TuningRow":
        seconds = {name: float(f"{median(times):.4g}") for name, times in samples.items()}
        return cls(shape=dict(shape), choice=min(seconds, key=seconds.__getitem__), device=device, seconds=seconds)

    def __str__(self) -> str:
        sizes = ", ".join(f"{name}={size}" for name, size in self.shape.items())
        return f"{sizes}: {self.choice}, " + (f"tuned on {self.device}" if self.device else "untuned")


class TuningTable(Record):
    format: Literal[1]
    rows: Annotated[tuple[TuningRow, ...], Field(min_length=1)]

    @classmethod
    def read(cls, path: Path) -> "TuningTable":
        try:
            return cls.model_validate_json(decode(path.read_bytes()))
        except OSError as error:
            cause = error.strerror
        except ValidationError as error:
            cause = first_mistake(error)
        raise GateError("bad-table", f"{path} is no tuning table ({cause}). Mend it, or remove it and tune again.")

    def nearest(self, **shape: int) -> TuningRow:
        """The row whose sizes differ from these by the least factor."""
        rows = [row for row in self.rows if row.shape.keys() == shape.keys()]
        if not rows:
            message = f"no row has the sizes {', '.join(shape)}. The first has {', '.join(self.rows[0].shape)}."
            raise GateError("bad-table", message)
        return min(rows, key=lambda row: sum(abs(math.log(max(1, shape[n]) / row.shape[n])) for n in shape))

    @property
    def best_single(self) -> str:
        """The choice with the least geomean time over the measured rows. With none measured, the commonest."""
        measured = [row.seconds for row in self.rows if row.seconds]
        everywhere = sorted(name for name in set().union(*measured) if all(name in row for row in measured))
        if not everywhere:
            return mode(row.choice for row in self.rows)
        return min(everywhere, key=lambda name: sum(math.log(row[name]) for row in measured))


def write_row(path: Path, row: TuningRow) -> None:
    """Add the row, or replace the one of its shape. One row a line, so that a diff shows what changed."""
    old = TuningTable.read(path).rows if path.exists() else ()
    rows = {tuple(sorted(kept.shape.items())): kept for kept in (*old, row)}.values()
    lines = ",\n".join(f"  {json.dumps(kept.model_dump())}" for kept in rows)
    write_text(path, f'{{"format": 1, "rows": [\n{lines}\n]}}\n')
