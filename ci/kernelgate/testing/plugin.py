"""The pytest plugin: fixtures, the `full` mark, and the checks at the end of each case."""

import ctypes
import signal
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from kernelgate.config.archs import ARCHS
from kernelgate.devices import open_backend
from kernelgate.devices.base import BaseBackend, GpuFault
from kernelgate.errors import KernelgateError
from kernelgate.evidence.cases import FULL_SIZE, Property
from kernelgate.evidence.cell import DEFAULT_VARIANT, Level
from kernelgate.suites.journal import Assignment, journal_path
from kernelgate.testing import record
from kernelgate.testing.base_device import BaseDevice
from kernelgate.testing.device import Device
from kernelgate.testing.direct import assignment_for
from kernelgate.testing.journaling import Journaling

_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class _Bench:
    assignment: Assignment
    backend: BaseBackend | None  # None: a JIT suite, which brings its own


_BENCH = pytest.StashKey[_Bench]()
_DEVICE = pytest.StashKey[BaseDevice]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernelgate")
    group.addoption(
        "--kernelgate-arch", metavar="ARCH", help="build the suite for ARCH and run it, writing no evidence"
    )
    group.addoption("--kernelgate-variant", default=DEFAULT_VARIANT, metavar="NAME", help="the variant to build")
    group.addoption("--kernelgate-seed", type=int, default=0, metavar="N", help="the seed of the rng fixture")
    group.addoption("--kernelgate-assignment", type=Path, help="how `kernelgate run` hands over a stage")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{FULL_SIZE}: a full-size case, which runs on a GPU and not in the simulator")


def pytest_sessionstart(session: pytest.Session) -> None:
    config, journaling = session.config, None
    try:
        if file := config.getoption("kernelgate_assignment"):
            # We have a process group of our own, so nothing else would end a hung kernel if the stage were killed.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            assignment = Assignment.model_validate_json(file.read_bytes())
            config.pluginmanager.register(journaling := Journaling(journal_path(file), assignment.done))
        elif arch := config.getoption("kernelgate_arch"):
            held = ExitStack()
            config.add_cleanup(held.close)
            variant, seed = config.getoption("kernelgate_variant"), config.getoption("kernelgate_seed")
            assignment = assignment_for(arch, variant, config.args, seed, held)
        else:
            return
        if backend := None if assignment.is_jit else open_backend(ARCHS[assignment.arch], assignment.job.gpu):
            backend.load(assignment.job.build_folder, assignment.job.build)
    except KernelgateError as error:
        if journaling:
            journaling.refuse(error)
        pytest.exit(str(error), error.exit_code)
    config.stash[_BENCH] = _Bench(assignment, backend)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if _BENCH not in config.stash:
        return
    full = [item for item in items if item.get_closest_marker(FULL_SIZE)]
    for item in full:
        item.user_properties.append((Property.SIZE.value, FULL_SIZE))
    if full and config.stash[_BENCH].assignment.job.level is Level.SIMULATED:
        items[:] = [item for item in items if not item.get_closest_marker(FULL_SIZE)]
        config.hook.pytest_deselected(items=full)
    if shard := config.stash[_BENCH].assignment.job.shard:
        items[:] = shard.share(sorted(items, key=lambda item: item.nodeid))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    with record.recording(item.user_properties):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    yield
    if _DEVICE in item.stash:
        item.stash[_DEVICE]._conclude()


def _bench(request: pytest.FixtureRequest) -> _Bench:
    if _BENCH not in request.config.stash:
        pytest.fail("Run this suite with `kernelgate run ARCH`, or `pytest --kernelgate-arch ARCH`.", pytrace=False)
    return request.config.stash[_BENCH]


@pytest.fixture
def device(request: pytest.FixtureRequest) -> Iterator[BaseDevice]:
    """The best device that this machine has for the arch under test."""
    bench = _bench(request)
    fixture: BaseDevice
    if bench.backend:
        fixture = Device(bench.backend, bench.assignment)
    else:
        from kernelgate.testing.torch_device import TorchDevice

        fixture = TorchDevice(bench.assignment)
    request.node.stash[_DEVICE] = fixture
    yield fixture
    with suppress(GpuFault):  # after a fault every call fails, and the case has already said why
        fixture._close()


@pytest.fixture
def rng(request: pytest.FixtureRequest) -> np.random.Generator:
    """Random numbers that depend on the run's seed and the case's name, and not on which other cases run."""
    case = f"{request.path.name}::{request.node.nodeid.partition('::')[2]}"
    return np.random.default_rng([_bench(request).assignment.job.seed, zlib.crc32(case.encode())])
