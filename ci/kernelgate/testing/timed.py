"""The pytest side of throughput: one arm's turn at one row."""

from collections.abc import Callable, Sequence

from kernelgate.devices import read_conditions
from kernelgate.devices.base import BaseBackend
from kernelgate.evidence.manifest import Gpu
from kernelgate.evidence.rows import Conditions, Mode
from kernelgate.suites.protocol import Timing
from kernelgate.timing.stopwatch import Work, stopwatch, warm_up

# Noise between processes exceeds noise within one, so time is better spent on more processes than on longer ones.
_FEWEST_SAMPLES, _MOST_SAMPLES, _SAMPLE_SECONDS = 5, 100, 0.1


def time_on_gpu(
    backend: BaseBackend, gpu: Gpu, work: Work, timing: Timing, *, foreign: bool = False
) -> tuple[list[float], Conditions]:
    """`foreign` work launches its own kernels, perhaps on a stream that the timer does not see."""
    read_conditions(backend.arch, gpu, own_processes=1)
    with stopwatch(backend, timing.mode) as watch:
        if foreign and timing.mode is not Mode.COLD:
            watch.require_all_timed(work, "the work")
        return samples(lambda: watch.sample(work), timing), read_conditions(backend.arch, gpu, own_processes=1)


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
