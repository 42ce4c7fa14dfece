"""`kernelgate mutate`, and how it ends: mutants.json, the report, the terminal and the exit code."""

import json as json_module
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from kernelgate import report
from kernelgate.cli import options, run, terminal
from kernelgate.collect import Collection
from kernelgate.collect.gaps import latest, staleness
from kernelgate.collect.gather import gather_inputs
from kernelgate.config.load import load
from kernelgate.config.project import Project
from kernelgate.evidence.cell import DEFAULT_VARIANT, Level
from kernelgate.evidence.mutants import Mutation, score
from kernelgate.files import PRIVATE, write_text
from kernelgate.formats import mutants_file
from kernelgate.github import job
from kernelgate.plan import Request, plan
from kernelgate.report import mutants
from kernelgate.report.outline import outline

_SURVIVORS_SHOWN, _ANNOTATIONS = 50, 10


def mutate(
    arch: Annotated[str, typer.Argument(help="An arch of kernelgate.yml, such as gfx1201.", show_default=False)],
    suite: options.Suites = None,
    variant: Annotated[
        list[str] | None, typer.Option("--variant", metavar="NAME", help="In place of the default one. Repeatable.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="REF", help="Only the lines that changed since REF.")] = None,
    only: Annotated[str | None, typer.Option(metavar="FILE[:LINE]", help="Only this file or line.")] = None,
    require: options.Require = Level.SIMULATED,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Of the tests' inputs.")] = 0,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: evidence, beside kernelgate.yml.")] = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Plant small faults in the kernels, one at a time, and list those that no case notices."""
    from kernelgate.builders import cache
    from kernelgate.mutate import suite as steps
    from kernelgate.mutate.selection import Lines

    project = load(config)
    folder = (out or project.root / "evidence").resolve()
    variants = project.chosen([project.arch(arch)], suite or (), variant or [DEFAULT_VARIANT])
    lines, cache_bytes = Lines(project.root, since, only), cache.size_limit()
    run.check_folder(folder / "report")
    if out is None and not any(folder.glob("*")):
        write_text(folder / ".gitignore", "*\n")
    (folder / PRIVATE).mkdir(parents=True, exist_ok=True)
    with terminal.progress() as progress:
        mutations = steps.mutate(project, Request(variants, require=require, seed=seed, out=folder), lines, progress)
    cache.prune(cache_bytes)
    for mutation in mutations:
        mutants_file.write(folder, mutation)

    own = Collection([], mutations=mutations)
    written = _with_current_evidence(own, project, arch, folder)
    report.write_reports(folder / "report", written, outline(written))
    job.add_step_summary(outline(own))
    _show(terminal.console(stderr=json), mutations, folder / "report" / report.CHANGES)
    if json:
        print(json_module.dumps(_summary(own), indent=2))
    raise typer.Exit(own.exit_code)


def _with_current_evidence(own: Collection, project: Project, arch: str, folder: Path) -> Collection:
    """So that after `run --against`, one changes.md has both."""
    from kernelgate.inputs import expected_evidence

    tasks = plan(project, Request(project.chosen([project.arch(arch)], ()), out=folder))
    expected, stored = expected_evidence(tasks, Level.SIMULATED, ()), gather_inputs([folder / arch])
    change, planned = staleness(expected), {task.cell().place for task in tasks}
    current = [
        stage for stage in stored.evidence if stage.manifest.cell.place in planned and not change(stage.manifest)
    ]
    titles = {mutation.title for mutation in own.mutations}
    others = [
        mutation for mutation in stored.mutations if mutation.title not in titles and mutation.is_current(expected)
    ]
    return replace(own, evidence=latest(current), mutations=[*own.mutations, *others])


def _summary(own: Collection) -> dict[str, object]:
    return {
        "format": 1,
        "score": score(own.mutations),
        "mutants": [{"suite": m.cell.subject, **mutant.model_dump()} for m in own.mutations for mutant in m.mutants],
        "unexecuted": {mutation.cell.subject: mutation.unexecuted for mutation in own.mutations},
        "not_measured": [f"{m.title}: {gap}" for m in own.mutations for gap in m.not_measured],
        "problems": [problem.model_dump() for problem in own.problems],
    }


def _show(screen: Console, mutations: Sequence[Mutation], changes: Path) -> None:
    def say(text: str, style: str | None = None) -> None:
        screen.print(terminal.plain(text), style=style, soft_wrap=True)

    survivors = [mutant for mutation in mutations for mutant in mutation.survivors]
    for mutant in survivors[:_SURVIVORS_SHOWN]:
        say(f"\n{mutant.file}:{mutant.line}: survived: {mutant.fault}", "bold")
        say(f"- {mutant.before}", "red")
        say(f"+ {mutant.after}", "green")
        say(f"Name: {json_module.dumps(mutant.name, ensure_ascii=False)}", "dim")
        say(f"Reproduce: {mutant.reproduce}", "dim")
    if len(survivors) > _SURVIVORS_SHOWN:
        say(f"\n... and {len(survivors) - _SURVIVORS_SHOWN} more, in {mutants_file.NAME}.")
    for mutant in survivors[:_ANNOTATIONS] if job.is_running() else ():
        message = f"No case notices:\n- {mutant.before}\n+ {mutant.after}"
        print(job.annotation("error", "survived", message, (mutant.file, mutant.line)), file=screen.file)
    for line in (f"{mutation.title}: {error.message}" for mutation in mutations for error in mutation.errors):
        say(f"\n{line}")
    screen.print(terminal.render(mutants.counts(mutations)))
    for line in mutants.notes(mutations):
        say(line)
    if survivors:
        say('Add a case that kills each survivor, or put its name and a reason under "mutate.accepted".')
    say(f"For the pull request: {os.path.relpath(changes)}")
