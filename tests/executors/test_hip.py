"""The HIP back end: through hip-python to the real runtime with no GPU, and to a stand-in for the rest."""

import ctypes.util
import json
import shutil
from pathlib import Path

import pytest

from kernelgate.config.archs import ARCHS, Vendor
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.manifest import Gpu, Kernel
from kernelgate.executors import hip, open_backend, visibility
from kernelgate.executors.base import Launch
from tests.projects import Folder


def test_the_real_runtime_finds_no_gpu_and_the_simulator_takes_over(tiny, needs):
    needs(ctypes.util.find_library("amdhip64"), "a HIP runtime, such as Debian's libamdhip64-dev")
    if Path("/dev/kfd").exists():
        pytest.skip("this machine has an AMD GPU")
    tiny.env |= {"HIP_VISIBLE_DEVICES": None, "CUDA_VISIBLE_DEVICES": None}
    run = tiny.run("gfx1201")
    assert run.code == 0
    assert run.stages["correctness"] == ("passed", "simulated")
    assert "the HIP runtime finds no GPU" in tiny.manifest("throughput-not-run")["not_measured"][0]


@pytest.mark.parametrize("call", ["hipGetDeviceCount", "hipSetDevice", "hipMemcpyDtoH"])
def test_a_broken_gpu_is_a_machine_fault_and_is_not_simulated(tiny_on_hip, call):
    tiny_on_hip.env["STAND_IN_FAILS"] = call
    run = tiny_on_hip.run("gfx1201", "--stage", "correctness")
    assert (run.code, run.stages["correctness"][0]) == (3, "machine-fault")
    assert call in run.messages


@pytest.mark.parametrize(
    ("present", "hidden", "is_fault"), [(120001, None, True), (120001, "", False), (90012, None, False)]
)
def test_a_gpu_of_the_arch_with_no_runtime_is_a_fault(tmp_path, monkeypatch, present, hidden, is_fault):
    def no_library():
        raise RuntimeError("failed to dlopen")

    machine = Folder(tmp_path)
    machine.write("dev/kfd", "")
    machine.write("sys/class/kfd/kfd/topology/nodes/1/properties", f"simd_count 128\ngfx_target_version {present}\n")
    monkeypatch.setattr(hip, "ROOT", tmp_path)
    monkeypatch.setattr(hip, "_runtime", no_library)
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0" if hidden is None else hidden)
    if is_fault:
        with pytest.raises(MachineFault, match="a gfx1201 is present, but there is no HIP runtime"):
            hip.survey(ARCHS["gfx1201"])
    else:
        assert hip.survey(ARCHS["gfx1201"]).gpus == ()


SURVEYS = """
import json, os, sys
from pathlib import Path
from kernelgate.config.archs import ARCHS
from kernelgate.errors import MachineFault
from kernelgate.executors import hip

for arch, root, variables in json.loads(sys.argv[1]):
    hip.ROOT = Path(root)
    os.environ.update(variables)
    try:
        survey = hip.survey(ARCHS[arch])
        print(survey.absence or [(gpu.arch, gpu.name) for gpu in survey.gpus])
    except MachineFault as fault:
        print(fault)
"""


def test_an_arch_that_the_runtime_only_claims_and_a_runtime_that_is_too_old(tiny_on_hip, tmp_path):
    """The stand-in claims gfx1201."""
    properties = f"gfx_target_version 120000\ndomain {tiny_on_hip.env['STAND_IN_PCI_DOMAIN']}\nlocation_id 0\n"
    Folder(linux := tmp_path / "linux").write("sys/class/kfd/kfd/topology/nodes/1/properties", properties)
    Folder(linux).write("dev/kfd", "")
    asked = [
        ("gfx1201", str(linux), {"HSA_OVERRIDE_GFX_VERSION": "12.0.1"}),
        ("gfx1200", str(linux), {}),
        ("gfx1201", str(tmp_path), {}),
        ("gfx1200", str(linux), {"STAND_IN_VERSION": "50731921"}),
    ]
    posing, own, unknown, old = tiny_on_hip.python("-c", SURVEYS, json.dumps(asked)).stdout.splitlines()
    assert posing == "[('gfx1200', 'Stand-in Radeon, posing as gfx1201')]"
    assert own.endswith("is a gfx1200, but the HIP runtime takes it for a gfx1201. Unset HSA_OVERRIDE_GFX_VERSION.")
    assert "Linux does not tell whether Stand-in Radeon is a gfx1201" in unknown
    assert "a gfx1200 is present, but the HIP runtime is version 5.7.31921, and 6.0 or newer is needed" in old


