"""`kernelgate workflows`, and the two hidden commands that only its workflows call."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from kernelgate.cli import options, terminal
from kernelgate.config.project import load
from kernelgate.errors import GateError
from kernelgate.evidence.cell import Stage
from kernelgate.evidence.files import write_text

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
    from kernelgate.github.workflows import files, render
    from kernelgate.github.workflows.site import find_site, repository
    from kernelgate.github.workflows.work import Flow

    project = load(config)
    site = find_site(project)
    wanted = render(project, site)
    changes = files.changes(repository(project), site.config, wanted)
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
    from kernelgate.github.workflows.plan import plan_of
    from kernelgate.github.workflows.work import Flow, chosen_work

    if flow not in list(Flow):
        raise typer.BadParameter(f"expected one of {', '.join(Flow)}")
    project = load(config)
    chosen = chosen_work(project, Flow(flow), _names(archs), _names(suites))
    write_text(out, plan_of(project, Flow(flow), chosen).model_dump_json(indent=2) + "\n")


@workflows.command(hidden=True)
def choose(archs: str = "", suites: str = "", against: str = "", config: options.Config = None) -> None:
    """Check the inputs of the perf workflow, and print them as a step's outputs."""
    from kernelgate.github.workflows import matrices
    from kernelgate.github.workflows.commits import own_commit
    from kernelgate.github.workflows.work import Flow, chosen_work

    project = load(config)
    chosen = chosen_work(project, Flow.PERF, _names(archs), _names(suites))
    commit = own_commit(project.root, against.strip()) if against.strip() else ""
    builds = matrices.on_builders([each.only(Stage.BUILD) for each in chosen])
    print(f"commit={commit}")
    print(f"builds={json.dumps({'include': builds})}")
    print(f"timed={json.dumps({'include': matrices.timed(chosen)})}")


def _names(typed: str) -> list[str]:
    return typed.replace(",", " ").split()
