"""The pytest side of a stage: it opens the device, chooses the cases, checks each, and reports to the harness."""

import inspect
import sys
import tempfile
import warnings
import zlib
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from _pytest.runner import runtestprotocol

from kernelgate.config.archs import ARCHS
from kernelgate.errors import KernelgateError, UsageError, unknown_name
from kernelgate.evidence.cases import FULL_SIZE, Launches, Property, by_kernel
from kernelgate.evidence.cell import Arm, Level, Problem, Simulator
from kernelgate.evidence.outcome import Outcome
from kernelgate.executors import open_backend, triton
from kernelgate.executors.base import BaseBackend, GpuFault
from kernelgate.gates.conduct import judge_conduct
from kernelgate.gates.routes import routes_of
from kernelgate.harnesses import journal
from kernelgate.harnesses.base import Job
from kernelgate.testing import inspection, record
from kernelgate.testing.base_device import BaseDevice, applied
from kernelgate.testing.compare import require_not_false
from kernelgate.testing.device import Device
from kernelgate.testing.footprints import Footprints
from kernelgate.testing.journaling import IS_TOO_LARGE, Journaling
from kernelgate.testing.launches import LaunchWatch
from kernelgate.testing.record import CheckFailed

_LOCK_SECONDS = 1800


class Session:
    """The hooks of a pytest run under `kernelgate run`, or with --kernelgate-arch."""

    _assignment: journal.Assignment
    _watch: LaunchWatch
    _journaling: Journaling | None = None  # None: with --kernelgate-arch
    _backend: BaseBackend | None = None  # None: the tests launch their own kernels, through PyTorch
    _device: BaseDevice | None = None  # of the running case

    def __init__(self, file: Path | None) -> None:
        self._first_properties: list[tuple[str, object]] = []  # of the running case
        self._configuration = 0  # of its autotuners
        if file:
            self._assignment = journal.Assignment.model_validate_json(file.read_bytes())
            self._journaling = Journaling(journal.journal_path(file), self._assignment)
            with self._refusing():
                self._watch = LaunchWatch(self._assignment.job, journal.journal_path(file))
            if self._assignment.is_own_run:
                self._watch.offer_counters()

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except KernelgateError as error:
            if self._journaling:
                self._journaling.refuse(error)
            pytest.exit(str(error), error.exit_code)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        with self._refusing():
            if self._journaling:
                config.pluginmanager.register(self._journaling)
            else:
                self._assignment = journal.Assignment(job=_build_here(config))
                self._watch = LaunchWatch(self._assignment.job, None)
            if (job := self._assignment.job).build.is_loadable:
                if job.level is Level.SIMULATED and job.build.no_simulator:
                    raise job.build.no_simulator.as_error()
                self._backend = open_backend(ARCHS[job.arch], job.gpu)
                self._backend.load(job.build_folder, job.build)
            if job.notes_kernels and self._journaling:
                path = self._journaling.path
                config.pluginmanager.register(Footprints(path, self._assignment, self._watch, self._backend))
        if own := job.selection:  # it narrows any filter that the project has
            config.option.keyword = f"({config.option.keyword}) and ({own})" if config.option.keyword else own

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        job, full = self._assignment.job, [item for item in items if item.get_closest_marker(FULL_SIZE)]
        for item in full:
            item.user_properties.append((Property.SIZE.value, FULL_SIZE))
        if full and (job.level is Level.SIMULATED or job.sanitizer):
            items[:] = [item for item in items if not item.get_closest_marker(FULL_SIZE)]
            for item in full:
                item.stash[IS_TOO_LARGE] = True
            config.hook.pytest_deselected(items=full)
        if job.shard:
            own = job.shard.share(sorted(items, key=lambda item: item.nodeid))
            config.hook.pytest_deselected(items=list(set(items).difference(own)))
            items[:] = own

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        """In Triton's interpreter, a case runs again for each further configuration of its autotuners."""
        sources, may_be_empty = self._assignment.job.sources, bool(item.get_closest_marker("empty"))
        self._first_properties, self._configuration = list(item.user_properties), 0
        with record.recording(item.user_properties, file=item.path, sources=sources, may_be_empty=may_be_empty):
            result = yield
            configurations = triton.current().configurations
            while self._journaling and self._journaling.has_passed and self._configuration + 1 < configurations:
                self._configuration += 1
                runtestprotocol(item, log=False, nextitem=nextitem)
                configurations = max(configurations, triton.current().configurations)
        triton.begin(triton.CaseRun())
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        """Each try starts afresh."""
        __tracebackhide__ = True
        record.restart(self._first_properties)
        self._watch.take()
        if self._assignment.job.simulator is Simulator.TRITON:
            triton.begin(triton.CaseRun(self._assignment.job.triton, self._configuration))
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        case, assignment = record.current(), self._assignment
        with ExitStack() as held:
            # Our `device` fixture has the profiler to itself.
            is_profiled = assignment.is_own_run and not self._device and self._watch.has_routes_to_profile
            profiled = held.enter_context(self._watch.profiling()) if is_profiled else Counter()
            if not assignment.side:  # nothing may slow a timed process
                held.enter_context(inspection.watching(case))
            yield
        if self._device:
            self._device._conclude()
        launches = [*self._watch.take(), *(Launches(kernel=name, count=count) for name, count in profiled.items())]
        case.conduct.launches |= by_kernel(launches)
        if assignment.is_own_run:
            case.launches = launches
            taken = (route for kernel in case.conduct.launches for route in routes_of(kernel, assignment.job.routes))
            case.conduct.routes = dict.fromkeys(taken) | case.conduct.routes
        case.properties += case.conduct.properties
        inspection.note_swallowed(case)
        has_done_nothing_yet = bool(case.timed) if assignment.lists_rows else bool(assignment.peers)
        for finding in judge_conduct(case.conduct, assignment.job.routes, sees_every_launch=bool(self._backend)):
            if isinstance(finding, Problem):
                raise CheckFailed(finding.code, finding.message)
            case.doubts += [] if has_done_nothing_yet else [finding]
        for doubt in () if self._journaling else case.doubts:
            warnings.warn(f"doubt ({doubt.code}): {doubt.message}", stacklevel=1)

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        """pytest only warns of a test that returns False."""
        __tracebackhide__ = True
        if inspect.iscoroutinefunction(test := pyfuncitem.obj):  # which another plugin must recognise
            return (yield)

        def checked(*arguments: object, **named: object) -> object:
            __tracebackhide__ = True
            return require_not_false(test(*arguments, **named), "the test")

        pyfuncitem.obj = checked
        try:
            return (yield)
        finally:
            pyfuncitem.obj = test

    def device(self) -> Iterator[BaseDevice]:
        if self._backend:
            self._device = Device(self._backend, self._assignment)
        else:
            from kernelgate.testing.torch_device import TorchDevice

            self._device = TorchDevice(self._assignment, self._watch)
        yield self._device
        device, self._device = self._device, None
        with suppress(GpuFault):  # after a fault every call fails, and the case has already said why
            device._close()

    def rng(self, case: str) -> np.random.Generator:
        return np.random.default_rng([self._assignment.job.seed, zlib.crc32(case.encode())])


