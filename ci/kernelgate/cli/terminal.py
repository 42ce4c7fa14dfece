"""What a person sees while a command runs, and when it ends."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kernelgate.evidence.cell import Status
from kernelgate.evidence.stage import Evidence
from kernelgate.report.figures import key_figure

_LOG_SECONDS = 10  # between progress lines, where there is no terminal to redraw
_PROBLEMS_SHOWN = 8  # of each stage
_COLOURS = {Status.PASSED: "green", Status.FAILED: "red", Status.NOT_RUN: "yellow", Status.MACHINE_FAULT: "magenta"}


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 160
    return made


def plain(text: object) -> str:
    """Text from a test or a compiler, made harmless to a terminal and to GitHub's log commands."""
    visible = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", re.sub(r"\x1b\[[0-9;]*m", "", str(text)))
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", visible).replace("##[", "## [")


@contextmanager
def progress() -> Iterator[Callable[[str, str], None]]:
    screen = console(stderr=True)
    if screen.is_terminal:
        with screen.status("") as status:
            yield lambda stage, step: status.update(Text(plain(f"{stage}: {step}"), no_wrap=True, overflow="ellipsis"))
        return
    last_lines: dict[str, float] = {}

    def log(stage: str, step: str) -> None:
        if stage not in last_lines or time.monotonic() - last_lines[stage] >= _LOG_SECONDS:
            last_lines[stage] = time.monotonic()
            screen.print(plain(f"{stage}: {step}"), soft_wrap=True)

    yield log


def show_run(screen: Console, evidence: Sequence[Evidence], report: Path) -> None:
    for manifest in (each.manifest for each in evidence if each.manifest.problems):
        screen.print()
        for problem in manifest.problems[:_PROBLEMS_SHOWN]:
            screen.print(plain(f"{manifest.cell}: {problem.message}"), soft_wrap=True)
        if len(manifest.problems) > _PROBLEMS_SHOWN:
            screen.print(f"... and {len(manifest.problems) - _PROBLEMS_SHOWN} more, in the report.")
        screen.print(plain(f"Reproduce: {manifest.reproduce}"), style="bold", soft_wrap=True)

    rows = table("suite", "stage", "status", "level", "key figure")
    for each in evidence:
        cell, status = each.manifest.cell, each.manifest.status
        rows.add_row(cell.suite, cell.stage, Text(status, _COLOURS[status]), cell.level, plain(key_figure(each)))
    screen.print(rows)
    screen.print(f"Report: {os.path.relpath(report) if report.is_relative_to(Path.cwd()) else report}", soft_wrap=True)


def table(*columns: str) -> Table:
    """Only the last column wraps."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in columns:
        made.add_column(name, no_wrap=name != columns[-1], overflow="fold")
    return made
