"""`kernelgate run` and `kernelgate plan`."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

from kernelgate.cli import options, terminal
from kernelgate.cli.collect import publish
from kernelgate.collect.collection import Collection
from kernelgate.config.project import Project, load
from kernelgate.errors import UsageError, unknown_name
from kernelgate.evidence.cell import Level, Stage
from kernelgate.evidence.files import write_text
from kernelgate.report import check_folder

Suites = Annotated[list[str] | None, typer.Option("--suite", metavar="NAME", help="Only this suite. Repeatable.")]


def run(
    arch: Annotated[str, typer.Argument(help="An arch of kernelgate.yml, such as gfx1201.", show_default=False)],
    stage: Annotated[
        list[Stage] | None, typer.Option(help="Only this stage, after those it needs. Repeatable.")
    ] = None,
    suite: Suites = None,
    require: options.Require = Level.SIMULATED,
    against: Annotated[
        str | None, typer.Option(metavar="REF", help="Also compare outputs and times with a commit.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: evidence, beside kernelgate.yml.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Of the tests' inputs. Default: a fresh one.")] = None,
    selection: Annotated[
        str | None, typer.Option("-k", metavar="FILTER", help="Only these cases. Such a run proves nothing to others.")
    ] = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Take an arch through build, correctness, equivalence and throughput, and write the report."""
    from kernelgate.stages import pipeline
    from kernelgate.stages.request import Request

    project = load(config)
    request = Request(
        project=project,
        arch=project.arch(arch),
        suites=_suites(project, arch, suite, stage),
        stages=frozenset(stage or Stage),
        require=require,
        out=(out or project.root / "evidence").resolve(),
        seed=secrets.randbelow(10_000) if seed is None else seed,
        selection=selection or None,
        against=against,
    )
    check_folder(request.out / "report")
    with terminal.progress() as progress:
        collection = Collection(list(pipeline.run(request, progress)))
    publish(collection, request.out / "report", json=json)


def plan(
    archs: Annotated[list[str] | None, typer.Argument(help="Default: every arch that has a suite.")] = None,
    stage: Annotated[list[Stage] | None, typer.Option(help="Only this stage. Repeatable.")] = None,
    suite: Suites = None,
    require: options.Require = Level.SIMULATED,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: standard output.")] = None,
    config: options.Config = None,
) -> None:
    """Write what should run in this checkout, for `collect --plan`."""
    from kernelgate.stages.plan import make_plan

    project = load(config)
    chosen = [project.arch(name) for name in archs] if archs else project.archs
    for name in set(suite or ()) - project.document.suites.keys():
        raise UsageError(unknown_name("suite", name, project.document.suites))
    text = make_plan(project, chosen, suite or (), stage or (), require).model_dump_json(indent=2) + "\n"
    if out:
        write_text(out, text)
    else:
        print(text, end="")


def _suites(project: Project, arch: str, names: list[str] | None, stages: list[Stage] | None) -> tuple[str, ...]:
    available = project.suites(arch)
    for name in names or ():
        if name not in available:
            raise UsageError(unknown_name(f"{arch} suite", name, available))
    chosen = [name for name in available if not names or name in names]
    for stage in stages or ():
        if not any(stage in project.stages(arch, name) for name in chosen):
            raise UsageError(f"{stage} is not declared for {', '.join(chosen)} on {arch}, so nothing would run.")
    return tuple(chosen)
