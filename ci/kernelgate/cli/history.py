"""`kernelgate history`."""

import json as json_module
import math
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from kernelgate.cli import options, terminal
from kernelgate.collect.gather import gather_inputs
from kernelgate.config.section import matches
from kernelgate.errors import UsageError, did_you_mean
from kernelgate.evidence.cell import Problem
from kernelgate.files import write_text
from kernelgate.github import job
from kernelgate.report.page import plural

if TYPE_CHECKING:
    from kernelgate.history.drift import Trend
    from kernelgate.history.series import History, SeriesKey

_PROBLEMS_SHOWN = 20
history = typer.Typer(no_args_is_help=True, help="Keep times, registers and sizes by commit, and find slow drift.")

Store = Annotated[Path, typer.Option("--store", metavar="DIR", file_okay=False, help="The folder of the history.")]
Threshold = Annotated[
    float | None, typer.Option(parser=options.share, metavar="SHARE", help="In place of each row's own: 5% or 0.05.")
]


@history.command()
def add(paths: Annotated[list[Path], typer.Argument(help="Evidence, as folders or zips.")], store: Store) -> None:
    """Store what the evidence says of its commit. Adding the same evidence again changes nothing."""
    from kernelgate.history import files

    gathered = gather_inputs(paths, seen={store.resolve()})
    found = list(files.entries_of(gathered.evidence, Path.cwd()))
    problems = [*gathered.loose.problems, *(own for own in found if isinstance(own, Problem))]
    if not (found or problems):
        message = f"there is no evidence of a build in {', '.join(map(str, paths))}. Name the folder that `run` wrote."
        problems.append(Problem(code="no-evidence", message=message))
    screen = terminal.console()
    for entry in (own for own in found if isinstance(own, files.Entry)):
        paired = sum(bool(row.pair) for row in entry.rows.values())
        what = f"{plural(len(entry.rows), 'row')} ({paired} paired), {plural(len(entry.kernels), 'kernel')}"
        verb = "Added" if files.write(store, entry) else "Already had"
        _say(screen, f"{verb} {entry.arch} / {entry.suite} at {entry.commit[:12]}: {what}.")
    _say_problems(screen, problems)
    raise typer.Exit(1 if problems else 0)


