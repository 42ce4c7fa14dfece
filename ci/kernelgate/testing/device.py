"""The `device` fixture of a compiled suite: one case's view of a GPU or of the simulator."""

import ctypes
import hashlib
import operator
import struct
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cell import Arm, Level
from kernelgate.evidence.doubts import Kind
from kernelgate.evidence.manifest import Gpu, Kernel
from kernelgate.evidence.rows import Conditions, Row, Turn, Work
from kernelgate.executors.base import BaseBackend, Dim3, Launch
from kernelgate.harnesses.journal import Assignment
from kernelgate.testing import record
from kernelgate.testing.base_device import BaseDevice, run_check
from kernelgate.testing.buffers import Buffer
from kernelgate.testing.compare import element_bytes
from kernelgate.testing.record import CheckFailed
from kernelgate.testing.tuning import TuningRow, write_row
from kernelgate.timing import Pair, Workload, on_gpu
from kernelgate.timing.sampling import Policy
from kernelgate.timing.stopwatch import time_on_gpu

T = TypeVar("T")
Argument = Buffer | int | float | np.generic | ctypes.Structure | None


@dataclass
class _Input:
    name: str  # in messages
    fingerprint: list[int]
    lost_strides: set[int] | None  # of a view, those that its dense copy lacks. None: it was dense already

    def require_dense(self, arguments: Sequence[Argument]) -> None:
        """A kernel that ignores its strides would pass on a dense copy."""
        __tracebackhide__ = True
        if self.lost_strides is None:
            return
        said = f"{self.name} is not contiguous, and device.input() makes a dense copy of it"
        for stride in (a for a in arguments if isinstance(a, int | np.integer) and a in self.lost_strides):
            message = f"{said}, so its stride of {stride} is wrong. Pass the array that it is a view of."
            raise CheckFailed("strided-view", message)
        record.current().doubt(Kind.DENSE_COPY, f"{said}. To say that this is meant, call np.ascontiguousarray().")


