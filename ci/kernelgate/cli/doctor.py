"""`kernelgate doctor`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from kernelgate.cli import options, terminal
from kernelgate.config.archs import ARCHS, Arch, Vendor
from kernelgate.config.project import find_file, load
from kernelgate.errors import MachineFault, UsageError
from kernelgate.evidence.cell import Level


def doctor(config: options.Config = None) -> None:
    """Say what this machine can reach for each arch, and how to get further."""
    with suppress(UsageError):
        config = config or find_file(Path.cwd())
    pins = (
        {name: entry.toolchain for name, entry in load(config).document.archs.items()}
        if config
        else dict.fromkeys(ARCHS)
    )
    rows = terminal.table("arch", "compiler", "best level", "to get further")
    with terminal.progress() as progress, ThreadPoolExecutor() as pool:
        progress("doctor", "trying compilers and drivers")
        for row in pool.map(_examine, [ARCHS[name] for name in pins], pins.values()):
            rows.add_row(*map(terminal.plain, row))
    terminal.console().print(rows)


def _examine(arch: Arch, pinned: str | None) -> tuple[str, str, str, str]:
    from kernelgate import toolchains

    if arch.vendor is Vendor.CPU:
        return arch.name, "the suite's own", Level.HARDWARE, ""
    try:
        compiler, advice = str(toolchains.choose(arch, pinned).compiler), ""
    except MachineFault as fault:
        compiler, advice = "none", f"Bring a build from another machine, or install a compiler: {fault} "
    level, further = _best_level(arch)
    return arch.name, compiler, level, advice + further


def _best_level(arch: Arch) -> tuple[str, str]:
    from kernelgate.devices.probe import probe
    from kernelgate.toolchains import clang

    try:
        reach = probe(arch)
    except MachineFault as fault:
        return "machine fault", f"Mend the machine: {fault}"
    if reach.gpu and reach.gpu.arch == arch.name:
        return f"{Level.HARDWARE} ({reach.gpu.name})", ""
    further = f"Hardware needs a {arch.name} GPU: {reach.lack}."
    if reach.gpu:
        return f"{Level.STAND_IN} ({reach.gpu.name})", further
    try:
        clang.installed()
    except MachineFault as fault:
        return Level.BUILT, f"The simulator cannot be built: {fault} {further}"
    return Level.SIMULATED, further
