"""Tells `--reuse` which kernels each pytest case depends on: those that it launches, and those of shared fixtures."""

import os
import re
import sys
import tempfile
from collections.abc import Generator
from contextlib import nullcontext
from pathlib import Path
from traceback import walk_stack

import pytest

from kernelgate.evidence.cell import Simulator
from kernelgate.evidence.passes import EVERY_KERNEL
from kernelgate.executors.base import BaseBackend
from kernelgate.harnesses import journal
from kernelgate.harnesses.tracing import Watch
from kernelgate.testing.launches import LaunchWatch

_STARTS_A_PROCESS = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty"}
# With these modules in use, kernels can be launched where we do not look.
_UNSEEN = (
    "multiprocessing.popen_spawn_posix",
    "multiprocessing.popen_forkserver",
    "torch._inductor.runtime.triton_heuristics",
)
# These start only compilers and the like.
_NO_LAUNCHER = re.compile(r"-packages/triton/|/kernelgate/executors/|/python3[.\d]+/(platform|ctypes/util)\.py")


class Footprints:
    def __init__(self, path: Path, assignment: journal.Assignment, watch: LaunchWatch, backend: BaseBackend | None):
        job, self._path, self._watch, self._backend = assignment.job, path, watch, backend
        self._own, self._shared = set[str](), set[str]()
        self._trace: Watch | None = None
        if job.simulator is Simulator.PTX and not backend:
            self._trace = Watch(Path(tempfile.mkdtemp(dir=path.parent)), None, job.build_folder)
            os.environ["KERNELGATE_TRACE"] = str(self._trace.folder)
        self._is_profiled = assignment.is_own_run and watch.has_routes_to_profile
        self._sees_only_this_process = bool(backend or job.triton or self._is_profiled)
        if self._sees_only_this_process:
            sys.addaudithook(self._note_process)

    def _note_process(self, event: str, _: object) -> None:
        if event in _STARTS_A_PROCESS:
            callers = (frame.f_code.co_filename for frame, _ in walk_stack(sys._getframe()))
            self._own.update([] if any(map(_NO_LAUNCHER.search, callers)) else [EVERY_KERNEL])

    def _take(self) -> set[str]:
        """The kernels since the last call."""
        taken, self._own = self._own | self._watch.take_kernels(), set()
        taken.update(launches.kernel for launches in (self._trace.take() if self._trace else ()))
        if self._backend:
            taken |= self._backend.asked_for
            self._backend.asked_for.clear()
        is_unseen = self._sees_only_this_process and not sys.modules.keys().isdisjoint(_UNSEEN)
        return taken | {EVERY_KERNEL} if is_unseen else taken

    def pytest_collection_finish(self) -> None:
        """What a module launches as it is imported. The profiler is not on then, but a launch needs a tensor."""
        torch = sys.modules.get("torch")
        has_tensors = self._is_profiled and torch and torch.cuda.is_initialized() and torch.cuda.max_memory_allocated()
        self._shared |= self._take() | ({EVERY_KERNEL} if has_tensors else set())

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> Generator[None, object, object]:
        is_projects = not getattr(fixturedef.func, "__module__", "").startswith(("_pytest.", "kernelgate."))
        needs_profiler, before = self._is_profiled and is_projects, self._take()
        # The profiler is off for a case with our `device`, and is busy where the test itself asks for a fixture.
        if self._is_profiled and (self._watch.is_profiling if is_projects else fixturedef.argname == "device"):
            self._own.add(EVERY_KERNEL)
        try:
            with self._watch.profiling() if needs_profiler and not self._watch.is_profiling else nullcontext():
                return (yield)
        finally:
            launched = self._take()
            self._own = before | launched
            self._shared |= launched if fixturedef.scope != "function" else set()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        result = yield
        is_complete = bool(self._backend or self._trace) or self._is_profiled
        event = journal.Depended(id=item.nodeid, kernels=self._take(), shared=self._shared, is_complete=is_complete)
        journal.append(self._path, event)
        self._shared = set()
        return result
