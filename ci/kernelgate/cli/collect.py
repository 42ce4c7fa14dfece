"""`kernelgate collect`."""

from pathlib import Path
from typing import Annotated

import typer

from kernelgate.cli import options
from kernelgate.cli.publish import check_folder, publish
from kernelgate.collect import collection as collector


def collect(
    paths: Annotated[
        list[Path], typer.Argument(help="Evidence, JUnit and benchmark files, folders and zips.", readable=False)
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the four reports go.")],
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="What should have run.", readable=False)] = None,
    contributed: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Someone else's evidence. It satisfies no plan. Repeatable."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Merge results into junit.xml, summary.json, report.md and report.html."""
    check_folder(out)
    publish(collector.collect(paths, contributed or (), plan), out, json=json)
