"""Child processes, each in a process group of its own that ends with it."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kernelgate.errors import GateError, MachineFault

# A process that outlives SIGKILL this long is stuck in a driver.
_KILL_SECONDS = 30
_LOG_TAIL = 4000

SHELL = ("/bin/sh", "-ec")  # -e, so that a step which fails is not hidden by a later one

Command = Sequence[str | Path]


class Group:
    """A child and all that it starts. The child is reaped last, so that its id cannot pass to a stranger."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def has_ended(self) -> bool:
        return self.status() is not None

    def status(self) -> int | None:
        """The child's exit status, or None while it runs."""
        ended = os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG)
        return ended and (ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status)

    def wait(self, seconds: float) -> float | None:
        """Give the `perf_counter` time at which the child ended, or None if it still runs after `seconds`."""
        ended: list[float] = []

        def watch() -> None:
            with suppress(ChildProcessError):
                os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOWAIT)
                ended.append(time.perf_counter())

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        watcher.join(seconds)
        return ended[0] if ended else None

    def ask_to_end(self, seconds: float) -> None:
        """Send SIGTERM, and give the whole group that long to go."""
        deadline = time.monotonic() + seconds
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGTERM)
        while self._has_members() and time.monotonic() < deadline:
            time.sleep(0.02)

    def _has_members(self) -> bool:
        """A signal cannot tell, because the child that we have not reaped still counts."""
        for file in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError, ValueError):
                state, _, group, *_ = file.read_text(errors="replace").rpartition(") ")[2].split()
                if int(group) == self._process.pid and state != "Z":
                    return True
        return False

    def end(self) -> int:
        """Kill what is left of the group, and give the child's exit status."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        try:
            return self._process.wait(_KILL_SECONDS)
        except subprocess.TimeoutExpired:
            raise MachineFault(f"process {self._process.pid} cannot be killed: the GPU's driver may be hung.") from None


@contextmanager
def process_group(
    command: Command,
    stdout: IO[bytes],
    stderr: IO[bytes],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Iterator[Group]:
    group = Group(
        subprocess.Popen(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
        )
    )
    try:
        yield group
    finally:
        group.end()


@dataclass(frozen=True)
class Finished:
    status: int | None  # None: killed at the time limit
    stdout: bytes
    stderr: bytes
    seconds: float

    @property
    def output(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace").strip()

    @property
    def ending(self) -> str:
        return f"did not end within {self.seconds:g} s" if self.status is None else describe_status(self.status)

    def require_success(self, what: str) -> "Finished":
        if self.status != 0:
            code = "hang" if self.status is None else "command-failed"
            raise GateError(code, f"{what} {self.ending}.\n{self.output[-_LOG_TAIL:]}".strip())
        return self


def run(command: Command, *, seconds: float, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> Finished:
    # Files, not pipes: a grandchild that keeps a pipe open would block the read.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        started = time.perf_counter()
        with process_group(command, stdout, stderr, cwd=cwd, env=env) as group:
            ended = group.wait(seconds)
            status = group.end()
        stdout.seek(0)
        stderr.seek(0)
        if ended is None:
            return Finished(None, stdout.read(), stderr.read(), seconds)
        return Finished(status, stdout.read(), stderr.read(), ended - started)


def shell(command: str, *, seconds: float, cwd: Path | None, changes: Mapping[str, str | None]) -> Finished:
    return run([*SHELL, command], seconds=seconds, cwd=cwd, env=environment(changes))


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def environment(changes: Mapping[str, str | None]) -> dict[str, str]:
    """This process's environment with `changes` applied. None unsets a variable."""
    return {name: value for name, value in {**os.environ, **changes}.items() if value is not None}


def package_on_path() -> dict[str, str]:
    """What lets a child Python import this package from a checkout in which it is not installed."""
    parent = Path(__file__).resolve().parents[1]
    if parent.name.endswith("-packages"):
        return {}
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(parent), os.environ.get("PYTHONPATH")]))}


def our_python() -> dict[str, str]:
    """What makes `python` in a user's command the one that runs kernelgate."""
    return {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    } | package_on_path()


def git(folder: Path, *words: str, seconds: float = 60) -> str | None:
    """What git prints, or None where it fails or is not installed."""
    if not shutil.which("git"):
        return None
    finished = run(["git", *words], cwd=folder, seconds=seconds)
    return os.fsdecode(finished.stdout).strip() if finished.status == 0 else None