LOADED_FIRST = """
import ctypes, sys
from kernelgate.config.archs import ARCHS
from kernelgate.executors import hip

ctypes.CDLL(sys.argv[1])
hip.Backend(arch := ARCHS["gfx1201"], gpu := hip.survey(arch).gpus[0])
print(*map(bytes.decode, hip._loaded_runtimes()))
ctypes.CDLL(sys.argv[2])
hip.Backend(arch, gpu)
"""


@pytest.mark.parametrize("is_loaded", [True, False])
def test_pytorchs_own_runtime_is_the_one_that_is_used(tiny_on_hip, is_loaded):
    of_rocm = Path(tiny_on_hip.env["ROCM_PATH"], "lib/libamdhip64.so")
    package = "elsewhere" if is_loaded else "torch"
    for name in ("__init__.py", "lib/libamdhip64.so"):
        tiny_on_hip.write(f"{package}/{name}", "")
    of_pytorch = shutil.copy(of_rocm, tiny_on_hip.root / package / "lib")
    run = tiny_on_hip.python("-c", LOADED_FIRST, of_pytorch if is_loaded else "libc.so.6", of_rocm)
    assert run.stdout == f"{of_pytorch}\n"
    assert "this process has two HIP runtimes" in run.stderr


@pytest.mark.parametrize(
    ("variables", "second", "hides_all"),
    [
        ({}, "1", False),
        ({"CUDA_VISIBLE_DEVICES": "3,3, 5"}, "5", False),
        ({"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "2,GPU-ab"}, "GPU-ab", False),
        ({"ROCR_VISIBLE_DEVICES": "4,6"}, "1", False),
        ({"CUDA_VISIBLE_DEVICES": ""}, "1", True),
        ({"HIP_VISIBLE_DEVICES": "0,1", "ROCR_VISIBLE_DEVICES": ""}, "1", True),
    ],
)
def test_which_variable_chooses_the_gpus(monkeypatch, variables, second, hides_all):
    monkeypatch.setattr(visibility.os, "environ", variables)
    gpu = Gpu(arch="gfx942", name="", driver="", index=1, identity="")
    assert visibility.showing_only(Vendor.AMD, [gpu]) == {"HIP_VISIBLE_DEVICES": second, "CUDA_VISIBLE_DEVICES": second}
    assert (visibility.hides_all(Vendor.AMD), visibility.is_limited(Vendor.AMD)) == (hides_all, bool(variables))


def test_a_grid_of_more_threads_than_hip_can_count_is_refused_on_the_simulator_too():
    kernel = Kernel(name="k", symbol="k", shared_bytes=0, max_threads=256, parameter_bytes=())
    launch = Launch(kernel, (1 << 24, 1, 1), (256, 1, 1), 0, [])
    with (nvidia := open_backend(ARCHS["sm_90"], None)).holding_launches():
        nvidia.launch(launch)
    with pytest.raises(GateError, match="4294967296 threads along x, and HIP allows 4294967295"):
        open_backend(ARCHS["gfx942"], None).launch(launch)


def test_the_partitions_that_cuda_visible_devices_names_are_locked_and_do_the_work(wrapped, junit, tiny_on_hip):
    wrapped.env = tiny_on_hip.env | {"STAND_IN_GPUS": "4", "STAND_IN_PARTITIONS": "1", "CUDA_VISIBLE_DEVICES": "3,1,0"}
    command = f"{junit('a')}; echo $HIP_VISIBLE_DEVICES $CUDA_VISIBLE_DEVICES > .visible"
    run = wrapped.declare("gfx1201", gpus=2, correctness={"command": command, "stage_seconds": 60}).run("gfx1201")
    assert (run.code, wrapped.read(".visible")) == (0, "3,1 3,1\n")
    assert wrapped.manifest("correctness-hardware")["device"]["identity"].endswith("-00-00.3")
