"""Mbarriers and bulk copies in the simulator and, where there is one, on a GPU."""

import numpy as np
import pytest

from kernelgate.errors import GateError

both_copies = pytest.mark.parametrize("is_bulk", [0, 1], ids=["chunks", "bulk"])


def add_tiles(device, is_bulk, mistake=0):
    tiles = np.random.default_rng(4).integers(1000, size=(7, 128), dtype=np.int32)
    out = device.output((2, 32), np.int32)
    device.launch("add_tiles", 1, 96, out, device.input(tiles), len(tiles), is_bulk, mistake, shared=1056)
    return out.read(), tiles.reshape(-1, 32).sum(axis=0)


@both_copies
@pytest.mark.parametrize("on_gpu", [False, True], ids=["simulated", "gpu"])
def test_each_consumer_gets_every_tile(load, on_gpu, is_bulk):
    sums, expected = add_tiles(load("mbarrier.cu", "sm_90", on_gpu=on_gpu), is_bulk)
    assert np.array_equal(sums, [expected, expected])


@both_copies
@pytest.mark.parametrize(
    ("mistake", "code"), [(2, "missing-barrier"), (3, "missing-barrier"), (4, "deadlock"), (6, "missing-barrier")]
)
def test_each_mistake_is_found(load, is_bulk, mistake, code):
    with pytest.raises(GateError, match=r"at mbarrier\.cu:\d+") as error:
        add_tiles(load("mbarrier.cu", "sm_90"), is_bulk, mistake)
    assert error.value.code == code


@pytest.mark.parametrize("mistake", [1, 5], ids=["a-phase-is-overrun", "bytes-never-come"])
def test_a_phase_that_cannot_end_is_a_deadlock(load, mistake):
    with pytest.raises(GateError, match="awaits the mbarrier at offset 1024"):
        add_tiles(load("mbarrier.cu", "sm_90"), is_bulk=1, mistake=mistake)