@history.command()
def show(
    store: Store,
    threshold: Threshold = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="The page. Default: history.html in the store.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Write the page of plots. Exit 1 if a row has drifted past its threshold."""
    from kernelgate.history import files, page
    from kernelgate.history.series import History

    stored = History.read(store)
    trends, screen = _trends(stored, threshold), terminal.console(stderr=json)
    drifted = [_as_problem(key, trend) for key, trend in trends.items() if trend.has_drifted]
    _say_problems(screen, problems := [*stored.problems, *drifted])
    if drifted:
        _say(screen, "`kernelgate bisect` finds the commit. `kernelgate history accept` keeps a slowdown on purpose.")
    if stored.builds:
        write_text(file := out or store / files.PAGE, page.render(stored, trends))
        short = sum(trend.is_too_short for trend in trends.values())
        counts = f"{len(drifted)} drifted" + (f", {short} with too few runs to be judged" if short else "")
        _say(screen, f"{plural(len(trends), 'row')}: {counts}.\nPage: {file}")
    if json:
        _print_json(trends, problems)
    raise typer.Exit(1 if problems else 0)


@history.command()
def accept(
    row: Annotated[str, typer.Argument(help="A row's name, or a pattern with *.", show_default=False)],
    store: Store,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the slowdown stays.")],
    suite: options.Suites = None,
    device: Annotated[str, typer.Option(metavar="PATTERN", help="Only on these devices.")] = "*",
    threshold: Threshold = None,
) -> None:
    """Keep the slowdown of rows that have drifted. Their drift is then measured from their newest run."""
    from kernelgate.history import files
    from kernelgate.history.series import History

    if not reason.strip():
        raise UsageError("--reason is empty. Say why the slowdown stays.")
    stored, screen = History.read(store), terminal.console()
    if stored.problems:  # a file that cannot be read may be the newest run
        raise stored.problems[0].as_error()
    drifted = {key: trend for key, trend in _trends(stored, threshold).items() if trend.has_drifted}
    by_run = defaultdict(list)
    for key, trend in drifted.items():
        if matches(key.name, [row]) and matches(key.device, [device]) and key.suite in (suite or [key.suite]):
            by_run[key.arch, key.suite, key.device, trend.points[-1].run].append(key.name)
            _say(screen, f"Accepted {key}: {trend.drift - 1:+.1%}.")
    if not by_run:
        advice = did_you_mean(row, (key.name for key in drifted if key.name != row))
        raise UsageError(f'"{row}" selects none of the {plural(len(drifted), "row")} that drifted.{advice}')
    for (arch, subject, card, run), names in by_run.items():
        place = {"arch": arch, "suite": subject, "device": card, "commit": run.commit, "finished": run.finished}
        files.write(store, files.Acceptance(format=1, rows=tuple(sorted(names)), reason=reason, **place))


@history.command(hidden=True)
def newest(store: Store) -> None:
    """Print the newest commit of the store, if it has one. The nightly workflow compares with it."""
    from kernelgate.history.series import History

    print(History.read(store).newest_commit or "")


def _trends(stored: "History", threshold: float | None) -> dict["SeriesKey", "Trend"]:
    """Those that have drifted come first, and then the rest by their drift."""
    from kernelgate.history.drift import trend_of

    trends = [(key, trend_of(series, threshold)) for key, series in stored.series.items()]
    return dict(sorted(trends, key=lambda pair: (not pair[1].has_drifted, -pair[1].drift, str(pair[0]))))


def _as_problem(key: "SeriesKey", trend: "Trend") -> Problem:
    from kernelgate.history.page import change_text, verdict_text

    largest = max((change for change in trend.changes if change.end > trend.best), key=lambda change: change.size)
    message = f"{key} is {verdict_text(trend)}. Its largest change is {change_text(trend, largest)}"
    return Problem(code="drifted", message=message + (", in absolute times." if largest.basis == "absolute" else "."))


def _say(screen: Console, text: str) -> None:
    screen.print(terminal.plain(text), soft_wrap=True)


def _say_problems(screen: Console, problems: Sequence[Problem]) -> None:
    for line in job.annotations(problems):
        print(line, file=screen.file)
    for problem in problems[:_PROBLEMS_SHOWN]:
        _say(screen, problem.message)
    if len(problems) > _PROBLEMS_SHOWN:
        _say(screen, f"... and {len(problems) - _PROBLEMS_SHOWN} more.")


def _print_json(trends: Mapping["SeriesKey", "Trend"], problems: Sequence[Problem]) -> None:
    """A row at a time, since a history may have millions of points."""
    head = {"format": 1, "passed": not problems, "problems": [problem.model_dump() for problem in problems]}
    sys.stdout.write(json_module.dumps(head).removesuffix("}") + ', "rows": [')
    for number, (key, trend) in enumerate(trends.items()):
        sys.stdout.write(("," if number else "") + "\n" + json_module.dumps(_row_summary(key, trend)))
    sys.stdout.write("\n]}\n")


def _row_summary(key: "SeriesKey", trend: "Trend") -> dict[str, object]:
    commits = [point.run.commit for point in trend.points]
    return {
        **key._asdict(),
        "basis": trend.basis,
        "threshold": trend.threshold,
        "drift": None if trend.is_too_short else trend.drift,
        "since": commits[trend.best],
        "drifted": trend.has_drifted,
        "accepted": trend.accepted and {"commit": trend.accepted[1].commit, "reason": trend.accepted[1].reason},
        "changes": [
            {"from": commits[own.start], "to": commits[own.end], "ratio": math.exp(own.size), "basis": own.basis}
            for own in trend.changes
        ],
        "points": [
            {"commit": commit, "value": point.cost, "level": level, "ratio": point.ratio}
            for commit, point, level in zip(commits, trend.points, trend.levels.tolist(), strict=True)
        ],
    }
