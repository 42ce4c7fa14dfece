"""Samples of one piece of work: on the host, on a given GPU, or on the GPU and stream that are already in use."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from statistics import median

from kernelgate.config.archs import ARCHS, Arch, Vendor
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.manifest import Gpu
from kernelgate.evidence.rows import Conditions, Mode, Timing
from kernelgate.executors import VENDORS, open_backend, read_conditions
from kernelgate.executors.base import BaseBackend

Timeable = Callable[[], object]

# Twice the largest last-level cache: 126 MB of L2 on Blackwell, and 256 MB behind the L2 on MI300X.
_FLUSH_BYTES = {Vendor.NVIDIA: 256 << 20, Vendor.AMD: 512 << 20}
_MOST_FLUSHES = 512  # of lead, which is some 50 ms
_TRIES = 3  # before the lead grows, since a garbage collection can make the host late once
_TICK = 1e-9  # two events can have the same time
_SYNC_SECONDS = 25e-6  # what launching and waiting may add to a host's view of a kernel
_SHORTEST_KERNEL_SECONDS = 0.5e-6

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


def host_sample(work: Timeable) -> float:
    started = time.perf_counter()
    work()
    return max(time.perf_counter() - started, _TICK)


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

    def require_all_timed(self, work: Timeable, name: str, clock: Callable[[], float] = time.perf_counter) -> None:
        """Events see one stream. Once the work is queued, the whole device must be idle within the time they gave."""
        # In turns, because a GPU that reaches its power cap slows by over a tenth from one call to the next.
        times, tails = zip(*((self.sample(work), self._seconds_until_idle(work, clock)) for _ in range(3)), strict=True)
        timed, tail = median(times), min(tails)
        if tail > 1.1 * timed + _SYNC_SECONDS:
            found = f"the timer saw {timed * 1e6:.1f} µs, but the device was busy for {tail * 1e6:.1f} µs"
        elif timed < min(self.sample(lambda: None) for _ in range(3)) + _SHORTEST_KERNEL_SECONDS:
            found = "it queued nothing on the timed stream"
        else:
            return
        advice = "Make the current stream wait for the others."
        raise GateError("escaped-work", f"{name} escapes the timer: {found}. {advice}")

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

    def _seconds_until_idle(self, work: Timeable, clock: Callable[[], float]) -> float:
        self._backend.synchronize()
        work()
        queued = clock()
        self._backend.synchronize()
        return clock() - queued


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
    """Work that `launches_itself` may use a stream that the timer does not see, so that is checked first."""
    read_conditions(backend.arch, gpu, own_processes=1)
    with open_stopwatch(backend, timing.mode) as watch:
        if launches_itself and timing.mode is not Mode.COLD:
            watch.require_all_timed(work, "the work")
        seconds = samples(lambda: watch.sample(work), timing)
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
