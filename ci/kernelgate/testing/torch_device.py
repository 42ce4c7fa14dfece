"""The `device` fixture of a JIT suite. Its work is any callable, whose launches are watched."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from kernelgate.evidence.cell import Arm
from kernelgate.evidence.rows import Mode, Row, Turn, Work
from kernelgate.harnesses.journal import Assignment
from kernelgate.testing import record
from kernelgate.testing.base_device import BaseDevice, applied
from kernelgate.testing.launches import LaunchWatch
from kernelgate.timing import Pair, Workload, on_gpu, on_host
from kernelgate.timing.sampling import Policy
from kernelgate.timing.stopwatch import current_device, host_sampler, peak_bytes_of, samples, time_on_gpu

T = TypeVar("T")


class TorchDevice(BaseDevice):
    def __init__(self, assignment: Assignment, watch: LaunchWatch) -> None:
        super().__init__(assignment)
        self._gpu, self._watch, self._launched = assignment.job.gpu, watch, Counter[str]()
        watch.select_gpu()

    @contextmanager
    def _counting(self) -> Iterator[Counter[str]]:
        with self._watch.counting() as launched:
            yield launched
        self._launched += launched

    def _inputs_digest(self) -> str:
        return f"seed-{self._assignment.job.seed}"  # we do not see them, and the `rng` fixture follows from the seed

    def _take_turn(self, work: Callable[[], T], arm: Arm, amounts: Work) -> tuple[T, Turn]:
        """The route is proven after the timing, since a profiler that has once been on can slow launches."""
        __tracebackhide__ = True
        timing, last = self._assignment.job.timing, list[T]()

        def keeping() -> None:
            last[:] = [work()]

        with applied(arm):
            if timing.mode is not Mode.COLD:
                work()  # which may compile
            if self._gpu:
                seconds, conditions = time_on_gpu(*current_device(), keeping, timing, launches_itself=True)
            else:
                seconds, conditions = samples(host_sampler(keeping, "the work"), timing), None
        before = self._launched.copy()
        with self.arm(arm):
            peak_bytes = peak_bytes_of(work)
        workload = Workload(arm, work, amounts, tuple(sorted(self._launched - before)), peak_bytes=peak_bytes)
        return last[0], workload.turn(seconds, warm_ups=timing.warm_ups, conditions=conditions)

    def _workload(self, work: Callable[[], object], arm: Arm, amounts: Work) -> Workload:
        __tracebackhide__ = True
        before = self._launched.copy()
        with self.arm(arm):
            work()
        return Workload(arm, work, amounts, tuple(sorted(self._launched - before)))

    def _interleave(self, pair: Pair, policy: Policy) -> Row:
        return on_gpu(*current_device(), pair, policy) if self._gpu else on_host(pair, policy)

    def _conclude(self) -> None:
        self._watch.synchronize()
        record.current().conduct.launches.update(self._launched)

    def _close(self) -> None:
        """PyTorch frees its own tensors."""
