"""`kernelgate init` and `kernelgate schema`."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from kernelgate.cli import terminal
from kernelgate.config.project import FILE_NAME, load


def init(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The project's top folder.")] = Path(),
    arch: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeatable. Default: by the code that is found.")
    ] = None,
) -> None:
    """Write a first kernelgate.yml, noxfile and workflows for a project. Nothing is written over."""
    from kernelgate.github.workflows.site import find_site
    from kernelgate.scaffold import write_first_files

    for file, is_new in write_first_files(folder.resolve(), arch or ()):
        print(terminal.plain(f"{'Wrote' if is_new else 'Kept'} {os.path.relpath(file)}"))
    project = load(folder / FILE_NAME)
    if "kernelgate.sessions" not in (folder / "noxfile.py").read_text(errors="replace"):
        print("Add to noxfile.py: from kernelgate.sessions import register; register()")
    if warning := find_site(project).warning:
        print(terminal.plain(warning))
    for name in (name for name in arch or () if not project.suites(name)):
        print(f'To add {name}, name it in {FILE_NAME}: under "archs", and in those of a suite.')
    for name, suite in project.document.suites.items():
        print(f"The {suite.kind} suite {name} has {', '.join(suite.stages)}, on {', '.join(suite.archs)}.")
    print(f"Read {FILE_NAME}, and run: nox -s {project.archs[-1].name}")


def schema() -> None:
    """Print the JSON Schema of kernelgate.yml, for editors."""
    from kernelgate.config.json_schema import json_schema

    print(json.dumps(json_schema()))
