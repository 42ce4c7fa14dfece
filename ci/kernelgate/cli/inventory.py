"""`kernelgate inventory`."""

import json as json_module
from pathlib import Path
from typing import Annotated

import typer

from kernelgate.cli import options, terminal


def inventory(
    files: Annotated[
        list[Path],
        typer.Argument(help="Cubins, code objects, libraries, programs, archives or wheels.", readable=False),
    ],
    against: Annotated[
        list[Path] | None,
        typer.Option(metavar="OLD", help="List what changed since this file. Repeatable.", readable=False),
    ] = None,
    arch: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this arch, and fail if any object lacks it. Repeatable."),
    ] = None,
    kernel: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help='Only kernels like "gemm<*". Repeatable.')
    ] = None,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="The length of each list. 0 shows all.")] = 10,
    json: options.Json = False,
) -> None:
    """List the kernels in CUDA and HIP binaries, with no GPU."""
    from kernelgate.binaries.inventory import ARCH_GAP, difference, take_inventory
    from kernelgate.report import binaries as report

    found, changes = take_inventory(files, arch or (), kernel or ()), None
    tables = report.overview(found, top or None) if found.kernels else iter(())
    if against:
        old = take_inventory(against, arch or (), kernel or (), may_lack=True)
        found.problems += [problem.led_by("--against: ") for problem in old.problems]
        is_whole = all(problem.code == ARCH_GAP for problem in found.problems)
        changes = difference(old.kernels, found.kernels) if is_whole else None
        tables = report.changes(old, found, changes, top or None) if changes else iter(())
    if json:
        print(json_module.dumps(report.document(found, changes)))
    for title, table in () if json else tables:
        terminal.console().print(terminal.plain(title), *([terminal.render(table)] if table else []))
    for problem in found.problems:
        terminal.console(stderr=True).print(terminal.plain(f"kernelgate: {problem.message}"), soft_wrap=True)
    raise typer.Exit(bool(found.problems))
