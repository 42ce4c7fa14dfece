"""The pytest side of a stage: it opens the device, chooses the cases, checks each, and reports to the harness."""

import sys
import tempfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from kernelgate.config.archs import ARCHS
from kernelgate.errors import KernelgateError, MachineFault, UsageError, unknown_name
from kernelgate.evidence.cases import FULL_SIZE, Case, Property, Result
from kernelgate.evidence.cell import Arm, Level, Problem
from kernelgate.evidence.outcome import Outcome
from kernelgate.executors import open_backend
from kernelgate.executors.base import BaseBackend, GpuFault
from kernelgate.gates.cases import judge_conduct
from kernelgate.harnesses import journal
from kernelgate.harnesses.base import Job
from kernelgate.testing import record
from kernelgate.testing.base_device import BaseDevice, applied
from kernelgate.testing.device import Device
from kernelgate.testing.record import CheckFailed

_LOCK_SECONDS = 1800


class Session:
    """The hooks of a pytest run under `kernelgate run`, or with --kernelgate-arch."""

    _assignment: journal.Assignment
    _backend: BaseBackend | None = None  # None: the tests launch their own kernels, through PyTorch
    _device: BaseDevice | None = None  # of the running case

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config, journaling = session.config, None
        try:
            if file := config.getoption("kernelgate_assignment"):
                self._assignment = journal.Assignment.model_validate_json(file.read_bytes())
                journaling = _Journaling(journal.journal_path(file), self._assignment.done)
                config.pluginmanager.register(journaling)
            else:
                self._assignment = journal.Assignment(job=_build_here(config))
            if (job := self._assignment.job).build.is_loadable:
                if job.level is Level.SIMULATED and job.build.no_simulator:
                    raise job.build.no_simulator.as_error()
                self._backend = open_backend(ARCHS[job.arch], job.gpu)
                self._backend.load(job.build_folder, job.build)
        except KernelgateError as error:
            if journaling:
                journaling.refuse(error)
            pytest.exit(str(error), error.exit_code)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        job, full = self._assignment.job, [item for item in items if item.get_closest_marker(FULL_SIZE)]
        for item in full:
            item.user_properties.append((Property.SIZE.value, FULL_SIZE))
        if full and job.level is Level.SIMULATED:
            items[:] = [item for item in items if not item.get_closest_marker(FULL_SIZE)]
            config.hook.pytest_deselected(items=full)
        if job.shard:
            items[:] = job.shard.share(sorted(items, key=lambda item: item.nodeid))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with record.recording(item.user_properties):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        yield
        if self._device:
            self._device._conclude()
        case = record.current()
        case.properties += case.conduct.properties
        for problem in judge_conduct(case.conduct, self._assignment.job.routes):
            raise CheckFailed(problem.code, problem.message)

    def device(self) -> Iterator[BaseDevice]:
        if self._backend:
            self._device = Device(self._backend, self._assignment)
        else:
            from kernelgate.testing.torch_device import TorchDevice

            self._device = TorchDevice(self._assignment)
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


Report = pytest.TestReport | pytest.CollectReport


class _Journaling:
    """Writes each case into the journal as it starts and as it ends."""

    def __init__(self, path: Path, done: frozenset[str]) -> None:
        self._path = path
        self._done = done
        self._too_large = 0
        self._reports: list[Report] = []
        self._error: BaseException | None = None

    def refuse(self, error: KernelgateError) -> None:
        journal.append(self._path, journal.Refused(problem=Problem.of(error)))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            journal.append(self._path, journal.Ended(id=report.nodeid, case=_case([report], None, [])))

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._too_large += sum((Property.SIZE, FULL_SIZE) in item.user_properties for item in items)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        ids = [item.nodeid for item in session.items]
        journal.append(self._path, journal.Collected(ids=ids, too_large=self._too_large))
        session.items[:] = [item for item in session.items if item.nodeid not in self._done]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._reports, self._error = [], None
        journal.append(self._path, journal.Started(id=item.nodeid, full_size=bool(item.get_closest_marker(FULL_SIZE))))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._reports.append(report)
        self._error = self._error or (call.excinfo.value if call.excinfo else None)
        if call.when == "teardown":
            self._finish(item)
        return report

    def _finish(self, item: pytest.Item) -> None:
        if isinstance(self._error, MachineFault):
            self.refuse(self._error)
        else:
            case = _case(self._reports, self._error, item.user_properties)
            timed = record.current().timed if case.result is Result.PASSED else []
            journal.append(self._path, journal.Ended(id=item.nodeid, case=case, timed=timed))
        if isinstance(self._error, MachineFault | GpuFault):
            item.session.shouldstop = "this process can no longer use the GPU"


def _case(reports: Sequence[Report], error: BaseException | None, properties: Sequence[tuple[str, object]]) -> Case:
    decisive = next((r for r in reports if r.failed), None) or next((r for r in reports if r.skipped), None)
    result, message, details = Result.PASSED, "", ""
    if decisive and decisive.skipped:
        result = Result.SKIPPED
        xfail = f"xfail: {getattr(decisive, 'wasxfail', '')}"
        reason = decisive.longrepr[2] if isinstance(decisive.longrepr, tuple) else xfail
        message = reason.removeprefix("Skipped: ")
    elif decisive:
        result, details = Result.FAILED if decisive.when == "call" else Result.ERROR, decisive.longreprtext
        last_line = details.strip().rpartition("\n")[2].removeprefix("E ")
        message = f"{type(error).__name__}: {error}" if error else last_line
        if isinstance(error, KernelgateError):
            message, properties = str(error), [*properties, (Property.CAUSE.value, error.code)]
    return Case(
        *journal.case_names(reports[0].nodeid),
        result=result,
        seconds=sum(getattr(report, "duration", 0.0) for report in reports),
        message=_printable(message.strip()),
        details=_printable(details),
        output=_printable(reports[-1].capstdout + reports[-1].capstderr),
        properties=tuple((str(name), _printable(str(value))) for name, value in properties),
    )


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
