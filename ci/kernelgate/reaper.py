"""Finds the processes that a command started. Run as a program, it ends them if kernelgate itself is killed.

kernelgate writes a line to this program whenever a command starts or ends. The line lists the commands that are
running, as SESSION:MARK. The input closes when kernelgate ends, by whatever signal.
"""

import os
import signal
import sys
from contextlib import suppress

MARK_VARIABLE = "KERNELGATE_PROCESS"  # a daemon leaves its command's session, but keeps its environment


def members(session: int, mark: str | None = None) -> list[int]:
    """The live processes of a session. With a `mark`, also those that carry it in their environment."""
    found, marked = [], f"{MARK_VARIABLE}={mark}\0".encode()
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):  # noqa: PTH208
        with suppress(OSError):
            if os.getsid(pid) == session or (mark and marked in _read(pid, "environ")):
                is_zombie = _read(pid, "stat").rpartition(b") ")[2].startswith(b"Z")
                found += [] if is_zombie else [pid]
    return found


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 (pathlib would double our start)
        return file.read()


def send(number: int, session: int, mark: str | None = None) -> None:
    """Signal the command's process group at once, and then the others. Ninja gives each compiler its own group."""
    for target in (-session, *members(session, mark)):
        with suppress(OSError):
            if target < 0 or os.getpgid(target) != session:
                os.kill(target, number)


if __name__ == "__main__":
    running = ""
    for line in sys.stdin:
        running = line
    for session, _, mark in (command.partition(":") for command in running.split()):
        send(signal.SIGKILL, int(session), mark)
