"""Samples of one piece of work: on the host, on a given GPU, or on the GPU and stream that are already in use."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from inspect import isbuiltin
from statistics import median
from typing import TypeVar

from kernelgate.config.archs import ARCHS, Arch, Vendor
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.manifest import Gpu
from kernelgate.evidence.rows import Conditions, Mode, Timing
from kernelgate.executors import VENDORS, open_backend, read_conditions
from kernelgate.executors.base import BaseBackend

T = TypeVar("T")
Timeable = Callable[[], object]

# Twice the largest last-level cache: 126 MB of L2 on Blackwell, and 256 MB behind the L2 on MI300X.
_FLUSH_BYTES = {Vendor.NVIDIA: 256 << 20, Vendor.AMD: 512 << 20}
_MOST_FLUSHES = 512  # of lead, which is some 50 ms
_TRIES = 3  # before the lead grows, since a garbage collection can make the host late once
_TICK = 1e-9  # two events can have the same time
_SYNC_SECONDS = 25e-6  # what launching and waiting may add to a host's view of a kernel
_SHORTEST_KERNEL_SECONDS = 0.5e-6
_LINGER_SECONDS = 2e-3  # for another thread to launch what it was handed
_THREADS_IN_A_ROW = 4  # calls that each leave a new thread. Fewer may be a pool that is growing.

_WINDOW, _MOST_WINDOWS, _MOST_WARM_SECONDS, _STABLE = 3, 20, 1.0, 0.005


def warm_up(sample: Callable[[], float], times: int | None) -> None:
    """Take `times` samples, or else as many as it takes for two windows in a row to agree."""
    if times is not None:
        for _ in range(times):
            sample()
        return
    windows: list[float] = []
    while len(windows) < _MOST_WINDOWS and sum(windows) * _WINDOW < _MOST_WARM_SECONDS:
        windows.append(median(sample() for _ in range(_WINDOW)))
        if len(windows) > 1 and abs(windows[-1] / windows[-2] - 1) <= _STABLE:
            return


def wall_clock() -> Callable[[], float]:
    """Python's own clock, and never what the code under test or a mock has put in its place."""
    if not (isbuiltin(clock := time.perf_counter) and clock.__name__ == "perf_counter"):
        message = f"time.perf_counter has been replaced by {clock!r}, so no time can be trusted. Remove that patch."
        raise GateError("patched-timer", message)
    return clock


def _escape(name: str, found: str, advice: str) -> GateError:
    return GateError("escaped-work", f"{name} escapes the timer: {found}. {advice}")


class _ThreadGuard:
    """Refuses work that keeps starting threads and returning before they end."""

    def __init__(self, name: str) -> None:
        self._name, self._in_a_row = name, 0

    def run(self, work: Callable[[], T]) -> T:
        before = set(threading.enumerate())
        result = work()
        self._in_a_row = 0 if before.issuperset(threading.enumerate()) else self._in_a_row + 1
        if self._in_a_row >= _THREADS_IN_A_ROW:
            raise _escape(self._name, "each call leaves a new thread running", "Join the thread before you return.")
        return result


def host_sampler(work: Timeable, name: str) -> Callable[[], float]:
    def sample() -> float:
        clock = wall_clock()
        started = clock()
        work()
        return max(clock() - started, _TICK)

    return partial(_ThreadGuard(name).run, sample)


class Stopwatch:
    """Device events around the work, queued behind cache flushes.

    The flushes keep the device busy while the host queues the rest. A sample counts only if the host finished before
    the first event happened, which proves that no launch delay is in it.
    """

    def __init__(self, backend: BaseBackend, mode: Mode, flush_buffer: int) -> None:
        self._backend, self._mode, self._buffer = backend, mode, flush_buffer
        self._lead = 1

    def sample(self, work: Timeable) -> float:
        while self._lead <= _MOST_FLUSHES:
            for _ in range(_TRIES):
                seconds, was_late = self._attempt(work)
                if not was_late or self._mode is Mode.COLD:  # a second try would not be cold
                    return seconds
            self._lead *= 2
        raise GateError(
            "host-bound",
            "the device always ran dry while the work was being queued, so its time would be the host's. "
            "The work waits for the device (a copy to the host, say), or launches too many kernels. "
            "Time a part that does not, or time it on the host.",
        )

    def require_all_timed(self, work: Timeable, name: str) -> None:
        """Events see one stream, and only what is queued before the call returns."""
        work = partial(_ThreadGuard(name).run, work)
        timed, busy = self._in_turns(work, partial(self._seconds_until_idle, work))
        _require_no_longer(name, timed, busy, "Make the current stream wait for the others.")
        self.require_some_work(timed, name)
        if threading.active_count() > 1 and self._mode is not Mode.COLD:
            patient = Stopwatch(self._backend, self._mode, self._buffer)  # its long lead would slow every later sample
            timed, busy = self._in_turns(work, partial(patient.sample, partial(_lingering, work)))
            _require_no_longer(name, timed, busy, "Another thread launches after the call returns. Wait for it.")

    def require_some_work(self, timed: float, name: str) -> None:
        if timed < min(self.sample(lambda: None) for _ in range(3)) + _SHORTEST_KERNEL_SECONDS:
            advice = "Compute the output in every call, and make the current stream wait for the others."
            raise _escape(name, "it queued nothing on the timed stream", advice)

    def _in_turns(self, work: Timeable, other_view: Callable[[], float]) -> tuple[float, float]:
        """In turns, because a GPU that reaches its power cap slows by over a tenth from one call to the next."""
        times, others = zip(*((self.sample(work), other_view()) for _ in range(3)), strict=True)
        return median(times), min(others)

    def _attempt(self, work: Timeable) -> tuple[float, bool]:
        for _ in range(self._lead):
            self._backend.fill(self._buffer, 0, _FLUSH_BYTES[self._backend.arch.vendor])
        if self._mode is Mode.HOT:
            work()
        start = self._backend.record_event()
        work()
        stop = self._backend.record_event()
        was_late = self._backend.has_happened(start)
        return max(self._backend.seconds_between(start, stop), _TICK), was_late

    def _seconds_until_idle(self, work: Timeable) -> float:
        clock = wall_clock()
        self._backend.synchronize()
        work()
        queued = clock()
        self._backend.synchronize()
        return clock() - queued


