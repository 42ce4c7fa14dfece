"""`kernelgate simulate`."""

import shutil
import subprocess
from pathlib import Path
from typing import Annotated

import typer

from kernelgate import processes
from kernelgate.cli import terminal
from kernelgate.config.archs import ARCHS, Vendor, is_arch
from kernelgate.errors import GateError, KernelgateError, UsageError


def simulate(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND", help="A CUDA program, or what starts some.")],
    arch: Annotated[str, typer.Option("--arch", metavar="ARCH", help="The GPU to simulate, such as sm_89.")],
) -> None:
    """Run a CUDA program with no GPU, and find its races, overruns and missing barriers."""
    from kernelgate.builders import cache
    from kernelgate.simulation import simulating

    if not is_arch(arch) or ARCHS[arch].vendor is not Vendor.NVIDIA:
        raise UsageError(f'the simulator runs CUDA programs, so it needs an arch like sm_89, and not "{arch}".')
    if not shutil.which(command[0]):
        advice = f' Did you mean "./{command[0]}"?' if shutil.which(f"./{command[0]}") else ""
        raise UsageError(f'"{command[0]}" is not a program that can be run.{advice}')
    errors, most_cached = list[KernelgateError](), cache.size_limit()

    def on_error(error: KernelgateError) -> str:
        errors.append(error)
        _say(str(error))  # here, where the command cannot redirect it
        return ""

    programs = [Path(found) for word in command if (found := shutil.which(word))]
    with simulating(ARCHS[arch], programs, on_error) as simulation:
        status = subprocess.call(command, env=processes.environment(simulation.variables({})))
    cache.prune(most_cached)
    if errors:
        raise typer.Exit(min(error.exit_code for error in errors))
    if status != 0:
        raise GateError("command-failed", f"the command {processes.describe_status(status)}.")
    if not simulation.service.launching_processes:
        raise GateError("no-gpu-work", "the command launched no kernel, so nothing was checked.")
    _say(f"no finding in the PTX, simulated as {arch}. Any time that the command printed is not a GPU's.")


def _say(text: str) -> None:
    terminal.console(stderr=True).print(terminal.plain(f"kernelgate: {text}"), soft_wrap=True)
