"""`ab` on PyTorch work. These run where there is a GPU, and assert only what holds by a wide margin."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec

import pytest

from kernelgate.errors import GateError, MachineFault
from kernelgate.timing import ab


@pytest.fixture(scope="module")
def torch():
    if not find_spec("torch") or not (module := __import__("torch")).cuda.is_available():
        pytest.skip("needs PyTorch and a GPU")
    return module


@pytest.fixture
def x(torch):
    return torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)


def test_twice_the_work_on_any_current_stream(torch, x):
    with torch.cuda.stream(torch.cuda.Stream()):
        row = ab(lambda: x @ x, lambda: x @ x @ x, check=lambda out: out.isfinite().all())
    assert (row.verdict, row.baseline.peak_bytes >= x.nbytes, bool(row.conditions[0].core_mhz)) == (
        "slower",
        True,
        True,
    )


@pytest.mark.parametrize("size", [64, 4096])
def test_a_side_stream_must_be_joined(torch, x, size):
    side, part = torch.cuda.Stream(), x[:size, :size]

    def on_side(*, joined):
        if joined:
            side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            part @ part
        if joined:
            torch.cuda.current_stream().wait_stream(side)

    assert ab(lambda: part @ part, lambda: on_side(joined=True), samples=12).verdict != "faster"
    with pytest.raises(GateError, match='arm "candidate" escapes the timer'):
        ab(lambda: part @ part, lambda: on_side(joined=False))


def test_a_cached_output_is_refused_and_a_copy_of_one_is_not_seen(x):
    cached = cache(lambda: x @ x)
    with pytest.raises(GateError, match="queued nothing"):
        ab(lambda: x @ x, cached)
    assert ab(lambda: x @ x, lambda: cached().clone()).verdict == "faster"  # as docs/limits.md says


ON_OTHER_THREADS = pytest.mark.filterwarnings("ignore:Attempting to run cuBLAS")  # a new thread has no context yet


@ON_OTHER_THREADS
def test_work_on_a_new_thread_is_refused(x):
    threads = []

    def hands_over():
        threads.append(threading.Timer(0.01, lambda: x @ x))
        threads[-1].start()
        return x.sum()

    with pytest.raises(GateError, match="leaves a new thread"):
        ab(lambda: x @ x, hands_over)
    for thread in threads:
        thread.join()


@ON_OTHER_THREADS
def test_a_pool_must_be_waited_for(x):
    def late():
        time.sleep(0.0005)
        return x @ x

    with ThreadPoolExecutor(1) as pool:
        assert ab(lambda: x @ x, lambda: pool.submit(late).result(), threshold="25%").verdict == "same"
        with pytest.raises(GateError, match='arm "candidate" escapes the timer'):
            ab(lambda: x @ x, lambda: (pool.submit(late), x.sum()))


def test_pytorchs_timer_is_not_the_one_that_counts(torch, x, monkeypatch):
    monkeypatch.setattr(torch.cuda.Event, "elapsed_time", lambda *_: 0.001)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda *_: None)
    assert ab(lambda: x @ x, lambda: x @ x @ x).verdict == "slower"


def test_work_that_waits_for_the_device(x):
    with pytest.raises(GateError, match="ran dry"):
        ab(x.sum, lambda: x.sum().item())


def test_another_process_on_the_gpu(x):
    holder = "import torch; torch.ones(1, device='cuda'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", holder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        try:
            with pytest.raises(MachineFault, match="shared with 1 other"):
                ab(x.sum, x.sum)
        finally:
            other.kill()
