"""`kernelgate run`, `lock`, `plan` and `collect`, and how they end: the report, the terminal and the exit code."""

import json as json_module
import os
import re
import secrets
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from kernelgate import collect as collector
from kernelgate import plan as planning
from kernelgate import report
from kernelgate.cli import options, terminal
from kernelgate.collect import Collection, summarize
from kernelgate.collect.batch import Batch
from kernelgate.config.load import find_file, load
from kernelgate.errors import MachineFault, UsageError, unknown_name
from kernelgate.evidence.cell import Level, Shard, Stage
from kernelgate.files import write_text
from kernelgate.github import job
from kernelgate.plan import Request
from kernelgate.report.outline import outline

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
        str | None, typer.Option(metavar="REF", help="Compare kernels, cases, outputs and times with a commit.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: evidence, beside kernelgate.yml.")] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Of the tests' inputs. Default: a fresh one.")
    ] = None,
    selection: Annotated[
        str | None, typer.Option("-k", metavar="FILTER", help="Only these cases. Such a run proves nothing to others.")
    ] = None,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at the first failure.")] = False,
    reuse: Annotated[
        bool, typer.Option("--reuse", help="Run only the cases whose kernels or inputs changed since they passed.")
    ] = False,
    container: Annotated[bool, typer.Option("--container", help="Run in the arch's image, with its GPU.")] = False,
    config: options.Config = None,
    json: options.Json = False,
    batch: Annotated[str | None, typer.Option(hidden=True)] = None,  # the same for all sessions of one nox command
    enclosed: Annotated[bool, typer.Option("--enclosed", hidden=True)] = False,  # what --container becomes inside
) -> None:
    """Take an arch through build, correctness, equivalence and throughput, and write the report."""
    from kernelgate import pipeline
    from kernelgate.builders import cache

    folder = _evidence_folder(out, config)
    reports, part = folder / "report", _shard(shard, stage)
    shared = Batch(folder, batch, " ".join([arch, *(stage or ())])) if batch else None
    if shared:
        shared.note_start()
    project = load(config)
    variants = project.chosen([project.arch(arch)], suite or (), variant or ())
    for absent in set(stage or ()).difference(*(chosen.stages for chosen in variants)):
        names = ", ".join(dict.fromkeys(chosen.suite for chosen in variants))
        raise UsageError(f"{absent} is not declared for {names} on {arch}, so nothing would run.")
    request = Request(
        variants=variants,
        stages=set(stage or Stage) - ({Stage.THROUGHPUT} if part else set()),
        require=require,
        shard=part,
        selection=selection or None,
        against=against,
        seed=secrets.randbelow(10_000) if seed is None else seed,
        out=folder,
        is_in_container=enclosed,
        fails_fast=fail_fast,
        reuses=reuse,
        is_seed_given=seed is not None,
    )
    check_folder(reports)
    cache_bytes = cache.size_limit()
    if out is None and not (folder / ".gitignore").exists() and not any(folder.glob("[!.]*")):
        write_text(folder / ".gitignore", "*\n")
    if container:
        from kernelgate.runner.enclosed import run_in_container

        raise typer.Exit(run_in_container(planning.plan(project, request), sys.argv[1:]))
    with terminal.progress() as progress:
        own = pipeline.run(project, project.arch(arch), request, progress)
    cache.prune(cache_bytes)
    publish(Collection(own), reports, json=json, written=shared.with_earlier_runs(own) if shared else None)


class RunCommand(TyperCommand):
    """Withdraws the last report first of all, so that a run which is refused for its words leaves none either."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not {"-h", "--help"}.intersection(args):
            named = dict(pairwise(part for word in args for part in re.split(r"(?:(?<=^--out)|(?<=^--config))=", word)))
            out, config = (Path(named[flag]) if flag in named else None for flag in ("--out", "--config"))
            with suppress(UsageError, OSError):  # the run itself will say what is wrong
                withdraw(_evidence_folder(out, config) / "report")
        return super().parse_args(ctx, args)


def _evidence_folder(out: Path | None, config: Path | None) -> Path:
    return (out or (config or find_file(Path.cwd())).resolve().parent / "evidence").resolve()


def lock(
    archs: Annotated[list[str] | None, typer.Argument(help="Default: every arch that has a suite.")] = None,
    suite: options.Suites = None,
    config: options.Config = None,
) -> None:
    """Build, and write each kernel's resources into its suite's lock file."""
    from kernelgate.locking import update_locks

    project = load(config)
    with terminal.progress() as progress:
        changed = update_locks(project, project.chosen(project.named_archs(archs), suite or ()), progress)
    for file, has_changed in changed.items():
        print(terminal.plain(f"{os.path.relpath(file)}: {'updated' if has_changed else 'unchanged'}"))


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
    from kernelgate.inputs import expected_evidence

    project = load(config)
    chosen = project.named_archs(archs)
    for name in set(suite or ()) - project.config.suites.keys():
        raise UsageError(unknown_name("suite", name, project.config.suites))
    variants = [variant for variant in project.chosen(chosen, ()) if not suite or variant.suite in suite]
    tasks = [task for task in planning.plan(project, Request(variants, stage or tuple(Stage))) if task.must_run]
    left_out = [arch.name for arch in project.archs if arch not in chosen]
    left_out += [other for other in Stage if stage and other not in stage]
    expected = expected_evidence(tasks, require, (f"{name}, which the plan leaves out" for name in left_out))
    text = expected.model_dump_json(indent=2) + "\n"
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


def collect(
    paths: Annotated[
        list[Path], typer.Argument(help="Evidence, JUnit and benchmark files, folders and zips.", readable=False)
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the reports go.")],
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="What should have run.", readable=False)] = None,
    contributed: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Someone else's evidence. It satisfies no plan. Repeatable."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Merge results into junit.xml, summary.json, report.md and report.html."""
    check_folder(out)
    publish(collector.collect(paths, contributed or (), plan), out, json=json)


def check_folder(folder: Path) -> None:
    """Before the work starts, which may take an hour."""
    report.check_folder(folder)
    nearest = next(parent for parent in (folder, *folder.absolute().parents) if parent.exists())
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise MachineFault(f"{nearest} is read-only, so no report can be written. Name another folder with --out.")


def withdraw(folder: Path) -> None:
    """Remove an earlier report, so that nobody takes its verdict for that of work which is refused or cut short."""
    with suppress(UsageError):  # the files are not ours
        report.check_folder(folder)
        for name in report.FILES:
            (folder / name).unlink(missing_ok=True)


def publish(collection: Collection, folder: Path, *, json: bool, written: Collection | None = None) -> NoReturn:
    """`written` is what the files show, where that is more than this command's own."""
    page = outline(collection)
    report.write_reports(folder, written or collection, outline(written) if written else page)
    job.add_step_summary(page)
    screen = terminal.console(stderr=json)
    for line in job.annotations(collection.problems):
        print(line, file=screen.file)
    terminal.show(screen, collection, folder)
    if json:
        print(json_module.dumps(summarize(collection), indent=2))
    raise typer.Exit(collection.exit_code)
