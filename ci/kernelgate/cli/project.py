"""The commands that set a project up: `init`, `schema` and `doctor`."""

import json
import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from kernelgate import installation
from kernelgate.cli import options, terminal
from kernelgate.config.archs import ARCHS, Arch, Vendor, all_extras
from kernelgate.config.load import load, load_if_any
from kernelgate.config.project import FILE_NAME, Project, Variant
from kernelgate.errors import MachineFault
from kernelgate.evidence.cell import Level

_FAULT = "machine fault"


def init(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The project's top folder.")] = Path(),
    arch: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeatable. Default: by the code that is found.")
    ] = None,
) -> None:
    """Write a first kernelgate.yml, noxfile and workflows for a project. Nothing is written over."""
    from kernelgate.github.workflows.site import find_site
    from kernelgate.scaffold import advice_on_workflows, write_first_files

    for file, is_new in write_first_files(folder.resolve(), arch or ()):
        print(terminal.plain(f"{'Wrote' if is_new else 'Kept'} {os.path.relpath(file)}"))
    project = load(folder / FILE_NAME)
    if "kernelgate.sessions" not in (folder / "noxfile.py").read_text(errors="replace"):
        print("Add to noxfile.py: from kernelgate.sessions import register; register()")
    if warning := find_site(project).warning:
        print(terminal.plain(warning))
    print(terminal.plain(advice_on_workflows(project)))
    for name in (name for name in arch or () if not project.suites(name)):
        print(f'To add {name}, name it in {FILE_NAME}: under "archs", and in those of a suite.')
    for name, suite in project.config.suites.items():
        print(f"The {suite.kind} suite {name} has {', '.join(suite.stages)}, on {', '.join(suite.archs)}.")
    for variant in project.all_variants:
        if variant.arch.vendor is not Vendor.CPU and not _is_simulated(variant):
            print(f"Its tests need a GPU. With none, only the build can run: nox -s {variant.arch.name}-build")
            break
    print(f"Read {FILE_NAME}, and run: nox -s {project.archs[-1].name}")


def _is_simulated(variant: Variant) -> bool:
    return all(map(variant.simulator, variant.stages[1:]))


def schema() -> None:
    """Print the JSON Schema of kernelgate.yml, for editors."""
    from kernelgate.config.schema import json_schema

    print(json.dumps(json_schema()))


def doctor(config: options.Config = None) -> None:
    """Say what this machine can reach for each arch, and how to get further."""
    project = load_if_any(config)
    pins = {name: entry.toolchain for name, entry in project.config.archs.items()} if project else dict.fromkeys(ARCHS)
    archs, screen = [ARCHS[name] for name in pins], terminal.console()
    rows, notes = terminal.table("arch", "compiler", "best level", "why not hardware"), []
    with terminal.progress() as progress, ThreadPoolExecutor() as pool:
        progress("doctor", "trying compilers and drivers")
        for row, own_notes in pool.map(partial(_examine, project), archs, pins.values()):
            rows.add_row(*map(terminal.plain, row))
            notes += own_notes
    if absent := [extra for extra in all_extras(archs) if _is_absent(extra)]:
        notes.append(f"To add the extras that are missing: pip install {shlex.join(installation.pip_words(absent))}")
    screen.print(rows)
    for note in dict.fromkeys(notes):
        screen.print(terminal.plain(note), soft_wrap=True)


def _examine(project: Project | None, arch: Arch, pinned: str | None) -> tuple[list[str], list[str]]:
    """The arch's row of the table, and notes that are too long for a row."""
    from kernelgate.builders import toolchains
    from kernelgate.builders.toolchains.amd import pip_clang

    if arch.vendor is Vendor.CPU:
        return [arch.name, "the suite's own", Level.HARDWARE, ""], []
    variants = project.chosen([arch], ()) if project else []
    level, lack = _best_level(arch)
    notes = []
    if (need_a_gpu := [v.suite for v in variants if not _is_simulated(v)]) and not level.startswith(Level.HARDWARE):
        names = ", ".join(dict.fromkeys(need_a_gpu))
        notes.append(f"Only the build of {names} can run here for {arch.name}: its tests need a GPU of that arch.")
        level = Level.BUILT if len(need_a_gpu) == len(variants) and level != _FAULT else level
    if variants and not any(variant.entry.build.is_ours for variant in variants):
        return [arch.name, "the suite's own", level, lack], notes
    try:
        compiler = str(toolchains.choose(arch, pinned).compiler)
    except MachineFault as fault:
        compiler = "none"
        notes.append(f"There is {fault}")
    try:
        pip_clang()
    except MachineFault as fault:
        if level == Level.SIMULATED:
            level = "none" if compiler == "none" else Level.BUILT
            notes.append(f"The simulator cannot be built: {fault}")
    return [arch.name, compiler, level, lack], notes


def _best_level(arch: Arch) -> tuple[str, str]:
    from kernelgate.executors.machine import probe

    try:
        best = probe(arch)
    except MachineFault as fault:
        return _FAULT, str(fault)
    return f"{best.level} ({best.gpu.name})" if best.gpu else best.level, best.lack


def _is_absent(extra: str) -> bool:
    from packaging.requirements import Requirement

    declared = (line for own in metadata.distributions(name="kernelgate") for line in own.requires or ())
    needed = (
        requirement
        for requirement in map(Requirement, declared)
        if requirement.marker and requirement.marker.evaluate({"extra": extra})
    )
    return not all(any(metadata.distributions(name=requirement.name)) for requirement in needed)
