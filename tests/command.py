"""The real command in a process of its own, forked from a server that has done the imports.

That saves most of a second a call, and tests make hundreds.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["kernelgate.cli", "kernelgate.pipeline", "scipy.special"])


def call(words, folder, environment):
    """Its exit code, standard output and standard error."""
    with tempfile.TemporaryDirectory() as scratch:
        outputs = Path(scratch, "stdout"), Path(scratch, "stderr")
        process = _SERVER.Process(target=_main, args=(list(map(str, words)), folder, environment, outputs))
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
