"""The simulator finds what a GPU hides, says where, and accepts the correct twin of each mistake."""

import re
from pathlib import Path

import numpy as np
import pytest

from kernelgate.config.archs import ARCHS
from kernelgate.errors import GateError

SOURCE = Path(__file__).with_name("hazards.cu")
VALUES = np.arange(128, dtype=np.float32)


def at(label, source=SOURCE):
    [line] = [n for n, text in enumerate(source.read_text().splitlines(), 1) if text.endswith(f"// at {label}")]
    return f"{source.name}:{line}"


@pytest.fixture(params=["gfx1201", "gfx942", "sm_90"])
def device(request, load):
    return load(SOURCE, request.param)


def finding(code, device, *launch, **options):
    with pytest.raises(GateError) as caught:
        device.launch(*launch, **options)
    assert caught.value.code == code, caught.value
    return str(caught.value)


def buffers(device):
    return device.output(128, np.float32), device.input(VALUES)


@pytest.mark.parametrize(
    ("to", "source", "expected"),
    [
        (1, 0, r"thread 127 .* writes 4 bytes at offset 512 of the buffer in argument 1 \(512 bytes\)"),
        (0, 1, r"thread 127 .* reads 4 bytes at offset 512 of the buffer in argument 2"),
        (0, -1, r"thread 0 .* reads 4 bytes at offset -4 of the buffer in argument 2"),
    ],
)
def test_out_of_bounds(device, to, source, expected):
    message = finding("out-of-bounds", device, "copy", 1, 128, *buffers(device), to, source)
    assert re.search(f"copy at {at('copy')}: {expected}", message)


def test_a_null_pointer_is_a_finding_not_a_crash(device):
    assert "at address 0x0" in finding("out-of-bounds", device, "copy", 1, 1, None, device.input(VALUES), 0, 0)


def test_the_device_is_usable_after_a_finding(device):
    out, values = buffers(device)
    finding("missing-barrier", device, "reverse", 1, 128, out, values, 0b011, 128)
    device.launch("reverse", 1, 128, out, values, 0b111, 128)
    assert out.read().tolist() == (VALUES[::-1] + 1).tolist()


@pytest.mark.parametrize("barriers", [0b011, 0b101], ids=["before-the-next-write", "before-the-read"])
def test_a_missing_barrier_names_both_lines(device, barriers):
    message = finding("missing-barrier", device, "reverse", 1, 128, *buffers(device), barriers, 128)
    assert all(part in message for part in (at("stage-write"), at("stage-read"), "shared array stage", "__syncthreads"))


def test_lanes_of_one_wave_need_a_wave_barrier(device):
    out, wave = device.output(128, np.float32), ARCHS[device.arch].wave_size
    assert "kg::sync_wave()" in finding("missing-barrier", device, "neighbour", 1, wave, out, 0)
    device.launch("neighbour", 1, wave, out, 1)
    assert out.read(partial=True)[:wave].tolist() == [0, *range(wave - 1)]


def test_a_missing_barrier_around_global_memory(device):
    finding("missing-barrier", device, "through_global", 1, 128, *buffers(device), 0)
    device.launch("through_global", 1, 128, *buffers(device), 1)


def test_all_threads_may_store_the_same_value(device):
    out = device.output(128, np.int32)
    device.launch("flag", 1, 128, out, 0)
    assert set(out.read()) == {1}
    finding("missing-barrier", device, "flag", 1, 128, out, 1)


def test_unwritten_shared_memory(device):
    message = finding("unwritten-shared", device, "reverse", 1, 128, *buffers(device), 0b111, 127)
    assert at("stage-read") in message
    assert "offset 508 of shared array stage" in message


def test_shared_memory_does_not_outlive_its_workgroup(device):
    assert "(1, 0, 0)" in finding("unwritten-shared", device, "left_by_the_last_workgroup", 2, 1, buffers(device)[0])


