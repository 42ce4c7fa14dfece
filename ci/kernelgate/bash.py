"""Runs a user's command in bash, and sees the programs that fail inside its pipes or in the background."""

import os
import re
import shlex
import shutil
import signal
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kernelgate import processes
from kernelgate.processes import Changes, Finished, PipeFailure, Progress

_PIPES = Path(__file__).with_name("pipes.bash")
_READER_LEFT = 128 + signal.SIGPIPE
_STOPPED = [128 + number for number in (signal.SIGINT, signal.SIGTERM)]  # as `kill` ends a job
_MAY_MEAN_NO = (1, 120)  # grep and diff say "no" with 1. Python ends with either when its reader has left
# A line that tests a pipe's status, or goes on in spite of it.
_HANDLES_FAILURE = re.compile(r"(^|[;&(]|\b(then|do)\s)\s*(if|elif|while|until|!)\s[^;]*\||\|\|\s*(true|:|echo)(?!\w)")


def words(command: str) -> list[str]:
    """With -e, a later step cannot hide one that failed."""
    if not (bash := shutil.which("bash")):
        return ["/bin/sh", "-ec", command]
    # A command that was written for this machine's `sh` must print the same.
    echo = ["-O", "xpg_echo"] if os.path.realpath("/bin/sh").endswith("dash") else []
    return [bash, "--norc", "-O", "inherit_errexit", *echo, "-ec", command]


def run(
    command: str,
    *,
    seconds: float,
    cwd: Path | None,
    env: Changes,
    progress: Progress | None = None,
    prefix: Sequence[str] = (),
    finds_survivors: bool = False,
) -> Finished:
    """`prefix` is a program that runs the shell, such as a profiler."""
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        is_watched = re.search(r"\||\bwait\b", command) and shutil.which("bash")
        start = shlex.join([".", str(_PIPES), log.name]) + "; " if is_watched else ""
        whole = [*prefix, *words(start + command)]
        finished = processes.run(
            whole, seconds=seconds, cwd=cwd, env=env, progress=progress, finds_survivors=finds_survivors
        )
        failures = dict.fromkeys(failure for line in log for failure in _failures(line, command))
    certain = next((failure for failure in failures if failure.is_certain), None)
    if certain and finished.status is not None:
        return replace(finished, status=certain.status, pipe_failures=(certain,))
    return replace(finished, pipe_failures=tuple(failures))


def _failures(logged: str, command: str) -> list[PipeFailure]:
    last_program, flags, statuses = logged.split("\t")
    lines = re.sub(r"(\\|(?<=[|&]))[ \t]*\n", " ", command).splitlines()
    ending_so = [line for line in lines if re.search(rf"\|&?\s*{re.escape(last_program)}(?!\w)", line)]
    is_handled = "e" not in flags or bool(ending_so and all(map(_HANDLES_FAILURE.search, ending_so)))
    is_job = last_program == "wait"
    return [
        PipeFailure(last_program, status, is_certain=not is_handled and status not in _MAY_MEAN_NO)
        for status in map(int, statuses.split()[:-1])
        if status not in (0, _READER_LEFT) and not (is_job and status in _STOPPED)
    ]
