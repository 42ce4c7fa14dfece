"""What a person sees while a command runs, and when it ends."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kernelgate import report
from kernelgate.collect import Collection
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.rows import shortfalls
from kernelgate.github.job import inert
from kernelgate.report import changes, page
from kernelgate.report.outline import TONES, doubt_lines
from kernelgate.report.page import key_figure, plural

_LOG_SECONDS = 10  # between progress lines, where there is no terminal to redraw
_PROBLEMS_SHOWN = 8  # of each stage
_COLOURS = {"good": "green", "bad": "red", "fault": "magenta", "quiet": "dim", "warning": "yellow"}


def console(*, stderr: bool = False) -> Console:
    shown = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not shown.is_terminal:
        shown.width = 160
    return shown


def plain(text: object) -> str:
    """Text from a test or a compiler, made harmless to a terminal and to GitHub's log commands."""
    return inert(re.sub(r"[\x7f-\x9f]", "", str(text)))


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


def show(screen: Console, collection: Collection, folder: Path) -> None:
    shown: set[Problem] = set()
    for stage in (stage for stage in collection.evidence if stage.manifest.problems):
        shown.update(problems := stage.problems)
        _problems(screen, problems)
        screen.print(plain(f"Reproduce: {stage.manifest.reproduce}"), style="bold", soft_wrap=True)
    if others := [problem for problem in collection.problems if problem not in shown]:
        _problems(screen, others)

    red = {problem.code for problem in collection.problems}  # under `strict`, they stand above
    if doubts := [(where, doubt) for where, doubt in collection.doubts if doubt.accepted or doubt.code not in red]:
        screen.print(f"\n{plural(len(doubts), 'doubt')}, where a pass may prove nothing:", style="yellow")
        _lines(screen, doubt_lines(doubts))
    if gaps := [f"{stage.prefix}: {line}" for stage in collection.evidence for line in shortfalls(stage.rows)]:
        screen.print("\nAsked for, and not measured:", style="yellow")
        _lines(screen, gaps)
    for block in changes.section(collection.changes):
        if isinstance(block, page.Table):
            screen.print(render(page.Table(block.header, block.rows[:_PROBLEMS_SHOWN])))
            _rest(screen, len(block.rows))
        elif isinstance(block, page.Paragraph):
            screen.print(plain(block.text))

    for stage in collection.evidence:
        causes = [f"{plural(number, 'case')} because {cause}" for cause, number in stage.manifest.rerun.items()]
        _lines(screen, [f"{stage.title}: ran {cause}." for cause in causes])

    several = len({stage.prefix.rpartition("/")[0] for stage in collection.evidence}) > 1
    rows = table("suite", "stage", "status", "level", "key figure")
    for stage in collection.evidence:
        cell, status = stage.manifest.cell, stage.manifest.status
        name = plain(stage.prefix if several else cell.subject)
        rows.add_row(name, cell.stage, Text(status, _COLOURS[TONES[status]]), cell.level, plain(key_figure(stage)))
    if collection.evidence:
        screen.print(rows)
    if collection.loose.groups or collection.loose.benchmarks:
        totals, timed = collection.totals, plural(len(collection.benchmarks), "benchmark")
        screen.print(
            f"{totals.passed:,} passed, {totals.failed + totals.errors:,} failed, {totals.skipped:,} skipped; {timed}"
        )
    if any("kernelgate's extra" in problem.message for problem in collection.problems):
        screen.print("`kernelgate doctor` prints the pip command for the extras that are missing.")
    folder = folder.absolute().relative_to(Path.cwd()) if folder.absolute().is_relative_to(Path.cwd()) else folder
    screen.print(plain(f"Report: {folder / report.MARKDOWN}"), soft_wrap=True)
    if collection.changes.bases:
        screen.print(plain(f"For the pull request: {folder / report.CHANGES}"), soft_wrap=True)


def _problems(screen: Console, problems: Sequence[Problem]) -> None:
    screen.print()
    _lines(screen, [problem.message for problem in problems])


def _lines(screen: Console, lines: Sequence[str]) -> None:
    for line in lines[:_PROBLEMS_SHOWN]:
        screen.print(plain(line), soft_wrap=True)
    _rest(screen, len(lines))


def _rest(screen: Console, total: int) -> None:
    if total > _PROBLEMS_SHOWN:
        screen.print(f"... and {total - _PROBLEMS_SHOWN} more, in the report.")


def render(source: page.Table) -> Table:
    """A table of the report. Names fold, so that figures stay whole."""
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, name in enumerate(source.header):
        shown.add_column(name, no_wrap=index > 0, overflow="fold")
    for row in source.rows:
        shown.add_row(
            *(plain(cell) if isinstance(cell, str) else Text(cell[0].text, _COLOURS[cell[0].tone]) for cell in row)
        )
    return shown


def table(*columns: str) -> Table:
    """Only the last column wraps."""
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in columns:
        shown.add_column(name, no_wrap=name != columns[-1], overflow="fold")
    return shown
