"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from kernelgate.evidence.cell import Level
from kernelgate.evidence.rows import read_threshold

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


def share(typed: object) -> float:
    try:
        return read_threshold(typed)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


Require = Annotated[
    Level,
    typer.Option(
        callback=_not_built, metavar="LEVEL", help="The least at which cases must run: simulated, stand-in or hardware."
    ),
]
Threshold = Annotated[float, typer.Option(parser=share, metavar="SHARE", help="The change that matters: 5% or 0.05.")]


Repository = Annotated[
    str | None, typer.Option("--repo", metavar="OWNER/NAME", help="Default: the one that this checkout pushes to.")
]
ApiUrl = Annotated[
    str | None, typer.Option(metavar="URL", envvar="GITHUB_API_URL", help="Default: https://api.github.com.")
]
