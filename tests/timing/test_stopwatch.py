"""The stopwatch on a model of a GPU with two streams, a cache and a slow host. All times are in its own clock."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, count, repeat
from types import SimpleNamespace

import pytest

from kernelgate import timing
from kernelgate.config.archs import ARCHS
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.rows import Conditions, Mode, Timing
from kernelgate.timing import ab, calibration, stopwatch
from kernelgate.timing.stopwatch import Stopwatch, open_stopwatch

US = 1e-6


class Model:
    arch = ARCHS["gfx942"]

    def __init__(self):
        self.now, self.busy, self.is_cached, self.filled = 0.0, {"timed": 0.0, "side": 0.0}, False, []

    def queue(self, seconds, stream="timed", host=5 * US):
        self.now += host
        self.busy[stream] = max(self.busy[stream], self.now) + seconds
        return self.busy[stream]

    def kernel(self, seconds, **options):
        self.queue(seconds / 2 if self.is_cached else seconds, **options)
        self.is_cached = True

    def fill(self, address, byte, size):
        self.filled.append(size)
        self.is_cached = False
        self.queue(size / 4e12)

    def record_event(self):
        return self.queue(0)

    def has_happened(self, event):
        return event <= self.now

    def seconds_between(self, start, stop):
        self.now = max(self.now, stop)
        return stop - start

    def synchronize(self):
        self.now = max(self.now, *self.busy.values())

    def allocate(self, size):
        return 0

    def free(self, address):
        pass


@pytest.fixture
def gpu(monkeypatch):
    model = Model()
    monkeypatch.setattr(stopwatch, "wall_clock", lambda: lambda: model.now)
    return model


@pytest.mark.parametrize("host", [5 * US, 3000 * US])
def test_launch_delay_stays_out(gpu, host):
    with open_stopwatch(gpu, Mode.FLUSHED) as watch:
        assert watch.sample(lambda: gpu.kernel(10 * US, host=host)) == pytest.approx(10 * US)
    assert min(gpu.filled) > 256 << 20  # what MI300X has behind its L2


def test_hot_mode_keeps_the_cache(gpu):
    assert Stopwatch(gpu, Mode.HOT, 0).sample(lambda: gpu.kernel(10 * US)) == pytest.approx(5 * US)


def test_work_that_waits_for_the_device_cannot_be_timed_by_events(gpu):
    with pytest.raises(GateError, match="ran dry"):
        Stopwatch(gpu, Mode.FLUSHED, 0).sample(lambda: (gpu.kernel(10 * US), gpu.synchronize()))


@pytest.mark.parametrize(("timed", "side", "said"), [(0, 5, "queued nothing"), (10, 500, "busy for 500.0 µs")])
def test_work_on_another_stream_is_an_error(gpu, timed, side, said):
    def work():
        gpu.queue(timed * US)
        gpu.queue(side * US, "side")

    watch = Stopwatch(gpu, Mode.FLUSHED, 0)
    watch.require_all_timed(lambda: gpu.kernel(500 * US), "it")
    with pytest.raises(GateError, match=f"it escapes the timer: .*{said}"):
        watch.require_all_timed(work, "it")


@pytest.mark.parametrize("calls_before", range(1, 7))
@pytest.mark.parametrize("factor", [0.8, 1.25])
def test_a_clock_that_steps_is_no_escape(gpu, calls_before, factor):
    """An H200 took 18.6 ms for a kernel, and 21.2 ms once it had reached its power cap."""
    seconds = chain([0.02] * calls_before, repeat(0.02 * factor))
    watch = Stopwatch(gpu, Mode.FLUSHED, 0)
    assert watch.require_all_timed(lambda: gpu.queue(next(seconds)), "it") is None


@pytest.fixture
def on_model(gpu, monkeypatch):
    monkeypatch.setattr(timing, "current_device", lambda: (gpu, None))
    monkeypatch.setattr(calibration, "current_device", lambda: (gpu, None))
    monkeypatch.setattr(timing, "read_conditions", lambda *_, **__: Conditions(core_mhz=1500))
    return gpu


def test_one_line_replaces_two_benchmarks(on_model):
    row = ab(lambda: on_model.kernel(100 * US), lambda: on_model.kernel(102 * US), flops=102e6, seconds=1e9)
    assert str(row) == "candidate against baseline: slower, ratio 1.020 (1.020 to 1.020), noise floor 0.00%"
    assert (row.rate(row.work.flops), row.conditions[0].core_mhz) == (pytest.approx(1e12), 1500)


def test_outputs_are_checked_after_the_timing(on_model):
    calls = []

    def decays():
        calls.append(on_model.kernel(10 * US))
        return len(calls) < 10

    with pytest.raises(AssertionError, match="candidate's output"):
        ab(lambda: on_model.kernel(10 * US) or True, decays, check=bool, seconds=1e9)


@pytest.mark.parametrize("honest_calls", [1, 12])
def test_a_cached_output_is_refused_however_late_the_cache_fills(on_model, honest_calls):
    calls = count()
    with pytest.raises(GateError, match=r'"candidate" escapes the timer: it queued nothing'):
        ab(lambda: on_model.kernel(9 * US), lambda: next(calls) < honest_calls and on_model.kernel(9 * US), samples=40)


@pytest.mark.parametrize(("mode", "honest_calls"), [(Mode.COLD, 1), (Mode.FLUSHED, 12)])
def test_the_stage_refuses_a_cached_output_in_cold_mode_too(gpu, monkeypatch, mode, honest_calls):
    monkeypatch.setattr(stopwatch, "read_conditions", lambda *_, **__: Conditions())
    calls, timing = count(), Timing(mode=mode)

    def time_it(work):
        return stopwatch.time_on_gpu(gpu, None, work, timing, launches_itself=True)[0]

    assert time_it(lambda: gpu.kernel(9 * US))[0] == pytest.approx(9 * US)
    with pytest.raises(GateError, match="queued nothing"):
        time_it(lambda: next(calls) < honest_calls and gpu.kernel(9 * US))


@pytest.fixture
def start_thread():
    """Starts a thread that runs until the test ends."""
    is_over, threads = threading.Event(), []

    def start():
        threads.append(threading.Thread(target=is_over.wait))
        threads[-1].start()

    yield start
    is_over.set()
    for thread in threads:
        thread.join()


@pytest.mark.parametrize("on", ["gpu", "host"])
def test_a_call_that_leaves_a_thread_running_is_refused(on_model, start_thread, on):
    with pytest.raises(GateError, match=r'"candidate" escapes the timer: each call leaves a new thread'):
        ab(lambda: on_model.kernel(9 * US), lambda: (on_model.kernel(US), start_thread()), on=on)


def test_a_pool_that_is_waited_for_is_timed(gpu):
    with ThreadPoolExecutor(2) as pool:
        row = ab(lambda: gpu.queue(0, host=1), lambda: pool.submit(gpu.queue, 0, host=2).result(), on="host")
    assert row.ratio == 2


def test_what_a_pool_launches_after_the_call_is_refused(gpu, monkeypatch, start_thread):
    handed_over = []

    def work():
        gpu.kernel(10 * US)
        handed_over[:] = [500 * US]

    def sleep(seconds):
        while handed_over:
            gpu.queue(handed_over.pop())
        gpu.now += seconds

    start_thread()
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(sleep=sleep))
    watch = Stopwatch(gpu, Mode.FLUSHED, 0)
    watch.require_all_timed(lambda: gpu.kernel(10 * US), "it")
    with pytest.raises(GateError, match=r"busy for 510\.0 µs\. Another thread launches"):
        watch.require_all_timed(work, "it")


@pytest.mark.parametrize("clock", [lambda: 0.0, time.thread_time])
def test_a_timer_that_the_work_patches_is_refused(monkeypatch, clock):
    with pytest.raises(GateError, match="perf_counter has been replaced"):
        ab(lambda: None, lambda: monkeypatch.setattr(time, "perf_counter", clock), on="host")


def test_on_the_host_a_cached_output_is_not_seen(gpu):
    """docs/limits.md says so."""
    assert ab(lambda: gpu.queue(0), cache(lambda: gpu.queue(0)), on="host").verdict == "faster"


def test_calibration_counts_false_alarms_and_detections(on_model):
    trials = list(calibration.calibrate("gpu", 2, 1e9, print))
    assert [(each.planted, each.rate) for each in trials] == [(0, 0), (0.02, 1), (0.05, 1)] * 2
    assert trials[0].verdicts == {"same": 2}


def test_a_fixed_protocol_on_the_host():
    calls = []
    row = ab(lambda: None, lambda: calls.append(1), on="host", warm_ups=30, samples=100)
    assert (len(calls), row.threshold, sum(map(len, row.candidate.rounds))) == (130, 0.05, 100)


def test_no_gpu_is_never_timed_on_the_host_instead(monkeypatch):
    monkeypatch.setattr(stopwatch, "_search", lambda *_: "no driver")
    with pytest.raises(MachineFault, match='on="host"'):
        ab(print, print)
