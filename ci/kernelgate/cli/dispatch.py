"""`kernelgate dispatch`."""

import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelgate import report
from kernelgate.cli import options, terminal
from kernelgate.cli.run import check_folder
from kernelgate.config.load import load_if_any
from kernelgate.config.project import Project
from kernelgate.errors import KernelgateError, MachineFault, UsageError
from kernelgate.evidence.cell import Problem
from kernelgate.files import write_text
from kernelgate.git import git
from kernelgate.github.api import Api, find_access
from kernelgate.github.branches import is_admitted

if TYPE_CHECKING:
    from kernelgate.github.runs import RunVerdict

_RUNS = Path("kernelgate-runs")
_RUN = re.compile(r"(?:https?://[^/]+/(?P<repository>[^/]+/[^/]+)/actions/runs/)?(?P<id>[0-9]+)(?:[/?#].*)?")


def dispatch(
    archs: Annotated[list[str] | None, typer.Argument(help="Default: every arch that has a runner.")] = None,
    suite: options.Suites = None,
    against: Annotated[str | None, typer.Option(metavar="REF", help="Also compare with this commit.")] = None,
    ref: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="What to measure, as pushed. Default: this branch.")
    ] = None,
    attach: Annotated[
        str | None, typer.Option("--run", metavar="ID|URL", help="Start nothing, and follow this run.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help=f"Default: {_RUNS}/ID.")] = None,
    minutes: Annotated[
        float | None,
        typer.Option(callback=options.positive, metavar="N", help="Stop waiting after this long. The run goes on."),
    ] = None,
    comment: Annotated[
        bool, typer.Option("--comment", help="Add the timing to the comment on the commit's pull request.")
    ] = False,
    repository: options.Repository = None,
    api_url: options.ApiUrl = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Start the perf workflow on GitHub, follow it, and print its report."""
    from kernelgate.github import runs
    from kernelgate.github.comment import post_timing

    if out:
        check_folder(out)
    if attach is not None:
        if archs or suite or against or ref:
            raise UsageError("--run follows a run as it is. Leave out the archs, --suite, --against and --ref.")
        repository, run_id = _named_run(attach, repository)
    api = Api(find_access(repository, api_url, Path.cwd()), _wait_with_deadline(minutes))
    current_branch = git(Path.cwd(), "branch", "--show-current")
    if attach is None:
        if not (ref := (ref or current_branch or "").removeprefix("refs/heads/")):
            raise UsageError("no branch is checked out here. Name one with --ref.")
        if project := load_if_any(config):
            _check(project, archs or [], suite or [], ref, is_checked_out=ref == current_branch)
        inputs = {"archs": " ".join(archs or ()), "suites": " ".join(suite or ()), "against": against or ""}
        run_id = runs.start(api, ref, {name: value for name, value in inputs.items() if value})
    folder = out or _RUNS / str(run_id)
    try:
        run = runs.look_up(api, run_id, is_new=attach is None)
        _say(f"Run {run_id}, of {run.head_sha[:12]}: {run.html_url}")
        if attach is None and ref == current_branch and git(Path.cwd(), "rev-parse", "HEAD") != run.head_sha:
            _say(f"Warning: your checkout is at another commit. The run measures {ref} as it was pushed.")
        with terminal.progress() as progress:
            step = _without_repeats(lambda text: progress(f"run {run_id}", text))
            run, jobs = runs.follow(api, run, step)
            if not out:
                write_text(_RUNS / ".gitignore", "*\n")
            has_report, problems = runs.fetch(api, run, folder, step)
    except (KeyboardInterrupt, SystemExit, MachineFault):
        _say(f"The run is left as it is. To follow it again, pass --repo {api.access.repository} --run {run_id}")
        raise
    summary = folder / report.SUMMARY if has_report else None
    verdict = runs.judge(run, jobs, summary, problems)
    if comment:
        try:
            _say(post_timing(api, run, folder if has_report else None, has_passed=verdict.exit_code == 0))
        except KernelgateError as error:  # the report is still shown
            problems.append(Problem(code="no-comment", message=f"the timing was not posted: {error}"))
            verdict = runs.judge(run, jobs, summary, problems)
    _show_run(verdict, folder / report.MARKDOWN if has_report else None, as_json=as_json)
    raise typer.Exit(verdict.exit_code)


def _named_run(text: str, repository: str | None) -> tuple[str | None, int]:
    if (named := _RUN.fullmatch(text)) is None:
        raise UsageError(f'--run "{text}" is neither the number of a run nor the address of its page.')
    return named["repository"] or repository, int(named["id"])


def _check(project: Project, archs: list[str], suites: list[str], ref: str, *, is_checked_out: bool) -> None:
    """Catch typing mistakes before a run is started."""
    if is_checked_out:  # another branch may have other archs and suites
        project.chosen(project.named_archs(archs), suites)
        for name in (name for name in archs if not project.config.archs[name].labels):
            raise UsageError(f"{name} has no runner. Give it `labels` in {project.file.name}.")
    if not is_admitted(ref, project.config.github.branches):
        _say(f'Warning: "{ref}" is not among github.branches, so the guard of `kernelgate runner` denies its jobs.')


def _wait_with_deadline(minutes: float | None) -> Callable[[float, str], None]:
    deadline = time.monotonic() + 60 * (minutes or float("inf"))

    def wait(seconds: float, why: str) -> None:
        if time.monotonic() >= deadline:
            raise MachineFault(f"the run did not end within {minutes:g} minutes.")
        if why:
            _say(f"{why}. Trying again in {seconds:.0f} s.")
        time.sleep(min(seconds, max(0, deadline - time.monotonic())))

    return wait


def _without_repeats(show: Callable[[str], None]) -> Callable[[str], None]:
    """A run can queue for hours, and the log should say so only once."""
    last = ""

    def step(text: str) -> None:
        nonlocal last
        if text != last:
            show(last := text)

    return step


def _say(text: str) -> None:
    terminal.console(stderr=True).print(terminal.plain(text), soft_wrap=True)


def _show_run(verdict: "RunVerdict", markdown: Path | None, *, as_json: bool) -> None:
    from rich.markdown import Markdown

    screen = terminal.console(stderr=as_json)
    if markdown:
        text = terminal.plain(markdown.read_text(encoding="utf-8", errors="replace"))
        if screen.is_terminal:
            screen.print(Markdown(text.replace("<br>", " "), hyperlinks=False))
        else:
            print(text, file=screen.file)
    for problem in verdict.added:
        screen.print(terminal.plain(problem.message), style="red", soft_wrap=True)
    if markdown:
        screen.print(terminal.plain(f"Report: {markdown}"), soft_wrap=True)
    if as_json:
        print(json.dumps(verdict.summary, indent=2))
