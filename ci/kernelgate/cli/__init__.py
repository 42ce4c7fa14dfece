"""The `kernelgate` command."""

import gc
import io
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from kernelgate import __version__
from kernelgate.cli import terminal
from kernelgate.errors import KernelgateError, MachineFault

_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # with Python's 700, the imports alone cause hundreds
# Each panel of the help, with its commands and the modules of this package that hold them.
_PANELS = {
    "In a project": {
        "init": "project",
        "run": "run",
        "mutate": "mutate",
        "bisect": "bisect",
        "lock": "run",
        "plan": "run",
        "doctor": "project",
        "schema": "project",
    },
    "On any files or commands": {
        "collect": "run",
        "inventory": "inventory",
        "simulate": "simulate",
        "ab": "timing",
        "compare": "timing",
        "calibrate": "timing",
        "history": "history",
    },
    "With GitHub": {"audit": "github", "dispatch": "dispatch", "workflows": "github", "runner": "runner"},
}


def application(first_word: str = "") -> typer.Typer:
    """With only the command that is named, if one is. Importing and describing the others would slow every start."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_options)
    commands = [(name, module, panel) for panel, modules in _PANELS.items() for name, module in modules.items()]
    for name, module_name, panel in [command for command in commands if command[0] == first_word] or commands:
        module = import_module(f"{__name__}.{module_name}")
        if isinstance(command := getattr(module, name), typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=panel)
        else:
            app.command(rich_help_panel=panel, cls=module.RunCommand if name == "run" else None)(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"kernelgate {__version__}")
        raise typer.Exit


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
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        application("".join(sys.argv[1:2]))(prog_name="kernelgate")
    except KernelgateError as error:
        print(terminal.plain(f"kernelgate: {error}"), file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        cause = f"{error.filename2 or error.filename}: {error.strerror}." if error.filename else error
        print(terminal.plain(f"kernelgate: {cause}"), file=sys.stderr)
        sys.exit(MachineFault.exit_code)
    finally:
        gc.freeze()  # or Python would search all objects for garbage as it exits
