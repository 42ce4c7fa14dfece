"""The state folder of `serve`: its lock, its name on GitHub, its guard and its status."""

import fcntl
import os
import re
import secrets
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from kernelgate.errors import GateError, UsageError
from kernelgate.evidence.cell import Record
from kernelgate.files import write_text

_STATUS, _OWNER = "status.json", "owner.json"
_LOCK_TRIES = 10  # `status` holds the lock for an instant


class Phase(StrEnum):
    CHECKING = "checking"
    IDLE = "idle"
    BUSY = "busy"
    OUT_OF_SERVICE = "out-of-service"
    UNREGISTERED = "unregistered"  # the GPU is fit, and GitHub's side is not
    STOPPED = "stopped"


class Standing(Record):
    gpus: tuple[str, ...]
    arch: str = ""
    state: Phase = Phase.CHECKING
    since: AwareDatetime
    detail: str = ""
    jobs: int = 0
    denied: int = 0


class Status(Record):
    format: Literal[1] = 1
    repository: str
    serving: bool = True
    runners: tuple[Standing, ...]


class _Owner(Record):
    format: Literal[1] = 1
    id: str


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "kernelgate-runner")


@contextmanager
def claimed(folder: Path) -> Iterator[str]:
    """Hold the folder, and give the name that marks all containers and registrations made from it."""
    folder.mkdir(parents=True, exist_ok=True)
    for _ in range(_LOCK_TRIES):
        with _locked(folder, fcntl.LOCK_EX) as is_ours:
            if is_ours:
                yield _owner(folder / _OWNER)
                return
        time.sleep(0.02)
    raise UsageError(f"another `kernelgate runner serve` uses {folder}. Stop it, or pass another --state.")


def write_guard(folder: Path, files: Mapping[str, str]) -> Path:
    for name, text in files.items():
        write_text(folder / "guard" / name, text)
        (folder / "guard" / name).chmod(0o644)  # for the container's user, whatever our umask
    (folder / "guard").chmod(0o755)
    return folder / "guard"


def write_status(folder: Path, status: Status) -> None:
    write_text(folder / _STATUS, status.model_dump_json(indent=2) + "\n")


def read_status(folder: Path) -> Status:
    try:
        status = Status.model_validate_json((folder / _STATUS).read_bytes())
    except FileNotFoundError:
        raise UsageError(f"no runner has served from {folder}. Pass the --state that `serve` has.") from None
    except ValueError:
        raise GateError("unreadable", f"{folder / _STATUS} is not in format 1. Restart `serve`.") from None
    with _locked(folder, fcntl.LOCK_SH) as is_free:
        return status.model_copy(update={"serving": not is_free})


@contextmanager
def _locked(folder: Path, kind: int) -> Iterator[bool]:
    """On the folder itself, so that looking takes no right to write. The lock dies with its process."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            is_held = True
        except BlockingIOError:
            is_held = False
        yield is_held
    finally:
        os.close(descriptor)


def _owner(file: Path) -> str:
    """Hosts can share a name, and cloned disks share this file. Few share both."""
    if not file.exists():
        write_text(file, _Owner(id=secrets.token_hex(4)).model_dump_json() + "\n")
    try:
        owner = _Owner.model_validate_json(file.read_bytes())
    except ValueError:
        raise UsageError(f"{file} is not in format 1. Delete it, and remove any leftover runners by hand.") from None
    host = re.sub(r"[^A-Za-z0-9]+", "-", socket.gethostname().partition(".")[0]).strip("-")
    return f"{host[:32] or 'host'}-{owner.id}"
