"""The `device` fixture: one case's view of a GPU or of the simulator."""

import operator
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from unittest import mock

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kernelgate import processes
from kernelgate.devices.base import BaseBackend, Dim3, Launch
from kernelgate.errors import GateError, unknown_name
from kernelgate.evidence.cases import Property
from kernelgate.evidence.rows import Row, Samples
from kernelgate.testing import record
from kernelgate.testing.arguments import Argument, pack
from kernelgate.testing.buffers import Buffer
from kernelgate.testing.record import CheckFailed
from kernelgate.testing.routes import wrong_route
from kernelgate.timing.interleave import interleave

_BLOCKS, _WARM_UPS = 20, 5
# Twice the largest last-level cache. Writing it also keeps the GPU busy while the host queues the launches.
_FLUSH_BYTES = 512 << 20


@dataclass(frozen=True)
class Arm:
    """One way to run the same work: environment variables (None unsets one), and the route they must lead to."""

    name: str
    route: str
    env: Mapping[str, str | None] = field(default_factory=dict)


class Device:
    def __init__(self, backend: BaseBackend, routes: Mapping[str, Sequence[str]]) -> None:
        self._backend = backend
        self._routes = routes
        self._buffers: list[Buffer] = []
        self._launched: list[Launch] = []
        self._has_proven_route = False

    @property
    def arch(self) -> str:
        """The arch under test, also where the simulator or a stand-in GPU runs it."""
        return self._backend.arch.name

    def input(self, values: ArrayLike) -> Buffer:
        array = np.asarray(values)
        buffer = Buffer(self._backend, array.shape, array.dtype, is_output=False)
        self._buffers.append(buffer)
        if array.size:
            dense = np.ascontiguousarray(array)
            self._backend.write(buffer.address, dense.ctypes.data, dense.nbytes)
        return buffer

    def output(self, shape: int | Sequence[int], dtype: DTypeLike) -> Buffer:
        self._buffers.append(Buffer(self._backend, _sizes(shape), dtype, is_output=True))
        return self._buffers[-1]

    def launch(
        self, kernel: str, grid: int | Sequence[int], block: int | Sequence[int], *arguments: Argument, shared: int = 0
    ) -> None:
        """`kernel` is its name in kernelgate.yml, and `shared` its bytes of dynamic shared memory."""
        __tracebackhide__ = True
        found = self._backend.kernel(kernel)
        launch = Launch(found, _dim3(grid), _dim3(block), shared, pack(found, arguments))
        self._backend.launch(launch)
        self._launched.append(launch)

    @contextmanager
    def route(self, *names: str, **launches: int) -> Iterator[None]:
        """The block must launch these routes, the keyword ones that many times, and no other route."""
        __tracebackhide__ = True
        expected = dict.fromkeys(names) | launches
        if not expected:
            raise TypeError("route() needs the name of a route")
        for name in expected.keys() - self._routes.keys():
            raise GateError("unknown-route", unknown_name("route", name, self._routes))
        before = self._backend.launches.copy()
        yield
        if message := wrong_route(expected, self._backend.launches - before, self._routes):
            raise CheckFailed("wrong-route", message)
        self._has_proven_route = True
        for name in expected:
            if expected[name] != 0:
                record.current().note(Property.ROUTE, name)

    @contextmanager
    def arm(self, arm: Arm) -> Iterator[None]:
        """The block runs in the arm's environment, and must take its route."""
        __tracebackhide__ = True
        with mock.patch.dict(os.environ, processes.environment(arm.env), clear=True), self.route(arm.route):
            yield

    def time(
        self, name: str, work: Callable[[], object], *, baseline: Arm, candidate: Arm, flops: float | None = None
    ) -> None:
        """Add a throughput row. `work` runs once in each arm, and the launches that it made are what is timed."""
        __tracebackhide__ = True
        launches = [self._launches_of(work, arm) for arm in (baseline, candidate)]
        flush = self._backend.allocate(_FLUSH_BYTES)
        try:
            a, b = (partial(self._sample, each, flush) for each in launches)
            seconds = interleave(a, b, blocks=_BLOCKS, warm_ups=_WARM_UPS)
        finally:
            self._backend.free(flush)
        before, after = (
            Samples(arm=arm.name, route=arm.route, seconds=tuple(each))
            for arm, each in zip((baseline, candidate), seconds, strict=True)
        )
        record.current().rows.append(Row(name=name, baseline=before, candidate=after, flops=flops))

    def _launches_of(self, work: Callable[[], object], arm: Arm) -> list[Launch]:
        __tracebackhide__ = True
        first = len(self._launched)
        with self.arm(arm):
            work()
        return self._launched[first:]

    def _sample(self, launches: list[Launch], flush: int) -> float:
        self._backend.fill(flush, 0, _FLUSH_BYTES)
        start = self._backend.record_event()
        for launch in launches:
            self._backend.launch(launch)
        return self._backend.seconds_between(start, self._backend.record_event())

    def _conclude(self) -> None:
        """What every case that takes the device must have done by its end."""
        __tracebackhide__ = True
        self._backend.synchronize()
        for buffer in self._buffers:
            buffer._check_guards()
        case = record.current()
        for kernel, count in Counter(launch.kernel.name for launch in self._launched).items():
            case.note(Property.LAUNCHES, f"{kernel}={count}")
        if self._launched and self._routes and not self._has_proven_route:
            raise CheckFailed(
                "no-route-check", "it launched kernels, but asserted no route. Use device.route() or arm()."
            )
        if self._launched and not case.comparisons and not case.rows:
            raise CheckFailed(
                "no-comparison", "it launched kernels, but compared nothing. Use a kernelgate.testing assert."
            )

    def _close(self) -> None:
        while self._buffers:
            self._buffers.pop()._free()


def _sizes(given: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, given if isinstance(given, Sequence) else [given]))


def _dim3(given: int | Sequence[int]) -> Dim3:
    if not 1 <= len(sizes := _sizes(given)) <= 3:
        raise GateError("bad-launch", f"a grid or a workgroup has one to three sizes, not {sizes}.")
    x, y, z, *_ = (*sizes, 1, 1)
    return x, y, z
