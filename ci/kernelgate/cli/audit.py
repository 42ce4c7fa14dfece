"""`kernelgate audit`."""

import json as json_text
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.text import Text

from kernelgate.cli import options, terminal
from kernelgate.errors import GateError
from kernelgate.github import job
from kernelgate.report.figures import plural

if TYPE_CHECKING:
    from kernelgate.github.audit.repository import Audit

_COLOURS = {"yes": "red", "error": "red", "unknown": "yellow", "warning": "yellow", "guarded": "green", "no": "green"}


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
    json: options.Json = False,
) -> None:
    """Find the jobs that can put a fork's code on a self-hosted runner."""
    from kernelgate.github.audit.play import Trust
    from kernelgate.github.audit.repository import audit_repository, find_repository

    result = audit_repository(find_repository(repo), Trust(hosted or (), approved or ()), strict=strict)
    screen = terminal.console(stderr=json)
    for each in result.findings if job.is_running() else ():
        line = job.annotation(each.severity, each.code, f"{each.message} {each.remedy}", (each.file, each.line))
        print(line, file=screen.file)
    if json:
        print(json_text.dumps({"format": 1, "passed": result.passed, **asdict(result)}, indent=2))
    else:
        _show(screen, result)
    raise typer.Exit(0 if result.passed else GateError.exit_code)


def _show(screen: Console, result: "Audit") -> None:
    exposed = [each for each in result.jobs if each.self_hosted != "no"]
    rows = terminal.table("workflow", "job", "self-hosted", "fork's pull request")
    for each in exposed:
        fork_pr = Text(each.fork_pr, _COLOURS[each.fork_pr])
        rows.add_row(terminal.plain(each.workflow), terminal.plain(each.job), each.self_hosted, fork_pr)
    if exposed:
        screen.print(rows)
    for found in result.findings:
        place, severity = terminal.plain(f"{found.file}:{found.line}: "), (found.severity, _COLOURS[found.severity])
        text = terminal.plain(f": {found.message}\n    {found.remedy}\n")
        screen.print(Text.assemble((place, "bold"), severity, text), soft_wrap=True)
    errors = sum(each.severity == "error" for each in result.findings)
    counts = f"{plural(errors, 'error')}, {plural(len(result.findings) - errors, 'warning')}"
    screen.print(f"{plural(len(result.jobs), 'job')}, {len(exposed)} of them self-hosted or unknown: {counts}.")
    if exposed:
        screen.print("A fork can also edit or add a workflow. Only a guard on the runner stops that.", style="dim")
