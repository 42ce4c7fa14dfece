"""`kernelgate collect`, and how both it and `run` end: report files, the job's summary, the terminal, the exit code."""

import json as json_module
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from kernelgate import collect as collector
from kernelgate import report
from kernelgate.cli import options, terminal
from kernelgate.collect import Collection, summarize
from kernelgate.errors import MachineFault, UsageError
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
    check_folder(out)
    publish(collector.collect(paths, contributed or (), plan), out, json=json)


def check_folder(folder: Path) -> None:
    """Before the work starts, which may take an hour."""
    report.check_folder(folder)
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise MachineFault(f"{nearest} is read-only, so no report can be written. Name another folder with --out.")


def withdraw(folder: Path) -> None:
    """Remove an earlier report, so that nobody takes its verdict for that of work which is refused or cut short."""
    with suppress(UsageError):  # the files are not ours
        report.check_folder(folder)
        for name in report.FILES:
            (folder / name).unlink(missing_ok=True)


def publish(collection: Collection, folder: Path, *, json: bool, written: Collection | None = None) -> NoReturn:
    """`written` is what the files show, where that is more than this command's own."""
    page = outline(collection)
    report.write_reports(folder, written or collection, outline(written) if written else page)
    job.add_step_summary(page)
    screen = terminal.console(stderr=json)
    for line in job.annotations(collection.problems):
        print(line, file=screen.file)
    terminal.show(screen, collection, folder / report.MARKDOWN)
    if json:
        print(json_module.dumps(summarize(collection), indent=2))
    raise typer.Exit(collection.exit_code)
