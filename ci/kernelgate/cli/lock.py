"""`kernelgate lock`."""

import os
from typing import Annotated

import typer

from kernelgate.cli import options, terminal
from kernelgate.config.project import load


def lock(
    archs: Annotated[list[str] | None, typer.Argument(help="Default: every arch that has a suite.")] = None,
    suite: options.Suites = None,
    config: options.Config = None,
) -> None:
    """Build, and write each kernel's resources into its suite's lock file."""
    from kernelgate.stages.locking import update_locks

    project = load(config)
    variants = project.chosen(project.named_archs(archs), suite or ())
    with terminal.progress() as progress:
        changed = update_locks(project, variants, progress)
    for file, has_changed in changed.items():
        print(terminal.plain(f"{os.path.relpath(file)}: {'updated' if has_changed else 'unchanged'}"))
