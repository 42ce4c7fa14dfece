"""Notes the Triton kernels that this process launches, on a GPU or in the interpreter."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from triton.compiler.compiler import CompiledKernel
from triton.runtime.autotuner import Autotuner

from kernelgate.files import digest


@dataclass(frozen=True)
class Specialization:
    """A function, compiled for certain argument types, constants and options."""

    function: str
    symbol: str  # names it among the function's others. It does not change with the function's body
    suffix: str  # of its binary's file
    binary: bytes
    shared_bytes: int  # dynamic, so the binary does not have it


class TritonLaunches:
    def __init__(self, on_first_launch: Callable[[Specialization], None]) -> None:
        self.counts = Counter[str]()  # by function
        self.functions = set[str]()  # also those that only an autotuner launched
        self.binary_names = set[str]()  # by which a profiler knows them
        self._on_first_launch, self._seen = on_first_launch, set[str]()
        self._thread = threading.local()

    def install(self) -> None:
        launch_metadata, bench = CompiledKernel.launch_metadata, Autotuner._bench

        def before_launch(kernel: Any, *arguments: Any) -> Any:
            metadata = launch_metadata(kernel, *arguments)
            kernel._init_handles()  # which raises if the kernel does not fit the GPU
            self._note(kernel)
            return metadata

        def uncounted_bench(*arguments: Any, **named: Any) -> Any:
            with self._tuning():
                return bench(*arguments, **named)

        CompiledKernel.launch_metadata, Autotuner._bench = before_launch, uncounted_bench

    @contextmanager
    def _tuning(self) -> Iterator[None]:
        """How often an autotuner launches a kernel depends on the clock."""
        self._thread.is_tuning = True
        try:
            yield
        finally:
            self._thread.is_tuning = False

    def _note(self, kernel: Any) -> None:
        function = getattr(getattr(kernel.src, "fn", None), "__name__", kernel.name)
        self.binary_names.add(kernel.name)
        self.functions.add(function)
        if not getattr(self._thread, "is_tuning", False):
            self.counts[function] += 1
        if kernel.hash not in self._seen and hasattr(kernel.src, "fn"):
            self._seen.add(kernel.hash)
            suffix = "cubin" if "cubin" in kernel.asm else "hsaco"
            symbol = _symbol(function, kernel.src, kernel.metadata)
            self._on_first_launch(Specialization(function, symbol, suffix, kernel.kernel, kernel.metadata.shared))


def _symbol(function: str, source: Any, options: Any) -> str:
    """Such as `add(*bf16, BLOCK=128, 4 warps #5e1f0a)`. The digest covers what the text leaves out."""
    parameters = source.fn.params
    constants = {path: re.sub(r" at 0x\w+", "", str(value)) for path, value in sorted(source.constants.items())}
    pointers = dict.fromkeys(kind for kind in source.signature.values() if str(kind).startswith("*"))
    named = [
        f"{parameters[path[0]].name}={text}" for path, text in constants.items() if parameters[path[0]].is_constexpr
    ]
    hints = sorted((path, sorted(name for name, _ in hints)) for path, hints in source.attrs.items() if hints)
    rest = str(source.signature), list(constants.items()), hints, options.num_stages, options.num_ctas
    return f"{function}({', '.join([*pointers, *named])}, {options.num_warps} warps #{digest(rest)[:6]})"
