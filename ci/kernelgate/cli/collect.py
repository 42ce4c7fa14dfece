"""`kernelgate collect`."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from kernelgate import report
from kernelgate.cli import options, terminal
from kernelgate.collect import collection as collector
from kernelgate.github import job
from kernelgate.report.outline import outline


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
    report.check_folder(out)
    publish(collector.collect(paths, contributed or (), plan), out, json=json)


def publish(collection: collector.Collection, folder: Path, *, json: bool) -> NoReturn:
    page = outline(collection)
    report.write_reports(folder, collection, page)
    job.add_step_summary(page)
    screen = terminal.console(stderr=json)
    for line in job.annotations(collection.problems):
        print(line, file=screen.file)
    terminal.show(screen, collection, folder / report.MARKDOWN)
    if json:
        print((folder / report.SUMMARY).read_text(encoding="utf-8"), end="")
    raise typer.Exit(collection.exit_code)