def _lingering(work: Timeable) -> None:
    work()
    time.sleep(_LINGER_SECONDS)


def _require_no_longer(name: str, timed: float, busy: float, advice: str) -> None:
    if busy > 1.1 * timed + _SYNC_SECONDS:
        found = f"the timer saw {timed * 1e6:.1f} µs, but the device was busy for {busy * 1e6:.1f} µs"
        raise _escape(name, found, advice)


@contextmanager
def open_stopwatch(backend: BaseBackend, mode: Mode) -> Iterator[Stopwatch]:
    buffer = backend.allocate(_FLUSH_BYTES[backend.arch.vendor])
    try:
        yield Stopwatch(backend, mode, buffer)
    finally:
        backend.free(buffer)


# Noise between processes exceeds noise within one, so time is better spent on more processes than on longer ones.
_FEWEST_SAMPLES, _MOST_SAMPLES, _SAMPLE_SECONDS = 5, 100, 0.1


def time_on_gpu(
    backend: BaseBackend, gpu: Gpu, work: Timeable, timing: Timing, *, launches_itself: bool = False
) -> tuple[list[float], Conditions]:
    """Work that `launches_itself` may use a stream that the timer does not see, so that is checked too."""
    read_conditions(backend.arch, gpu, own_processes=1)
    with open_stopwatch(backend, timing.mode) as watch:
        if launches_itself and timing.mode is not Mode.COLD:
            watch.require_all_timed(work, "the work")
        seconds = samples(lambda: watch.sample(work), timing)
        if launches_itself and timing.mode is Mode.COLD:  # not before, since the check warms it up
            watch.require_all_timed(work, "the work")
        elif launches_itself:
            watch.require_some_work(median(seconds), "the work")
        return seconds, read_conditions(backend.arch, gpu, own_processes=1, is_after_timing=True)


def samples(sample: Callable[[], float], timing: Timing) -> list[float]:
    if timing.mode is not Mode.COLD:
        warm_up(sample, timing.warm_ups)
    seconds = [sample()]
    while not _is_enough(seconds, timing):
        seconds.append(sample())
    return seconds


def _is_enough(seconds: Sequence[float], timing: Timing) -> bool:
    if timing.mode is Mode.COLD:
        return True
    if timing.samples:
        return len(seconds) >= timing.samples
    return len(seconds) >= _MOST_SAMPLES or (len(seconds) >= _FEWEST_SAMPLES and sum(seconds) >= _SAMPLE_SECONDS)


def torch_is_in_use() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].cuda.is_available())


def current_gpu() -> Gpu | None:
    found = _search(*_whereabouts()[:2])
    return None if isinstance(found, str) else found[1]


def current_device() -> tuple[BaseBackend, Gpu]:
    vendors, index, stream = _whereabouts()
    if isinstance(found := _search(vendors, index), str):
        raise MachineFault(f'there is no GPU to time on: {found}. For work on the host, pass on="host".')
    backend = open_backend(*found)
    backend.stream = stream
    return backend, found[1]


def peak_bytes_of(work: Callable[[], object]) -> int | None:
    """Run it once, and give the most that PyTorch allocated for it on the GPU."""
    cuda = sys.modules["torch"].cuda if torch_is_in_use() else None
    if cuda:
        cuda.reset_peak_memory_stats()
    held = cuda.memory_allocated() if cuda else 0
    work()
    return cuda.max_memory_allocated() - held if cuda else None


def _whereabouts() -> tuple[tuple[Vendor, ...], int, int]:
    """The vendors to ask, the device's index, and the stream."""
    if not torch_is_in_use():
        return tuple(VENDORS), 0, 0
    torch = sys.modules["torch"]
    vendor = Vendor.AMD if torch.version.hip else Vendor.NVIDIA
    return (vendor,), torch.cuda.current_device(), torch.cuda.current_stream().cuda_stream


@cache
def _search(vendors: tuple[Vendor, ...], index: int) -> tuple[Arch, Gpu] | str:
    """The GPU, or why there is none."""
    absences = []
    for vendor in vendors:
        unknown = Arch("any", vendor, 0, 0)  # timing needs no arch's limits, so every GPU will do
        survey = VENDORS[vendor].survey(unknown)
        if index < len(survey.gpus):
            return ARCHS.get(survey.gpus[index].arch, unknown), survey.gpus[index]
        absences.append(survey.absence)
    return "; ".join(absences)
