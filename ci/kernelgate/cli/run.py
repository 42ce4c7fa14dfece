"""`kernelgate run`."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

from kernelgate.cli import terminal
from kernelgate.collect.summary import summarize
from kernelgate.config.project import Project, load
from kernelgate.errors import UsageError, unknown_name
from kernelgate.evidence.cell import Level, Stage
from kernelgate.report import write_reports
from kernelgate.stages import pipeline
from kernelgate.stages.request import Request

ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Default: kernelgate.yml, here or in a folder above.")
]


def run(
    arch: Annotated[str, typer.Argument(help="An arch of kernelgate.yml, such as gfx1201.", show_default=False)],
    stage: Annotated[
        list[Stage] | None, typer.Option(help="Only this stage, after those it needs. Repeatable.")
    ] = None,
    suite: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this suite. Repeatable.")] = None,
    require: Annotated[Level, typer.Option(help="Exit 3 if cases cannot run at this level.")] = Level.SIMULATED,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: evidence, beside kernelgate.yml.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Of the tests' inputs. Default: a fresh one.")] = None,
    selection: Annotated[
        str | None, typer.Option("-k", metavar="FILTER", help="Only these cases. Such a run proves nothing to others.")
    ] = None,
    config: ConfigOption = None,
    json: Annotated[bool, typer.Option("--json", help="Print summary.json, and nothing else.")] = False,
) -> None:
    """Take an arch through build, correctness, equivalence and throughput, and write the report."""
    project = load(config)
    request = Request(
        project=project,
        arch=project.arch(arch),
        suites=_suites(project, arch, suite, stage),
        stages=frozenset(stage or Stage),
        require=require if require is not Level.BUILT else Level.SIMULATED,  # cases that do not run never pass
        out=(out or project.root / "evidence").resolve(),
        seed=secrets.randbelow(10_000) if seed is None else seed,
        selection=selection or None,
    )
    if request.out.exists() and not request.out.is_dir():
        raise UsageError(f"--out {out} is a file. Name a folder.")
    with terminal.progress() as progress:
        evidence = list(pipeline.run(request, progress))
    summary = summarize(evidence)
    report = write_reports(request.out / "report", summary, evidence)
    terminal.show_run(terminal.console(stderr=json), evidence, report)
    if json:
        print(summary.model_dump_json(indent=2))
    raise typer.Exit(summary.exit_code)


def _suites(project: Project, arch: str, names: list[str] | None, stages: list[Stage] | None) -> tuple[str, ...]:
    available = project.suites(arch)
    for name in names or ():
        if name not in available:
            raise UsageError(unknown_name(f"{arch} suite", name, available))
    chosen = [name for name in available if not names or name in names]
    for stage in stages or ():
        if not any(stage in available[name].stages for name in chosen):
            raise UsageError(f"{stage} is not declared by {', '.join(chosen)}, so nothing would run.")
    return tuple(chosen)
