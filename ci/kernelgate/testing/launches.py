"""Sees the kernels that a test launches by itself: through Triton's hook, PyTorch's profiler or its own counters."""

import ctypes
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from kernelgate.binaries.names import kernel_name
from kernelgate.config.archs import ARCHS
from kernelgate.config.section import matches
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cases import Launches
from kernelgate.evidence.cell import Simulator
from kernelgate.executors.triton import require_supported
from kernelgate.files import digest
from kernelgate.harnesses import journal
from kernelgate.harnesses.base import Job
from kernelgate.harnesses.tracing import Watch

if TYPE_CHECKING:
    from kernelgate.executors.triton.launches import Specialization, TritonLaunches


class LaunchWatch:
    """PyTorch and Triton are imported only where the suite needs them."""

    def __init__(self, job: Job, journal_file: Path | None) -> None:
        self._job, self._journal = job, journal_file
        self._triton: TritonLaunches | None = None
        self._counters: Watch | None = None
        self.is_profiling = False
        self._kernels = set[str]()  # from the counters and the profiler
        self._counted: list[Launches] = []
        if job.triton:
            self._watch_triton()

    def _watch_triton(self) -> None:
        import triton

        require_supported(triton.__version__)
        from kernelgate.executors.triton.launches import TritonLaunches

        self._triton = TritonLaunches(self._keep)
        self._triton.install()
        if self._job.simulator is Simulator.TRITON:
            from kernelgate.executors.triton import driver

            driver.install(ARCHS[self._job.arch])

    def _keep(self, compiled: "Specialization") -> None:
        if not self._journal:
            return
        folder = Path(tempfile.mkdtemp(dir=self._journal.parent))
        file = (
            folder
            / f"{compiled.function[:100]}-{digest(compiled.symbol, compiled.binary.hex())[:12]}.{compiled.suffix}"
        )
        file.write_bytes(compiled.binary)
        names = {"function": compiled.function, "symbol": compiled.symbol}
        journal.append(self._journal, journal.Compiled(**names, shared_bytes=compiled.shared_bytes, file=file))

    def offer_counters(self) -> None:
        """Each of xdist's workers has a file of its own."""
        assert self._journal, "a project's own run has a harness"
        self._counters = Watch(Path(tempfile.mkdtemp(dir=self._journal.parent)), None, self._job.build_folder)
        os.environ.update(self._counters.variables)

    def take(self) -> list[Launches]:
        """What Triton and the counters have reported since the last call."""
        self._read_counters()
        found, self._counted = self._counted, []
        if self._triton:
            found += [Launches(kernel=name, count=number) for name, number in self._triton.counts.items()]
            self._triton.counts.clear()
        return found

    def take_kernels(self) -> set[str]:
        """The names of all the kernels that have been seen since the last call of this method."""
        self._read_counters()
        found, self._kernels = self._kernels, set()
        if self._triton:
            found |= self._triton.functions
            self._triton.functions.clear()
        return found

    def _read_counters(self) -> None:
        found = self._counters.take() if self._counters else []
        self._counted += found
        self._kernels.update(launches.kernel for launches in found)

    @property
    def has_routes_to_profile(self) -> bool:
        """Whether a route has kernels that only PyTorch's profiler would see."""
        build, patterns = self._job.build, [pattern for route in self._job.routes.values() for pattern in route]
        has_torch = any(package.lower().startswith("torch==") for package in build.packages)
        others = [pattern for pattern in patterns if not any(matches(name, [pattern]) for name in build.functions)]
        return bool(has_torch and others and not self._job.simulator and not self._job.sanitizer)

    @contextmanager
    def counting(self) -> Iterator[Counter[str]]:
        """The block's launches, once it has ended."""
        launched, before = Counter[str](), self._triton.counts.copy() if self._triton else Counter[str]()
        with self.profiling() if not self._triton or self.has_routes_to_profile else nullcontext(launched) as others:
            yield launched
        launched.update(others + (self._triton.counts - before if self._triton else Counter()))

    @contextmanager
    def profiling(self) -> Iterator[Counter[str]]:
        """The block's launches that Triton's hook does not see. On `cpu`, operators such as aten::mm stand for them."""
        from torch.profiler import ProfilerActivity, profile

        injected, is_witness = os.environ.get("CUDA_INJECTION64_PATH"), "KERNELGATE_WITNESS" in os.environ
        if self.is_profiling or (injected and not is_witness):
            raise GateError("usage", "one profiler can run at a time: route() and arm() cannot be nested, or traced.")
        launched, activity = Counter[str](), ProfilerActivity.CUDA if self._job.gpu else ProfilerActivity.CPU
        self.synchronize()
        if injected:  # the profiler needs its place, and sees the launches in its stead
            ctypes.CDLL(injected).kernelgate_stop_watching()
        self.is_profiling = True
        try:
            with profile(activities=[activity], acc_events=True) as profiler:
                yield launched
                self.synchronize()
        finally:
            self.is_profiling = False
        names = (event.name for event in profiler.events() or () if event.device_type.name == activity.name)
        tritons = self._triton.binary_names if self._triton else ()
        launched.update(kernel_name(n) for n in names if n not in tritons and not n.startswith(("Memcpy", "Memset")))
        self._kernels.update(launched)

    def select_gpu(self) -> None:
        import torch

        if (gpu := self._job.gpu) and not torch.cuda.is_available():
            raise MachineFault(f"PyTorch {torch.__version__} cannot use the {gpu.name}. Install one that can.")
        if gpu:
            torch.cuda.set_device(gpu.index)

    def synchronize(self) -> None:
        import torch

        if self._job.gpu:
            torch.cuda.synchronize()
