"""Inside a pytest process: gives Triton a mutant's source in place of the file's, and notes which lines run."""

import gc
import hashlib
import io
import linecache
import os
import signal
from collections.abc import Collection, Sequence
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from triton.runtime.cache import triton_key
from triton.runtime.jit import JITFunction

from kernelgate.executors.triton.evaluator import _Function
from kernelgate.executors.triton.launches import Specialization, TritonLaunches
from kernelgate.mutate.orders import Edit


class TritonSwitch:
    def __init__(self, edits: Sequence[Edit]) -> None:
        self._edits, self._lines, self._binaries = edits, set[tuple[str, int]](), set[str]()
        self._functions = [found for found in gc.get_objects() if issubclass(type(found), JITFunction)]
        self.binaries: Collection[str] = self._binaries
        self.has_failed_to_compile = False
        TritonLaunches(self._note).install()
        triton_key()  # which takes a second, and each fork would ask

    def _note(self, compiled: Specialization) -> None:
        self._binaries.add(hashlib.sha256(compiled.binary).hexdigest())

    def watch(self) -> None:
        visit = _Function.visit

        def noting(function: Any, node: Any) -> Any:
            if line := getattr(node, "lineno", None):
                self._lines.add((function.file_name, function.begin_line + line))
            return visit(function, node)

        _Function.visit = noting  # type: ignore[method-assign,assignment]

    def reached(self) -> list[int]:
        lines = {(Path(name).resolve(), line) for name, line in self._lines}
        return [number for number, edit in enumerate(self._edits) if (edit.file, edit.line) in lines]

    def turn_on(self, mutant: int) -> None:
        """Triton reads a function through `linecache` when it is defined, which may be before this call or after."""
        edit = self._edits[mutant]
        lines = io.StringIO(decode_source(edit.applied(edit.file.read_bytes()))).readlines()
        names = {function.fn.__code__.co_filename for function in self._functions}
        names = {str(edit.file), *(name for name in names if os.path.realpath(name) == str(edit.file))}
        linecache.cache.update({name: (0, None, lines, name) for name in names})
        for function in self._functions:
            if function.fn.__code__.co_filename in names:
                function._unsafe_update_src(JITFunction(function.fn).src)
            function.hash = None  # a caller's covers the functions that it calls
            function.device_caches.clear()
        self._compile_off_the_clock()

    def _compile_off_the_clock(self) -> None:
        """The unchanged case may have found its kernels in Triton's cache, and a mutant never does."""
        do_compile = JITFunction._do_compile

        def untimed(*arguments: Any, **named: Any) -> Any:
            seconds, _ = signal.setitimer(signal.ITIMER_PROF, 0)
            try:
                return do_compile(*arguments, **named)
            except Exception:
                self.has_failed_to_compile = True
                raise
            finally:
                signal.setitimer(signal.ITIMER_PROF, seconds)

        JITFunction._do_compile = untimed
