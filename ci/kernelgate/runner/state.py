"""What outlives a job of `serve`: the state folder on this host, and the runner registrations on GitHub.

The folder holds the guard, the status and the owner name. Every container and registration of this host carries the
owner name, so that a later `serve` can remove what a crashed one left.
"""

import fcntl
import os
import re
import secrets
import socket
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, Field

from kernelgate.errors import GateError, KernelgateError, UsageError
from kernelgate.evidence.cell import Record
from kernelgate.files import write_text
from kernelgate.github.api import Api, ApiRefused, Unavailable

_STATUS, _OWNER = "status.json", "owner.json"
_LOCK_TRIES = 10  # `status` holds the lock for an instant
_RUNNERS = "actions/runners"
_DEFAULT_GROUP = 1  # the only runner group that a repository has


class Phase(StrEnum):
    CHECKING = "checking"
    IDLE = "idle"
    BUSY = "busy"
    OUT_OF_SERVICE = "out-of-service"
    UNREGISTERED = "unregistered"  # the GPU is healthy, but the registration with GitHub failed
    STOPPED = "stopped"


class SlotStatus(Record):
    gpus: tuple[str, ...]
    arch: str = ""
    state: Phase = Phase.CHECKING
    since: AwareDatetime
    detail: str = ""
    jobs: int = 0
    denied: int = 0


class HostStatus(Record):
    format: Literal[1] = 1
    repository: str
    serving: bool = True
    runners: tuple[SlotStatus, ...]


class _Owner(Record):
    format: Literal[1] = 1
    id: str


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "kernelgate-runner")


@contextmanager
def claimed(folder: Path) -> Iterator[str]:
    """Lock the folder, and yield its owner name."""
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


def write_status(folder: Path, status: HostStatus) -> None:
    write_text(folder / _STATUS, status.model_dump_json(indent=2) + "\n")


def read_status(folder: Path) -> HostStatus:
    try:
        status = HostStatus.model_validate_json((folder / _STATUS).read_bytes())
    except FileNotFoundError:
        raise UsageError(f"no runner has served from {folder}. Pass the --state that `serve` has.") from None
    except ValueError:
        raise GateError("unreadable", f"{folder / _STATUS} is not in format 1. Restart `serve`.") from None
    with _locked(folder, fcntl.LOCK_SH) as is_free:
        return status.model_copy(update={"serving": not is_free})


@contextmanager
def _locked(folder: Path, kind: int) -> Iterator[bool]:
    """Lock the folder itself, so that a reader needs no write permission. The lock ends with its process."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        is_held = False
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            is_held = True
        yield is_held
    finally:
        os.close(descriptor)


def _owner(file: Path) -> str:
    """The host name plus a random id: two hosts can share a name, and cloned disks share the id, but rarely both."""
    if not file.exists():
        write_text(file, _Owner(id=secrets.token_hex(4)).model_dump_json() + "\n")
    try:
        owner = _Owner.model_validate_json(file.read_bytes())
    except ValueError:
        raise UsageError(f"{file} is not in format 1. Delete it, and remove any leftover runners by hand.") from None
    host = re.sub(r"[^A-Za-z0-9]+", "-", socket.gethostname().partition(".")[0]).strip("-")
    return f"{host[:32] or 'host'}-{owner.id}"


class RegisteredRunner(Record):
    id: int
    name: str


class Registration(Record):
    runner: RegisteredRunner
    encoded_jit_config: str = Field(repr=False)


class Registry:
    def __init__(self, api: Api, owner: str) -> None:
        self._api = api
        self._prefix = f"{owner}-"
        self._in_use: set[str] = set()
        self.has_leftovers = threading.Event()

    @contextmanager
    def registered(self, name: str, labels: Sequence[str]) -> Iterator[Registration]:
        """`name` must begin with the owner name, so that `sweep` finds the runner even if GitHub's reply is lost."""
        self._in_use.add(name)
        registration, is_gone = None, False
        try:
            body = {"name": name, "runner_group_id": _DEFAULT_GROUP, "labels": list(labels)}
            registration = self._api.post(f"{_RUNNERS}/generate-jitconfig", body, Registration)
            if registration is None:
                raise Unavailable("GitHub's reply held no configuration for the runner.")
            yield registration
        finally:
            with suppress(KernelgateError):
                is_gone = registration is not None and self.withdraw(registration.runner)
            self._in_use.discard(name)
            if not is_gone:
                self.has_leftovers.set()

    def withdraw(self, runner: RegisteredRunner) -> bool:
        """Delete the registration. Return False if GitHub refuses because the runner already has a job."""
        try:
            self._api.delete(f"{_RUNNERS}/{runner.id}")
        except ApiRefused as error:
            if error.status not in (404, 422):
                raise
            return error.status == 404
        return True

    def exists(self, runner: RegisteredRunner) -> bool:
        try:
            self._api.get(f"{_RUNNERS}/{runner.id}", RegisteredRunner)
        except ApiRefused as error:
            return error.status != 404
        return True

    def sweep(self) -> None:
        """Withdraw our unused runners. A runner killed during a job stays busy until GitHub sees that it is gone."""
        self.has_leftovers.clear()
        is_clean = False
        try:
            # Read all pages first, because a removal shifts the later pages.
            runners = list(self._api.paginate(_RUNNERS, "runners", RegisteredRunner))
            ours = [runner for runner in runners if runner.name.startswith(self._prefix)]
            withdrawn = [self.withdraw(runner) for runner in ours if runner.name not in self._in_use]
            is_clean = all(withdrawn)
        finally:
            if not is_clean:
                self.has_leftovers.set()
