"""The HIP back end: through hip-python to the real runtime with no GPU, and to a stand-in for the rest."""

import ctypes.util
from pathlib import Path

import pytest

from kernelgate.config.archs import ARCHS
from kernelgate.errors import MachineFault
from kernelgate.executors import hip
from tests.projects import Folder


def test_the_real_runtime_finds_no_gpu_and_the_simulator_takes_over(tiny, needs):
    needs(ctypes.util.find_library("amdhip64"), "a HIP runtime, such as Debian's libamdhip64-dev")
    if Path("/dev/kfd").exists():
        pytest.skip("this machine has an AMD GPU")
    tiny.env["HIP_VISIBLE_DEVICES"] = None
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
    monkeypatch.setenv(hip.HIDING_VARIABLE, "0" if hidden is None else hidden)
    if is_fault:
        with pytest.raises(MachineFault, match="a gfx1201 is present, but there is no HIP runtime"):
            hip.survey(ARCHS["gfx1201"])
    else:
        assert hip.survey(ARCHS["gfx1201"]).gpus == ()
