"""Child processes. Each gets a session of its own, and all that it started ends with it."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

from kernelgate import reaper
from kernelgate.errors import GateError, MachineFault

_KILL_SECONDS = 30  # a process that outlives SIGKILL this long is stuck in a driver
_PROGRESS_SECONDS, _POLL_SECONDS = 1, 0.1
_GRACE_SECONDS = 1  # for a helper, such as `tee`, to end after the command that started it
MAX_OUTPUT_BYTES = 256 << 20
_SHOWN_CHARACTERS, _SHOWN_LINES = 4000, 15
_ERROR_LINE = re.compile(
    r"(?im)^.*(?:(?<![\w/.-])(?:error|fatal)(?: #?[\w-]*\d[\w-]*)? *:|^CMake Error|undefined (?:reference|symbol)"
    r"|\*\*\* No rule|(?:command|:) not found$)"
)


Command = Sequence[str | Path]
Changes = Mapping[str, str | None]  # to the environment. None unsets a variable
Progress = Callable[[str], None]  # is told what is happening now

clock = time.perf_counter
_running: set[str] = set()
_running_lock = threading.Lock()


class Child:
    """A child and all that it starts. The child is reaped last, so that no other process can get its id."""

    def __init__(self, process: subprocess.Popen[bytes], mark: str) -> None:
        self._process, self._mark = process, mark
        self._ended_at: float | None = None
        self._has_ended = threading.Event()
        threading.Thread(target=self._note_the_end, daemon=True).start()

    def status(self) -> int | None:
        """The child's exit status, or None while it runs."""
        ended = os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG)
        return ended and (ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status)

    def wait(self, seconds: float) -> float | None:
        """Return the `clock` time at which the child ended, or None if it still runs after `seconds`."""
        self._has_ended.wait(max(0, seconds))
        return self._ended_at

    def ask_to_end(self, seconds: float) -> None:
        """Send SIGTERM to the whole session, and give it that long to end."""
        deadline = time.monotonic() + seconds
        reaper.send(signal.SIGTERM, self._process.pid)
        while reaper.members(self._process.pid) and time.monotonic() < deadline:
            time.sleep(0.02)

    def survivors(self) -> list[str]:
        """The names of the processes that are still running although the child has ended."""
        deadline, names = time.monotonic() + _GRACE_SECONDS, []
        while (members := reaper.members(self._process.pid, self._mark)) and time.monotonic() < deadline:
            time.sleep(0.02)
        for pid in members:
            with suppress(OSError):
                names.append(Path(f"/proc/{pid}/comm").read_text(errors="replace").strip())
        return sorted(set(names))

    def end(self) -> int:
        """Kill what is left of the session, and return the child's exit status.

        If the child is still running, its daemons are killed too. A child that has ended may have left one on purpose.
        """
        if self._process.returncode is None:
            reaper.send(signal.SIGKILL, self._process.pid, self._mark if self.status() is None else None)
            _tell_reaper(_running.discard, f"{self._process.pid}:{self._mark}")
        if not self._has_ended.wait(_KILL_SECONDS):
            raise MachineFault(f"process {self._process.pid} cannot be killed: the GPU's driver may be hung.")
        return self._process.wait()

    def _note_the_end(self) -> None:
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOWAIT)
            self._ended_at = clock()
        self._has_ended.set()


@contextmanager
def started(
    command: Command, stdout: IO[bytes], stderr: IO[bytes], *, cwd: Path | None = None, env: Changes | None = None
) -> Iterator[Child]:
    mark = uuid.uuid4().hex
    process = subprocess.Popen(
        command,
        cwd=cwd,
        env=environment({**(env or {}), reaper.MARK_VARIABLE: mark}),
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
    )
    child = Child(process, mark)
    try:
        _tell_reaper(_running.add, f"{process.pid}:{mark}")
        yield child
    finally:
        child.end()


def _tell_reaper(change: Callable[[str], None], command: str) -> None:
    with _running_lock, suppress(BrokenPipeError):
        change(command)
        os.write(_reaper_pipe(os.getpid()), f"{' '.join(_running)}\n".encode())


@cache
def _reaper_pipe(owner: int) -> int:
    """Start the reaper of the process `owner`. Its own session keeps it alive when our process group is killed."""
    reading, writing = os.pipe()
    files: list[Any] = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_WRONLY, 0) for number in (1, 2)]
    command = [sys.executable, "-I", "-S", reaper.__file__]
    files.append((os.POSIX_SPAWN_DUP2, reading, 0))
    os.posix_spawn(command[0], command, os.environ, file_actions=files, setsid=True)
    os.close(reading)
    return writing


@dataclass(frozen=True)
class PipeFailure:
    last_program: str  # of the pipe, or "wait" for a job in the background
    status: int
    is_certain: bool  # False: the status may be an answer, or the command deals with it

    def __str__(self) -> str:
        where = "the background" if self.last_program == "wait" else f"the pipe into `{self.last_program}`"
        return f"a program in {where} {describe_status(self.status)}"


