"""`kernelgate workflows`, with the hidden commands that its jobs call, and `kernelgate audit`."""

import json
import os
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.text import Text

from kernelgate.cli import options, terminal
from kernelgate.config.load import load
from kernelgate.errors import GateError
from kernelgate.evidence.cell import Stage
from kernelgate.files import write_text
from kernelgate.github import job
from kernelgate.github.api import Api, find_access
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


@workflows.command(hidden=True)
def skip(against: Annotated[str, typer.Option()], config: options.Config = None) -> None:
    """Print, as a step's output, whether github.paths_ignore matches all that differs from a commit."""
    from kernelgate.github.workflows.paths import can_skip
    from kernelgate.github.workflows.site import find_site

    print(f"skip={json.dumps(can_skip(find_site(load(config)), against))}")


@workflows.command(hidden=True)
def comment(
    run: Annotated[int, typer.Option()], repository: options.Repository = None, api_url: options.ApiUrl = None
) -> None:
    """Write the changes that a run of the hosted workflow found into its pull request's comment."""
    from kernelgate.github import runs
    from kernelgate.github.comment import post_changes

    api = Api(find_access(repository, api_url, Path.cwd()), lambda seconds, _: time.sleep(seconds))
    for done in post_changes(api, runs.look_up(api, run, is_new=False)):
        print(terminal.plain(done))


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
