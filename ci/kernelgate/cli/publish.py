"""How `run` and `collect` end: the report files, the job's summary, the terminal and the exit code."""

import json as json_module
import os
from pathlib import Path
from typing import NoReturn

import typer

from kernelgate import report
from kernelgate.cli import terminal
from kernelgate.collect.collection import Collection
from kernelgate.collect.summary import summarize
from kernelgate.errors import MachineFault
from kernelgate.github import job
from kernelgate.report.outline import outline


def check_folder(folder: Path) -> None:
    """Before the work starts, which may take an hour."""
    report.check_folder(folder)
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise MachineFault(f"{nearest} is read-only, so no report can be written. Name another folder with --out.")


def withdraw(folder: Path) -> None:
    """Work that is interrupted must not leave an earlier verdict to be taken for its own."""
    for name in (report.JUNIT, report.SUMMARY, report.MARKDOWN, report.HTML):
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
