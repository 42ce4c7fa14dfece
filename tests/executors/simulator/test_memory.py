"""Races, misaligned vectors and unwritten outputs are found, and the legal form of each kernel stays green."""

from pathlib import Path

import numpy as np
import pytest

from tests.executors.simulator.test_hazards import at, finding

SOURCE = Path(__file__).with_name("memory.cu")
HANDOVERS = ["each-fences", "one-fences", "no-fence", "block-fence", "fence-too-early", "no-barrier", "no-ticket"]
VECTORS = ["global-float4", "global-int2", "shared-float4", "own-struct", "into-union", "wide-scalar", "words"]


@pytest.fixture(params=["gfx942", "sm_90"])
def device(request, load):
    return load(SOURCE, request.param)


def zeros(device, size=1):
    return device.input(np.zeros(size, np.int32))


def test_workgroups_that_write_one_place(device):
    out = device.output(12, np.int32)
    message = finding("workgroup-race", device, "overlap", 3, 4, out, 3, 1)
    assert "thread 0 (wave 0) of workgroup (1, 0, 0) writes 4 bytes at offset 12" in message
    assert f"thread 3 (wave 0) of workgroup (0, 0, 0) writes at {at('overlap', SOURCE)}" in message
    device.launch("overlap", 3, 4, out, 4, 1)


def test_workgroups_may_store_the_same_value(device):
    device.launch("overlap", 3, 4, device.output(12, np.int32), 3, 0)
    device.launch("same_table", 3, 128, device.output(384, np.int32), device.output(128, np.int32))
    device.launch("clear_all_then_set", 3, 1, device.output(3, np.int32), 0)
    finding("workgroup-race", device, "clear_all_then_set", 3, 1, device.output(3, np.int32), 1)


@pytest.mark.parametrize("by", [1, -1], ids=["read-first", "write-first"])
def test_a_workgroup_that_reads_what_another_writes(device, by):
    finding("workgroup-race", device, "shift", 3, 1, zeros(device, 3), by)
    device.launch("shift", 3, 1, zeros(device, 3), 0)


def test_a_read_before_the_first_write(device):
    totals, length = zeros(device, 129), device.input(np.array([5], np.int32))
    device.launch("advance", 1, 128, totals, length, 1)
    assert (totals.read().tolist(), length.read()) == ([5] * 128 + [1], 6), "each update is made once"
    message = finding("missing-barrier", device, "advance", 1, 128, totals, length, 0)
    assert all(at(label, SOURCE) in message for label in ("advance-read", "advance-write"))


@pytest.mark.parametrize("in_shared", [0, 1], ids=["global", "shared"])
def test_an_atomic_against_a_plain_access(device, in_shared):
    out = device.output(129, np.int32)
    for barriers in (0b01, 0b10):
        message = finding("missing-barrier", device, "count", 1, 128, out, zeros(device), in_shared, barriers)
        assert "atomically updates" in message
    device.launch("count", 1, 128, out, zeros(device), in_shared, 0b11)
    assert out.read()[0] == 128


def test_every_atomic(device):
    cells, peak = device.input(np.full(11, 7, np.uint32)), device.input(np.zeros(1, np.float32))
    device.launch("every_atomic", 2, 3, cells, peak)
    assert (cells.read().tolist(), peak.read()) == ([19, 1, 7, 3, 63, 4, 6, 3, 1, 4, 13], 5)


@pytest.mark.parametrize("form", HANDOVERS)
def test_the_last_workgroups_reduction(device, form):
    out = device.output(128, np.int32)
    launch = "last_one_sums", 20, 128, out, device.output((20, 128), np.int32), HANDOVERS.index(form)
    if form.endswith("fences"):
        device.launch(*launch)
        assert set(out.read()) == {190}
    else:
        finding("workgroup-race", device, *launch)


@pytest.mark.parametrize(("grid", "code"), [(1, "missing-barrier"), (5, "workgroup-race")])
def test_a_lock_needs_a_fence(device, grid, code):
    threads = 128 if grid == 1 else 1
    finding(code, device, "locked", grid, threads, zeros(device), zeros(device), 0)
    device.launch("locked", grid, 128, zeros(device), zeros(device), 1)


def test_a_volatile_flag_needs_a_fence(device):
    sums = device.output(20, np.int32)
    device.launch("chain", 20, 1, sums, zeros(device, 20), 1)
    assert sums.read()[-1] == 2**19
    finding("workgroup-race", device, "chain", 20, 1, sums, zeros(device, 20), 0)


def vectors(device, form, offset):
    return "vectors", 1, 1, device.output(16, np.float32), device.input(np.ones(16, np.float32)), form, offset


@pytest.mark.parametrize("form", VECTORS)
def test_a_misaligned_vector(device, form):
    device.launch(*vectors(device, VECTORS.index(form), 4))
    assert "at memory.cu:" in finding("misaligned", device, *vectors(device, VECTORS.index(form), 1))


def test_a_vector_needs_its_whole_alignment_and_other_types_do_not(device):
    message = finding("misaligned", device, *vectors(device, 0, 2))
    assert all(part in message for part in (at("vector-copy", SOURCE), "offset 8", "not aligned to 16 bytes"))
    device.launch(*vectors(device, len(VECTORS), 1))


@pytest.mark.parametrize("kernel", ["peak", "staged_peak"])
def test_an_unwritten_workspace_behind_fmaxf(device, kernel):
    out, workspace = device.output(1, np.float32), device.output(4, np.float32)
    device.launch("fill", 1, 3, workspace)
    message = finding("unwritten-global", device, kernel, 1, 1, out, workspace, 4)
    assert all(part in message for part in (at("peak", SOURCE), "offset 12", "never written"))
    device.launch(kernel, 1, 1, out, workspace, 3)
    assert out.read() == 2


def test_a_wide_load_whose_unwritten_part_is_not_used(device):
    out, workspace = device.output(1, np.float32), device.output(4, np.float32)
    finding("unwritten-global", device, "first_of_four", 1, 1, out, workspace)
    device.launch("fill", 1, 1, workspace)
    device.launch("first_of_four", 1, 1, out, workspace)


def test_an_atomic_reads_its_target(device):
    finding("unwritten-global", device, "accumulate", 1, 1, device.output(1, np.int32))
    device.launch("accumulate", 1, 1, zeros(device))
