"""The commands that work with GitHub: `workflows` with its two hidden commands, `audit` and `dispatch`."""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.text import Text

from kernelgate import report
from kernelgate.cli import options, terminal
from kernelgate.cli.run import check_folder
from kernelgate.config.load import load, load_if_any
from kernelgate.config.project import Project
from kernelgate.errors import GateError, MachineFault, UsageError
from kernelgate.evidence.cell import Stage
from kernelgate.files import write_text
from kernelgate.git import git
from kernelgate.github import job
from kernelgate.github.api import Api, find_access
from kernelgate.github.branches import is_admitted
from kernelgate.report.page import plural

if TYPE_CHECKING:
    from kernelgate.github.audit import Audit

_COLOURS = {"yes": "red", "error": "red", "unknown": "yellow", "warning": "yellow", "guarded": "green", "no": "green"}
workflows = typer.Typer(invoke_without_command=True, subcommand_metavar="")


@workflows.callback()
def write(
    context: typer.Context,
    check: Annotated[bool, typer.Option("--check", help="Write nothing, and fail if a file would change.")] = False,
    config: options.Config = None,
) -> None:
    """Write the GitHub workflows that follow from kernelgate.yml."""
    if context.invoked_subcommand:
        return
    from kernelgate.github import workflows as files
    from kernelgate.github.workflows.site import find_site
    from kernelgate.github.workflows.work import Flow

    project = load(config)
    site = find_site(project)
    wanted = files.generate(project)
    changes = files.changes(site, wanted)
    if check and changes:
        print(terminal.plain("\n".join(change.diff for change in changes)))
        names = ", ".join(change.file.name for change in changes)
        raise GateError("drift", f"{files.FOLDER} differs from {site.config} in {names}. Run `kernelgate workflows`.")
    files.apply(changes, site.config)
    for change in changes:
        print(terminal.plain(f"{'Wrote' if change.new else 'Removed'} {os.path.relpath(change.file)}"))
    if not changes:
        print("The workflows are up to date.")
    if Flow.GPU.file_name not in wanted:
        print('There is no GPU or perf workflow, because no arch has "labels".')
    if site.warning:
        print(terminal.plain(f"kernelgate: {site.warning}"), file=sys.stderr)


@workflows.command(hidden=True)
def plan(
    flow: str, out: Annotated[Path, typer.Option()], archs: str = "", suites: str = "", config: options.Config = None
) -> None:
    """Write what the collector of the hosted, gpu or perf workflow must find."""
    from kernelgate.github.workflows.work import Flow, chosen_work, plan_of

    if flow not in list(Flow):
        raise typer.BadParameter(f"expected one of {', '.join(Flow)}")
    project = load(config)
    chosen = chosen_work(project, Flow(flow), _names(archs), _names(suites))
    write_text(out, plan_of(project, Flow(flow), chosen).model_dump_json(indent=2) + "\n")


@workflows.command(hidden=True)
def choose(archs: str = "", suites: str = "", against: str = "", config: options.Config = None) -> None:
    """Check the inputs of the perf workflow, and print them as a step's outputs."""
    from kernelgate.github.workflows.site import own_commit
    from kernelgate.github.workflows.work import Flow, builder_matrix, chosen_work, timed_matrix

    project = load(config)
    chosen = chosen_work(project, Flow.PERF, _names(archs), _names(suites))
    commit = own_commit(project.root, against.strip()) if against.strip() else ""
    builds = builder_matrix([part.only(Stage.BUILD) for part in chosen]).rows
    print(f"commit={commit}")
    print(f"builds={json.dumps({'include': builds})}")
    print(f"timed={json.dumps({'include': timed_matrix(chosen).rows})}")


def _names(typed: str) -> list[str]:
    return typed.replace(",", " ").split()


def audit(
    repo: Annotated[Path | None, typer.Argument(help="Default: the repository that you are in.")] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Allow self-hosted runners on push and workflow_dispatch only.")
    ] = False,
    hosted: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="A label, group or reusable workflow that GitHub hosts. Repeatable."),
    ] = None,
    approved: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="An environment with required reviewers. Repeatable.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find the jobs that can put a fork's code on a self-hosted runner."""
    from kernelgate.github.audit import audit_repository, find_top
    from kernelgate.github.audit.dry_run import Trust

    result = audit_repository(find_top(repo), Trust(hosted or (), approved or ()), strict=strict)
    screen = terminal.console(stderr=as_json)
    for finding in result.findings if job.is_running() else ():
        message, place = f"{finding.message} {finding.remedy}", (finding.file, finding.line)
        print(job.annotation(finding.severity, finding.code, message, place), file=screen.file)
    if as_json:
        print(json.dumps({"format": 1, "passed": result.passed, **asdict(result)}, indent=2))
    else:
        _show_audit(screen, result)
    raise typer.Exit(0 if result.passed else GateError.exit_code)


def _show_audit(screen: Console, result: "Audit") -> None:
    exposed = [exposure for exposure in result.jobs if exposure.self_hosted != "no"]
    rows = terminal.table("workflow", "job", "self-hosted", "fork's pull request")
    for exposure in exposed:
        fork_pr = Text(exposure.fork_pr, _COLOURS[exposure.fork_pr])
        rows.add_row(terminal.plain(exposure.workflow), terminal.plain(exposure.job), exposure.self_hosted, fork_pr)
    if exposed:
        screen.print(rows)
    for finding in result.findings:
        place = terminal.plain(f"{finding.file}:{finding.line}: ")
        text = terminal.plain(f": {finding.message}\n    {finding.remedy}\n")
        screen.print(
            Text.assemble((place, "bold"), (finding.severity, _COLOURS[finding.severity]), text), soft_wrap=True
        )
    errors = sum(finding.severity == "error" for finding in result.findings)
    counts = f"{plural(errors, 'error')}, {plural(len(result.findings) - errors, 'warning')}"
    screen.print(f"{plural(len(result.jobs), 'job')}, {len(exposed)} of them self-hosted or unknown: {counts}.")
    if exposed:
        screen.print("A fork can also edit or add a workflow. Only a guard on the runner stops that.", style="dim")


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
    repository: options.Repository = None,
    api_url: options.ApiUrl = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Start the perf workflow on GitHub, follow it, and print its report."""
    from kernelgate.github import runs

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
    verdict = runs.judge(run, jobs, folder / report.SUMMARY if has_report else None, problems)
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
