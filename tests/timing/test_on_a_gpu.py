"""`ab` on PyTorch work. These run where there is a GPU, and assert only what holds by a wide margin."""

import subprocess
import sys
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
