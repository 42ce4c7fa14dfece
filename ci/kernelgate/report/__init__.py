"""The files that people read."""

import json
from pathlib import Path

from kernelgate.collect import Collection, summarize
from kernelgate.collect.gather import HEAD_BYTES, MERGED, is_our_report
from kernelgate.errors import UsageError
from kernelgate.files import locked_folder, write_text
from kernelgate.formats import junit
from kernelgate.report import html, markdown
from kernelgate.report.outline import one_screen
from kernelgate.report.page import Page

JUNIT, SUMMARY, MARKDOWN, HTML, CHANGES = "junit.xml", "summary.json", "report.md", "report.html", "changes.md"
FILES = JUNIT, SUMMARY, MARKDOWN, HTML, CHANGES


def check_folder(folder: Path) -> None:
    """A report may replace an earlier report, and nothing else."""
    if any(path.exists() and not path.is_dir() for path in (folder, *folder.parents)):
        raise UsageError(f"{folder} cannot be made: a part of it is a file. Name a folder.")
    for path in (folder / name for name in FILES if (folder / name).exists()):
        with path.open("rb") as file:
            if not is_our_report(file.read(HEAD_BYTES)):
                raise UsageError(f"{path} is no kernelgate report, and would be overwritten. Name another folder.")


def write_reports(folder: Path, collection: Collection, page: Page) -> None:
    """Write all the files or none, and never a mix of two runs' files."""
    with locked_folder(folder):
        try:
            write_text(folder / JUNIT, junit.render(MERGED, collection.junit_groups))
            write_text(folder / SUMMARY, json.dumps(summarize(collection), indent=2) + "\n")
            write_text(folder / MARKDOWN, markdown.render(page))
            write_text(folder / HTML, html.render(page))
            (folder / CHANGES).unlink(missing_ok=True)
            if collection.changes.bases or collection.mutations:
                write_text(folder / CHANGES, markdown.render_on_one_screen(one_screen(collection)))
        except BaseException:
            for name in FILES:
                (folder / name).unlink(missing_ok=True)
            raise
