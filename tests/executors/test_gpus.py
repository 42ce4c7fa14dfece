"""What only a GPU's back end has to get right: on the HIP stand-in, and on an NVIDIA GPU where there is one."""

from functools import cache

import pytest

from kernelgate.config.archs import ARCHS
from kernelgate.executors.machine import probe


@cache
def nvidia_gpu():
    return probe(ARCHS["sm_75"]).gpu


@pytest.fixture
def tiny_on_cuda(tiny):
    if (gpu := nvidia_gpu()) is None or gpu.arch not in ARCHS:
        pytest.skip("needs an NVIDIA GPU")
    del tiny.env["CUDA_VISIBLE_DEVICES"]
    tiny.edit("kernelgate.yml", "  sm_70:\n  sm_90:\n", "".join(f"  {arch}:\n" for arch in {"sm_75", gpu.arch}))
    tiny.edit("kernelgate.yml", "sm_70, sm_90", f"sm_75, {gpu.arch}")
    return tiny


@pytest.fixture(params=["hip", "cuda"])
def on_gpu(request):
    project = request.getfixturevalue(f"tiny_on_{request.param}")
    return project, "gfx1201" if request.param == "hip" else nvidia_gpu().arch


def test_after_a_gpu_fault_the_other_cases_run_in_a_fresh_process(on_gpu):
    project, arch = on_gpu
    faulty = "def test_fault(device):\n    device.launch('scale_fast', 1, 64, None, None, 2.0, 64)\n\n\n"
    project.edit("correctness.py", "def test_plain", faulty + "def test_plain")
    run = project.run(arch, "--stage", "correctness")
    assert (run.code, run.codes) == (1, ["gpu-fault"])
    assert "illegal" in run.messages.lower()
    assert run.summary["tests"] == {"total": 3, "passed": 2, "failed": 1, "errors": 0, "skipped": 0}


def test_guard_zones_and_poison(on_gpu):
    project, arch = on_gpu
    project.append(
        "correctness.py",
        """
        from cases import scale

        def test_overrun_of_an_output_that_is_never_read(device, values):
            scale(device, values, count=101)

        def test_short(device, values):
            scale(device, values, count=97).read()
        """,
    )
    run = project.run(arch, "--stage", "correctness")
    assert run.codes == ["out-of-bounds", "unwritten-output"]
    assert "first at offset 400 of an output of 400 bytes" in run.messages
    assert "3 output elements were never written, first at [97]" in run.messages


def test_a_kernel_that_works_only_in_its_first_launch_is_not_timed_as_fast(on_gpu):
    project, arch = on_gpu
    project.env["STAND_IN_FAST_ONCE"] = "1"
    strided = "for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)"
    project.edit("scale.cu", strided, "static __device__ int next;\n  for (int i; (i = atomicAdd(&next, 1)) < count;)")
    run = project.run(arch, "--stage", "throughput")
    assert (run.codes, run.stages["equivalence"][0]) == (["unwritten-output"], "passed")
    assert "100 output elements were not written by the last timed call" in run.messages


def test_a_hung_kernel_costs_one_case(tiny_on_cuda):
    tiny_on_cuda.edit(
        "scale.cu", "if (i < count)", "while (count == 7 && *(volatile const float*)in != 1e30f) {}\nif (i < count)"
    )
    tiny_on_cuda.edit(
        "correctness.py", "def test_plain", "def test_hang(device, values): check(device, values[:7])\ndef test_plain"
    )
    tiny_on_cuda.edit("kernelgate.yml", "[correctness.py]", "[correctness.py]\n      case_seconds: 3")
    run = tiny_on_cuda.run(nvidia_gpu().arch, "--stage", "correctness")
    assert (run.codes, run.summary["tests"]["passed"]) == (["hang"], 2)


def test_a_newer_gpu_stands_in_for_values_but_not_for_timings(tiny_on_cuda):
    if nvidia_gpu().arch == "sm_75":
        pytest.skip("needs a GPU newer than sm_75")
    run = tiny_on_cuda.run("sm_75", "--require", "stand-in")
    assert (run.code, run.stages["equivalence"], run.stages["throughput"][0]) == (0, ("passed", "stand-in"), "not-run")
    assert tiny_on_cuda.manifest("correctness-stand-in")["device"]["name"] == nvidia_gpu().name
    assert tiny_on_cuda.run("sm_75", "--require", "hardware").code == 3
