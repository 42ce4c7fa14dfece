"""The `kernelgate` command."""

import io
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from kernelgate import __version__
from kernelgate.cli import (
    bisect,
    dispatch,
    github,
    history,
    inventory,
    mutate,
    project,
    run,
    runner,
    simulate,
    terminal,
    timing,
)
from kernelgate.errors import KernelgateError, MachineFault

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
_PANELS: dict[str, list[Callable[..., None]]] = {
    "In a project": [
        project.init,
        run.run,
        mutate.mutate,
        bisect.bisect,
        run.lock,
        run.plan,
        project.doctor,
        project.schema,
    ],
    "On any files or commands": [
        run.collect,
        inventory.inventory,
        simulate.simulate,
        timing.ab,
        timing.compare,
        timing.calibrate,
    ],
    "With GitHub": [github.audit, dispatch.dispatch],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel, cls=run.RunCommand if command is run.run else None)(command)
app.add_typer(history.history, name="history", rich_help_panel="On any files or commands")
app.add_typer(github.workflows, name="workflows", rich_help_panel="With GitHub")
app.add_typer(runner.runner, name="runner", rich_help_panel="With GitHub")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"kernelgate {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """CI for GPU kernels that cannot be green by accident.

    Exit codes: 0 passed, 1 a gate failed, 2 wrong usage or configuration, 3 the machine is at fault.
    """


def main() -> None:
    # As an exception, so that child process groups are ended on the way out.
    for ending in (known for known in signal.Signals if known.name in ("SIGTERM", "SIGHUP")):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII terminal has no µ
    try:
        app(prog_name="kernelgate")
    except KernelgateError as error:
        print(terminal.plain(f"kernelgate: {error}"), file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        cause = f"{error.filename2 or error.filename}: {error.strerror}." if error.filename else error
        print(terminal.plain(f"kernelgate: {cause}"), file=sys.stderr)
        sys.exit(MachineFault.exit_code)
