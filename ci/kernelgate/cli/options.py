"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from kernelgate.evidence.cell import Level

Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Default: kernelgate.yml, here or in a folder above.")
]
Suites = Annotated[list[str] | None, typer.Option("--suite", metavar="NAME", help="Only this suite. Repeatable.")]
Variants = Annotated[list[str] | None, typer.Option("--variant", metavar="NAME", help="Only this variant. Repeatable.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, and nothing else.")]


def _not_built(level: Level) -> Level:
    return Level.SIMULATED if level is Level.BUILT else level  # cases that do not run never pass


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise typer.BadParameter("it must be a positive number")
    return value


Require = Annotated[Level, typer.Option(callback=_not_built, help="The least level at which cases must run.")]
Threshold = Annotated[
    float, typer.Option(callback=positive, metavar="SHARE", help="The change that matters: 0.05 is 5 percent.")
]