def test_shared_memory_has_the_size_that_was_asked_for(device):
    out = device.output(1, np.float32)
    device.launch("dynamic", 1, 1, out, 15, shared=64)
    assert out.read() == 3
    assert "dynamic shared memory (64 bytes)" in finding("out-of-bounds", device, "dynamic", 1, 1, out, 16, shared=64)
    assert "shared array fixed (32 bytes)" in finding("out-of-bounds", device, "dynamic", 1, 1, out, -8, shared=64)


def test_static_plus_dynamic_shared_memory_is_held_to_the_archs_limit(device):
    out, limit = device.output(1, np.float32), ARCHS[device.arch].shared_bytes
    device.launch("dynamic", 1, 1, out, 0, shared=limit - 32)
    assert f"{device.arch} has {limit}" in finding("bad-launch", device, "dynamic", 1, 1, out, 0, shared=limit - 31)


def test_an_index_past_a_register_array(device):
    assert "index 4" in finding("out-of-bounds", device, "local_array", 1, 1, buffers(device)[0], 4)


@pytest.mark.parametrize(("exit_early", "others"), [(1, "has left the kernel"), (0, f"is at {at('barrier-b')}")])
def test_a_barrier_that_not_all_reach(device, exit_early, others):
    message = finding("divergent-barrier", device, "barrier_for_some", 1, 128, exit_early)
    assert at("barrier-a") in message
    assert others in message


def test_a_shuffle_from_a_lane_that_is_not_there(device):
    message = finding("divergent-wave", device, "shuffle_for_some", 1, 64, buffers(device)[0])
    assert at("shuffle") in message
    assert "needs thread 16" in message


def test_a_misaligned_vector(device):
    device.launch("wide_load", 1, 1, *buffers(device), 4)
    assert "not aligned to 16 bytes" in finding("misaligned", device, "wide_load", 1, 1, *buffers(device), 2)


def test_division_by_zero(device):
    finding("division-by-zero", device, "divide", 1, 1, device.output(1, np.int32), 0)


def test_atomics_do_not_race(device):
    bins = device.input(np.zeros(2, np.int32))
    device.launch("histogram", (2, 3), 60, bins)
    assert bins.read().tolist() == [240, 120]


def test_an_asynchronous_copy_lands_only_when_awaited(load):
    device = load(SOURCE, "sm_90")
    out, values = buffers(device)
    assert "offset 28" in finding("unwritten-shared", device, "two_copies", 1, 1, out, values, 1)
    device.launch("two_copies", 1, 1, out, values, 0)
    assert out.read(partial=True)[:2].tolist() == [0, 7]


@pytest.mark.parametrize(
    ("launch", "cause"),
    [
        (("histogramm", 1, 1, None), 'Did you mean "histogram"'),
        (("histogram", 1, 65, None), "1 to 64 threads"),
        (("histogram", 0, 1, None), "its grid is"),
        (("histogram", (1, 1, 1, 1), 1, None), "one to three sizes"),
        (("histogram", 1, 1), "takes 1 arguments, and was given 0"),
        (("divide", 1, 1, None, np.int64(1)), "[8, 4] bytes, and was given [8, 8]"),
        (("divide", 1, 1, None, 2**32), "argument 2 of divide has 4 bytes"),
        (("divide", 1, 1, VALUES, 1), "device.input()"),
    ],
)
def test_a_wrong_launch_is_explained(device, launch, cause):
    assert cause in finding("bad-launch", device, *launch)


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ('asm("s_mov_b32 %0, 1" : "=r"(*out))', "s_mov_b32"),
        ("*out = __builtin_amdgcn_s_getpc()", "__builtin_amdgcn_s_getpc"),
    ],
)
def test_an_unsupported_construct_is_named(load, tmp_path, statement, named):
    (tmp_path / "odd.cu").write_text(f"__global__ void odd(int* out) {{\n{statement};\n}}")
    with pytest.raises(
        GateError, match=r"(?s)odd\.cu uses something that the simulator does not support.*odd\.cu:2"
    ) as caught:
        load(tmp_path / "odd.cu", "gfx1201")
    assert named in str(caught.value)
