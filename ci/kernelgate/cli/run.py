"""`kernelgate run` and `kernelgate plan`."""

import re
import secrets
import sys
from pathlib import Path
from typing import Annotated

import typer

from kernelgate.cli import options, terminal
from kernelgate.cli.publish import check_folder, publish, withdraw
from kernelgate.collect.collection import Collection
from kernelgate.config.project import load
from kernelgate.errors import UsageError, unknown_name
from kernelgate.evidence.cell import Level, Shard, Stage
from kernelgate.evidence.files import write_text

_STAGES = ", ".join(Stage)


def run(
    arch: Annotated[str, typer.Argument(help="An arch of kernelgate.yml, such as gfx1201.", show_default=False)],
    stage: Annotated[
        list[Stage] | None,
        typer.Option("--stage", metavar="STAGE", help=f"Only this, after those it needs: {_STAGES}. Repeatable."),
    ] = None,
    suite: options.Suites = None,
    variant: options.Variants = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Only every Nth case, and no throughput.")] = None,
    require: options.Require = Level.SIMULATED,
    against: Annotated[
        str | None, typer.Option(metavar="REF", help="Also compare outputs and times with a commit.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: evidence, beside kernelgate.yml.")] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Of the tests' inputs. Default: a fresh one.")
    ] = None,
    selection: Annotated[
        str | None, typer.Option("-k", metavar="FILTER", help="Only these cases. Such a run proves nothing to others.")
    ] = None,
    container: Annotated[bool, typer.Option("--container", help="Run in the arch's image, with its GPU.")] = False,
    config: options.Config = None,
    json: options.Json = False,
    batch: Annotated[str | None, typer.Option(hidden=True)] = None,  # the same for all sessions of one nox command
    enclosed: Annotated[bool, typer.Option("--enclosed", hidden=True)] = False,  # what --container becomes inside
) -> None:
    """Take an arch through build, correctness, equivalence and throughput, and write the report."""
    from kernelgate.stages import pipeline
    from kernelgate.stages.batch import join
    from kernelgate.stages.request import Request

    project, part = load(config), _shard(shard, stage)
    variants = project.chosen([project.arch(arch)], suite or (), variant or ())
    for absent in set(stage or ()).difference(*(each.stages for each in variants)):
        names = ", ".join(dict.fromkeys(each.suite for each in variants))
        raise UsageError(f"{absent} is not declared for {names} on {arch}, so nothing would run.")
    request = Request(
        project=project,
        arch=project.arch(arch),
        variants=tuple(variants),
        stages=frozenset(stage or Stage) - ({Stage.THROUGHPUT} if part else set()),
        require=require,
        out=(out or project.root / "evidence").resolve(),
        seed=secrets.randbelow(10_000) if seed is None else seed,
        selection=selection or None,
        against=against,
        shard=part,
        is_in_container=enclosed,
    )
    reports = request.out / "report"
    check_folder(reports)
    withdraw(reports)
    if out is None and not request.out.exists():
        write_text(request.out / ".gitignore", "*\n")
    if container:
        from kernelgate.runner.enclosed import run_in_container

        raise typer.Exit(run_in_container(request, sys.argv[1:]))
    with terminal.progress() as progress:
        own = list(pipeline.run(request, progress))
    earlier = join(request, batch, own) if batch else []
    publish(Collection(own), reports, json=json, written=Collection([*earlier, *own]) if earlier else None)


def plan(
    archs: Annotated[list[str] | None, typer.Argument(help="Default: every arch that has a suite.")] = None,
    stage: Annotated[
        list[Stage] | None, typer.Option("--stage", metavar="STAGE", help=f"Only this: {_STAGES}. Repeatable.")
    ] = None,
    suite: options.Suites = None,
    require: options.Require = Level.SIMULATED,
    out: Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Default: standard output.")] = None,
    config: options.Config = None,
) -> None:
    """Write what should run in this checkout, for `collect --plan`."""
    from kernelgate.stages.plan import make_plan

    project = load(config)
    chosen = project.named_archs(archs)
    for name in set(suite or ()) - project.document.suites.keys():
        raise UsageError(unknown_name("suite", name, project.document.suites))
    text = make_plan(project, chosen, suite or (), stage or (), require).model_dump_json(indent=2) + "\n"
    if out:
        write_text(out, text)
    else:
        print(text, end="")


def _shard(text: str | None, stages: list[Stage] | None) -> Shard | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f'--shard takes a number and a count, from 1/N to N/N, not "{text}".')
    if int(found[2]) > 1 and Stage.THROUGHPUT in (stages or ()):
        raise UsageError("throughput cannot be sharded: it needs the proof of all cases, and one GPU to itself.")
    return Shard(number=int(found[1]), of=int(found[2])) if int(found[2]) > 1 else None
