"""The `device` fixture of a compiled suite: one case's view of a GPU or of the simulator."""

import hashlib
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kernelgate.devices.base import BaseBackend, Dim3, Launch
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cases import Property
from kernelgate.evidence.cell import Level
from kernelgate.evidence.manifest import Gpu
from kernelgate.evidence.rows import Conditions, Row, Turn, Work
from kernelgate.suites.journal import Assignment
from kernelgate.testing import record
from kernelgate.testing.arguments import Argument, pack
from kernelgate.testing.arms import Arm
from kernelgate.testing.base_device import BaseDevice
from kernelgate.testing.buffers import Buffer
from kernelgate.testing.compare import element_bytes
from kernelgate.testing.record import CheckFailed
from kernelgate.testing.timed import time_on_gpu
from kernelgate.testing.tuning import TuningRow, write_row
from kernelgate.timing.pairs import Contender, Pair, on_gpu
from kernelgate.timing.sampling import Policy

T = TypeVar("T")


class Device(BaseDevice):
    def __init__(self, backend: BaseBackend, assignment: Assignment) -> None:
        super().__init__(assignment)
        self._backend = backend
        self._buffers: list[Buffer] = []
        self._launched: list[Launch] = []
        self._earlier_rows_bytes = 0
        self._has_float_input = self._has_varied_input = False

    def input(self, values: ArrayLike) -> Buffer:
        array = np.asarray(values)
        buffer = Buffer(self._backend, array.shape, array.dtype, is_output=False)
        self._buffers.append(buffer)
        if array.size:
            dense = np.ascontiguousarray(array)
            self._backend.write(buffer.address, dense.ctypes.data, dense.nbytes)
        if array.size > 1 and array.dtype.kind not in "iub":
            some = element_bytes(array.flat[:: max(1, array.size // 997)])
            self._has_float_input = True
            self._has_varied_input |= bool((some != some[0]).any())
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

    def tune(
        self,
        table: Path,
        shape: Mapping[str, int],
        choices: Mapping[str, Callable[[], T]],
        *,
        check: Callable[[T], object],
    ) -> None:
        """Time and check each choice, and write the fastest into the table's row for `shape`."""
        __tracebackhide__ = True
        job = self._assignment.job
        if job.level is not Level.HARDWARE or not job.gpu:
            raise MachineFault(f"tuning needs a {self.arch} GPU, and only level {job.level} can be reached.")
        samples: dict[str, list[float]] = {name: [] for name in choices}
        for name in [*choices, *reversed(list(choices))]:  # so that a drifting clock favours none
            contender = self._contender(choices[name], None, Work())
            samples[name] += self._sample(contender)[0]
            check(contender.result)
        self._has_proven_route = True  # the choices name their kernels
        write_row(table, TuningRow.measured(shape, samples, job.gpu.name))

    @contextmanager
    def _counting(self) -> Iterator[Counter[str]]:
        before, launched = self._backend.launches.copy(), Counter[str]()
        yield launched
        launched += self._backend.launches - before

    def _inputs_digest(self) -> str:
        inputs = hashlib.sha256()
        for buffer in (buffer for buffer in self._buffers if not buffer._is_output):
            inputs.update(element_bytes(buffer.read()).data)
        return inputs.hexdigest()

    def _contender(self, work: Callable[[], object], arm: Arm | None, amounts: Work) -> Contender:
        """The launches are held back while `work` runs, so the outputs hold what the timed runs wrote, and no more."""
        __tracebackhide__ = True
        first = len(self._launched)
        with self.arm(arm) if arm else nullcontext(), self._backend.holding_launches():
            result = work()
        if self._has_float_input and not self._has_varied_input:
            raise CheckFailed(
                "constant-inputs", "every floating-point input is constant, and such data runs faster than real."
            )
        launches = self._launched[first:]

        def replay() -> object:
            for launch in launches:
                self._backend.launch(launch)
            return result

        kernels = tuple(sorted({launch.kernel.name for launch in launches}))
        return Contender(
            arm.name if arm else "", replay, amounts, arm.route if arm else None, kernels, is_foreign=False
        )

    def _sample(self, contender: Contender) -> tuple[list[float], Conditions]:
        return time_on_gpu(self._backend, self._gpu, contender, self._assignment.job.timing)

    def _interleave(self, pair: Pair, policy: Policy) -> Row:
        return on_gpu(self._backend, self._gpu, pair, policy)

    def _take_turn(self, work: Callable[[], T], arm: Arm, amounts: Work) -> tuple[T, Turn]:
        __tracebackhide__ = True
        bytes_before = self._allocated_bytes
        contender = self._contender(work, arm, amounts)
        seconds, conditions = self._sample(contender)
        peak_bytes = self._allocated_bytes - self._earlier_rows_bytes
        self._earlier_rows_bytes += self._allocated_bytes - bytes_before
        return contender.result, Turn(
            seconds=tuple(seconds),
            arm=arm.name,
            route=arm.route,
            kernels=contender.kernels,
            peak_bytes=peak_bytes,
            warm_ups=self._assignment.job.timing.warm_ups,
            work=amounts,
            conditions=conditions,
        )

    @property
    def _gpu(self) -> Gpu:
        assert self._assignment.job.gpu, "nothing is timed in the simulator"
        return self._assignment.job.gpu

    @property
    def _allocated_bytes(self) -> int:
        return sum(buffer._size for buffer in self._buffers)

    def _conclude(self) -> None:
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
        if self._launched and not case.comparisons:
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
