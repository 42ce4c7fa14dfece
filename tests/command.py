"""The real command in a process of its own, forked from a server that has done the imports.

That saves over a second a call, and tests make hundreds.
"""

import multiprocessing
import os
import sys
import tempfile
from contextlib import chdir
from functools import cache
from multiprocessing import forkserver
from pathlib import Path


@cache
def _server():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.command", "tests.warmed"])
    with chdir(Path(__file__).parents[1]):  # the server looks for those modules in its folder
        forkserver.ensure_running()
    return context


def call(words, folder, environment):
    """Its exit code, standard output and standard error."""
    with tempfile.TemporaryDirectory() as scratch:
        outputs = Path(scratch, "stdout"), Path(scratch, "stderr")
        process = _server().Process(target=_main, args=(list(map(str, words)), folder, environment, outputs))
        process.start()
        process.join(600)
        if process.exitcode is None:
            process.terminate()
            raise TimeoutError(words)
        return process.exitcode, *(file.read_text() for file in outputs)


def _main(words, folder, environment, outputs):
    from kernelgate.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, file in enumerate(outputs, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), number)
    sys.argv[1:] = words
    main()
