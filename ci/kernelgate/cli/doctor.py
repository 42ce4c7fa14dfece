"""`kernelgate doctor`."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

from kernelgate import installation
from kernelgate.cli import options, terminal
from kernelgate.config.archs import ARCHS, Arch, Vendor, all_extras
from kernelgate.config.project import load_if_any
from kernelgate.errors import MachineFault
from kernelgate.evidence.cell import Level


def doctor(config: options.Config = None) -> None:
    """Say what this machine can reach for each arch, and how to get further."""
    project = load_if_any(config)
    pins = {name: each.toolchain for name, each in project.document.archs.items()} if project else dict.fromkeys(ARCHS)
    archs, screen = [ARCHS[name] for name in pins], terminal.console()
    rows, notes = terminal.table("arch", "compiler", "best level", "why not hardware"), []
    with terminal.progress() as progress, ThreadPoolExecutor() as pool:
        progress("doctor", "trying compilers and drivers")
        for row, own_notes in pool.map(_examine, archs, pins.values()):
            rows.add_row(*map(terminal.plain, row))
            notes += own_notes
    if absent := [extra for extra in all_extras(archs) if _is_absent(extra)]:
        notes.append(f"To add the extras that are missing: pip install {shlex.join(installation.pip_words(absent))}")
    screen.print(rows)
    for note in dict.fromkeys(notes):
        screen.print(terminal.plain(note), soft_wrap=True)


def _examine(arch: Arch, pinned: str | None) -> tuple[list[str], list[str]]:
    """Its row, and what is too long for one."""
    from kernelgate import toolchains
    from kernelgate.toolchains import clang

    if arch.vendor is Vendor.CPU:
        return [arch.name, "the suite's own", Level.HARDWARE, ""], []
    notes = []
    try:
        compiler = str(toolchains.choose(arch, pinned).compiler)
    except MachineFault as fault:
        compiler = "none"
        notes.append(f"There is {fault}")
    level, lack = _best_level(arch)
    try:
        clang.installed()
    except MachineFault as fault:
        if level == Level.SIMULATED:
            level = "none" if notes else Level.BUILT
            notes.append(f"The simulator cannot be built: {fault}")
    return [arch.name, compiler, level, lack], notes


def _best_level(arch: Arch) -> tuple[str, str]:
    from kernelgate.devices.probe import probe

    try:
        reach = probe(arch)
    except MachineFault as fault:
        return "machine fault", str(fault)
    if reach.gpu is None:
        return Level.SIMULATED, reach.lack
    return f"{Level.HARDWARE if reach.gpu.arch == arch.name else Level.STAND_IN} ({reach.gpu.name})", reach.lack


def _is_absent(extra: str) -> bool:
    from packaging.requirements import Requirement

    declared = (line for own in metadata.distributions(name="kernelgate") for line in own.requires or ())
    needed = (each for each in map(Requirement, declared) if each.marker and each.marker.evaluate({"extra": extra}))
    return not all(any(metadata.distributions(name=each.name)) for each in needed)
