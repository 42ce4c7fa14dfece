"""The three ways to fail, each with its own exit code."""

from collections.abc import Iterable
from difflib import get_close_matches

MACHINE_FAULT = "machine-fault"
TOO_SLOW = "too-slow"  # the code of a simulated process that was ended at its time limit


class KernelgateError(Exception):
    exit_code: int
    code: str  # names the cause in the evidence


class GateError(KernelgateError):
    """The work under test is wrong, or an input is unreadable."""

    exit_code = 1

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class UsageError(KernelgateError):
    """The command line or the configuration is wrong."""

    exit_code = 2
    code = "usage"


class MachineFault(KernelgateError):
    """The machine cannot do what was asked. This says nothing about the kernel."""

    exit_code = 3
    code = MACHINE_FAULT


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    return "".join(f' Did you mean "{nearest}"?' for nearest in get_close_matches(name, sorted(valid), n=1, cutoff=0))


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> str:
    """Say that `name` is no `kind`, and which valid name is nearest."""
    names = sorted(valid)
    return f'unknown {kind} "{name}".{did_you_mean(name, names)} Valid: {", ".join(names) or "none"}.'