@dataclass(frozen=True)
class Finished:
    status: int | None  # None: it was killed at its time limit
    stdout: bytes
    stderr: bytes
    seconds: float
    survivors: tuple[str, ...] = ()
    pipe_failures: tuple[PipeFailure, ...] = ()

    @property
    def has_crashed(self) -> bool:
        """A shell gives 126 or 127 for a program that cannot start, and more for one that a signal killed."""
        return self.status is None or not 0 <= self.status < 126

    @property
    def output(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace").strip()

    @property
    def ending(self) -> str:
        for failure in (failure for failure in self.pipe_failures if failure.is_certain):
            return f"failed: {failure}"
        return f"did not end within {self.seconds:g} s" if self.status is None else describe_status(self.status)

    def require_success(self, subject: str) -> "Finished":
        if self.status is None:
            raise GateError("hang", f"{subject} {self.ending}.\n{self.output[-_SHOWN_CHARACTERS:]}".strip())
        if self.status != 0:
            raise GateError("command-failed", f"{subject} {self.ending}.\n{first_error(self.output)}".strip())
        return self


def first_error(output: str) -> str:
    """The lines from the first error on, or else the last lines. A parallel build prints much after its error."""
    if error := _ERROR_LINE.search(output):
        return "\n".join(output[error.start() :][:_SHOWN_CHARACTERS].splitlines()[:_SHOWN_LINES])
    return output[-_SHOWN_CHARACTERS:]


def run(
    command: Command,
    *,
    seconds: float,
    cwd: Path | None = None,
    env: Changes | None = None,
    progress: Progress | None = None,
    finds_survivors: bool = False,
) -> Finished:
    """Run a command to its end. With `progress`, its errors join its output, and the newest line is shown."""
    # Files, not pipes: a grandchild that keeps a pipe open would block the read.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        _reaper_pipe(os.getpid())  # its start is no part of the command's time
        started_at, deadline = clock(), time.monotonic() + seconds
        next_progress = time.monotonic() + _PROGRESS_SECONDS
        with started(command, stdout, stdout if progress else stderr, cwd=cwd, env=env) as child:
            while (ended_at := child.wait(min(_POLL_SECONDS, deadline - time.monotonic()))) is None:
                require_within_limit(stdout, stderr)
                if time.monotonic() >= deadline:
                    break
                if progress and time.monotonic() >= next_progress:
                    next_progress = time.monotonic() + _PROGRESS_SECONDS
                    progress(f"{clock() - started_at:.0f} s: {_newest_line(stdout)}".removesuffix(": "))
            survivors = tuple(child.survivors()) if finds_survivors and ended_at is not None else ()
            status = child.end()
        require_within_limit(stdout, stderr)
        stdout.seek(0)
        stderr.seek(0)
        if ended_at is None:
            return Finished(None, stdout.read(), stderr.read(), seconds)
        return Finished(status, stdout.read(), stderr.read(), ended_at - started_at, survivors)


def require_within_limit(*outputs: IO[bytes]) -> None:
    if sum(os.fstat(file.fileno()).st_size for file in outputs) > MAX_OUTPUT_BYTES:
        message = f"a command printed more than the limit of {MAX_OUTPUT_BYTES >> 20} MiB. Send its output to a file."
        raise GateError("too-large", message)


def tail(file: IO[bytes], size: int) -> str:
    """`pread` leaves the file's position alone, which the child shares."""
    return os.pread(file.fileno(), size, max(0, os.fstat(file.fileno()).st_size - size)).decode(errors="replace")


def _newest_line(file: IO[bytes]) -> str:
    return "".join(tail(file, 1000).strip().splitlines()[-1:])[:200]


def describe_status(status: int) -> str:
    if status - 128 in signal.valid_signals():
        return f"exited with status {status} ({signal.strsignal(status - 128)})"
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def environment(changes: Changes) -> dict[str, str]:
    """This process's environment with the changes applied."""
    return {name: value for name, value in {**os.environ, **changes}.items() if value is not None}


@contextmanager
def own_environment(changes: Changes) -> Iterator[None]:
    """Change this process's environment for the block. What the block itself sets is undone too."""

    def become(variables: Mapping[str, str]) -> None:
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)

    before = dict(os.environ)
    try:
        become(environment(changes))
        yield
    finally:
        become(before)


def package_on_path(env: Changes | None = None) -> dict[str, str]:
    """Variables that let a child Python import this package from a checkout in which it is not installed."""
    parent = Path(__file__).resolve().parents[1]
    if parent.name.endswith("-packages"):
        return {}
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(parent), environment(env or {}).get("PYTHONPATH")]))}


def our_python() -> dict[str, str]:
    """Variables that make `python` in a user's command the one that runs kernelgate."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    return {"PATH": path} | package_on_path()


def find_program(name: str, home_variable: str, usual_home: str) -> str:
    home = os.environ.get(home_variable, usual_home)
    found = shutil.which(name) or shutil.which(name, path=f"{home}/bin")
    if found is None:
        raise MachineFault(f"not on PATH or in {home}/bin.")
    return found