def _build_here(config: pytest.Config) -> Job:
    """For --kernelgate-arch: build the suite that holds the named tests, in this process, and lock its GPU."""
    from kernelgate import builders, stages
    from kernelgate.config.load import find_file, load
    from kernelgate.executors.machine import Machine
    from kernelgate.plan import Request, plan

    paths = [(config.invocation_params.dir / test.partition("::")[0]).resolve() for test in config.args]
    project, name = load(find_file(paths[0])), config.getoption("kernelgate_variant")
    arch = project.arch(config.getoption("kernelgate_arch"))
    holding = [
        task
        for task in plan(project, Request(project.chosen([arch], ())))
        if task.needs and task.section.is_in_process and all(path.is_relative_to(task.variant.folder) for path in paths)
    ]
    if len({task.variant.suite for task in holding}) != 1:
        raise UsageError(f"name tests in the folder of exactly one suite of {arch.name} that has pytest files.")
    if not (task := next((task for task in holding if task.variant.name == name), None)):
        raise UsageError(unknown_name("variant", name, {task.variant.name for task in holding}))

    config.add_cleanup((held := ExitStack()).close)
    folder, say = Path(held.enter_context(tempfile.TemporaryDirectory())), partial(print, file=sys.stderr)
    build = builders.builder_for(task.variant).build(builders.BuildJob(folder, Outcome(), say))
    executor = Machine(arch).executor(task.variant, task.stage)
    executor.require(Level.SIMULATED)
    held.enter_context(executor.locked(_LOCK_SECONDS, say))
    job = stages.job_for(task, executor, build, folder, config.getoption("kernelgate_seed"))
    held.enter_context(applied(Arm("", None, job.env)))
    return job