def _lost_strides(view: NDArray[Any], dense: NDArray[Any]) -> set[int] | None:
    """In bytes and in elements. A number that could as well be one of its sizes is left out."""
    if view.flags.c_contiguous:
        return None
    own, kept = ({stride // unit for stride in array.strides for unit in (1, view.itemsize)} for array in (view, dense))
    return own - kept - {*view.shape, view.size}


class Device(BaseDevice):
    def __init__(self, backend: BaseBackend, assignment: Assignment) -> None:
        super().__init__(assignment)
        self._backend = backend
        self._buffers: list[Buffer] = []
        self._inputs: dict[Buffer, _Input] = {}
        self._launched: list[Launch] = []
        self._blank_outputs: list[Buffer] = []  # made since a kernel last ran
        self._earlier_rows_bytes = 0
        self._has_float_input = self._has_varied_input = False

    def input(self, values: ArrayLike) -> Buffer:
        array = np.asarray(values)
        buffer = Buffer(self._backend, array.shape, array.dtype, is_output=False)
        self._buffers.append(buffer)
        if array.size:
            dense = np.ascontiguousarray(array)
            self._backend.write(buffer.address, dense.ctypes.data, dense.nbytes)
            fingerprint = buffer._fingerprint(element_bytes(dense).reshape(-1))
            self._inputs[buffer] = _Input(f"input {len(self._inputs) + 1}", fingerprint, _lost_strides(array, dense))
        if array.size > 1 and array.dtype.kind not in "iub":
            some = element_bytes(array.flat[:: max(1, array.size // 997)])
            self._has_float_input = True
            self._has_varied_input |= bool((some != some[0]).any())
        return buffer

    def output(self, shape: int | Sequence[int], dtype: DTypeLike) -> Buffer:
        self._buffers.append(Buffer(self._backend, _sizes(shape), dtype, is_output=True))
        self._blank_outputs.append(self._buffers[-1])
        return self._buffers[-1]

    def launch(
        self, kernel: str, grid: int | Sequence[int], block: int | Sequence[int], *arguments: Argument, shared: int = 0
    ) -> None:
        """`kernel` is its name in kernelgate.yml, and `shared` its bytes of dynamic shared memory."""
        __tracebackhide__ = True
        found = self._backend.kernel(kernel)
        launch = Launch(found, _dim3(grid), _dim3(block), shared, pack(found, arguments))
        for number, argument in enumerate(arguments, 1):
            if isinstance(argument, Buffer) and (given := self._inputs.get(argument)):
                given.name = f"the input in argument {number} of {found.name}"
                given.require_dense(arguments)
        try:
            self._backend.launch(launch)
        except GateError as error:
            record.current().failures.append(error)
            raise
        self._launched.append(launch)
        if not self._backend.is_holding:
            self._blank_outputs.clear()
        for buffer in self._buffers:
            buffer._is_unseen = True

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
            workload = self._workload(choices[name], Arm(name, None), Work())
            samples[name] += self._sample(workload)[0]
            run_check(check, workload.result_to_check())
        record.current().conduct.names_its_kernels = True
        write_row(table, TuningRow.measured(shape, samples, job.gpu.name))

    @contextmanager
    def _counting(self) -> Iterator[Counter[str]]:
        before, launched = self._backend.launches.copy(), Counter[str]()
        yield launched
        launched += self._backend.launches - before

    def _inputs_digest(self) -> str:
        inputs = hashlib.sha256()
        for buffer in (buffer for buffer in self._buffers if not buffer._is_output):
            inputs.update(element_bytes(buffer._whole()).data)
        return inputs.hexdigest()

    def _workload(self, work: Callable[[], object], arm: Arm, amounts: Work) -> Workload:
        """The launches are held back while `work` runs, so the outputs hold what the timed runs wrote, and no more."""
        __tracebackhide__ = True
        first = len(self._launched)
        with self.arm(arm), self._backend.holding_launches():
            result = work()
        if self._has_float_input and not self._has_varied_input:
            message = "every floating-point input is constant, and such data runs faster than real."
            raise CheckFailed("constant-inputs", message)
        if not (launches := self._launched[first:]):
            message = f'arm "{arm.name}" launched no kernel, so there is nothing to time. Launch in every call.'
            raise CheckFailed("escaped-work", message)
        outputs, self._blank_outputs = self._blank_outputs, []

        def poison_outputs() -> None:
            for buffer in outputs:
                buffer._poison_again()

        def replay() -> object:
            for launch in launches:
                self._backend.launch(launch)
            return result

        kernels = tuple(sorted({launch.kernel.name for launch in launches}))
        return Workload(arm, replay, amounts, kernels, launches_itself=False, poison_outputs=poison_outputs)

    def _sample(self, workload: Workload) -> tuple[list[float], Conditions]:
        return time_on_gpu(self._backend, self._gpu, workload, self._assignment.job.timing)

    def _interleave(self, pair: Pair, policy: Policy) -> Row:
        return on_gpu(self._backend, self._gpu, pair, policy)

    def _take_turn(self, work: Callable[[], T], arm: Arm, amounts: Work) -> tuple[T, Turn]:
        __tracebackhide__ = True
        bytes_before = self._allocated_bytes
        workload = self._workload(work, arm, amounts)
        seconds, conditions = self._sample(workload)
        workload.peak_bytes = self._allocated_bytes - self._earlier_rows_bytes
        self._earlier_rows_bytes += self._allocated_bytes - bytes_before
        warm_ups = self._assignment.job.timing.warm_ups
        return workload.result_to_check(), workload.turn(seconds, warm_ups=warm_ups, conditions=conditions)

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
        for buffer, given in self._inputs.items():
            if buffer._is_unseen and not self._assignment.side and buffer._fingerprint() != given.fingerprint:
                message = f"a kernel changed {given.name}, and the test never looked at it again."
                record.current().doubt(Kind.CHANGED_INPUT, message)
        conduct = record.current().conduct
        conduct.launches.update(launch.kernel.name for launch in self._launched)
        conduct.has_direct_launch = bool(self._launched)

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


def pack(kernel: Kernel, arguments: tuple[Argument, ...]) -> list[bytes]:
    if len(arguments) != len(kernel.parameter_bytes):
        message = f"{kernel.name} takes {len(kernel.parameter_bytes)} arguments, and was given {len(arguments)}."
        raise GateError("bad-launch", message)
    packed = []
    for number, (argument, size) in enumerate(zip(arguments, kernel.parameter_bytes, strict=True), 1):
        try:
            packed.append(_bytes(argument, size))
        except (OverflowError, TypeError) as error:
            raise GateError("bad-launch", f"argument {number} of {kernel.name} has {size} bytes: {error}.") from None
    return packed


def _bytes(argument: Argument, size: int) -> bytes:
    """A Python number takes its parameter's size. Everything else has a size of its own."""
    match argument:
        case Buffer():
            return struct.pack("P", argument.address)
        case None:
            return struct.pack("P", 0)
        case np.generic():
            return argument.tobytes()
        case ctypes.Structure():
            return bytes(argument)
        case int():
            return argument.to_bytes(size, "little", signed=argument < 0)
        case float():
            return struct.pack("<d" if size == 8 else "<f", argument)
    raise TypeError(f"a {type(argument).__name__} cannot be passed; arrays go through device.input()")
