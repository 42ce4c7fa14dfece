from types import SimpleNamespace

import pytest

from kernelgate import executors
from kernelgate.config.archs import ARCHS
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Gpu
from kernelgate.evidence.rows import Conditions
from kernelgate.executors import cuda, hip, read_conditions
from tests.projects import Folder

GPU = Gpu(arch="any", name="the card", driver="", index=0, identity="PCI-0000-c3-00")


def test_amd_clocks_and_only_the_processes_that_hold_its_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(hip, "ROOT", tmp_path)
    assert read_conditions(ARCHS["gfx942"], GPU, own_processes=0) == Conditions()
    kfd = "sys/class/kfd/kfd"
    files = {
        "sys/bus/pci/devices/0000:c3:00.0/hwmon/hwmon4/freq1_input": "2100000000\n",
        f"{kfd}/topology/nodes/2/properties": f"gfx_target_version 90402\nlocation_id {0xC300}\ndomain 0\n",
        f"{kfd}/topology/nodes/3/properties": f"gfx_target_version 90402\nlocation_id {0xC301}\ndomain 0\n",
        f"{kfd}/topology/nodes/3/gpu_id": "78\n",
        f"{kfd}/proc/12/vram_78": "4096\n",
        f"{kfd}/topology/nodes/2/gpu_id": "77\n",
        f"{kfd}/proc/10/vram_77": "4096\n",
        f"{kfd}/proc/11/vram_77": "0\n",
        f"{kfd}/proc/11/vram_78": "4096\n",
    }
    for name, text in files.items():
        Folder(tmp_path).write(name, text)
    assert read_conditions(ARCHS["gfx942"], GPU, own_processes=1) == Conditions(core_mhz=2100, processes=1)
    partition = GPU.model_copy(update={"identity": f"{GPU.identity}.1"})
    assert hip.conditions(partition) == Conditions(core_mhz=2100, processes=2)


def test_a_process_that_has_ended_may_be_listed_for_a_while_but_not_after_a_timing(monkeypatch):
    clock = []
    monkeypatch.setattr(executors, "time", SimpleNamespace(sleep=clock.append, monotonic=lambda: sum(clock)))
    monkeypatch.setattr(hip, "conditions", lambda _: Conditions(processes=2 if sum(clock) < 3 else 1))
    with pytest.raises(MachineFault, match="the card is shared with 1 other process"):
        read_conditions(ARCHS["gfx942"], GPU, own_processes=1, is_after_timing=True)
    assert read_conditions(ARCHS["gfx942"], GPU, own_processes=1) == Conditions(processes=1)
    with pytest.raises(MachineFault, match="the card is shared with 1 other process"):
        read_conditions(ARCHS["gfx942"], GPU, own_processes=0)


@pytest.mark.parametrize(
    "reasons",
    [
        {"nvmlDeviceGetCurrentClocksEventReasons": lambda _: 0x1 | 0x4},
        {"nvmlDeviceGetCurrentClocksEventReasons": {}.pop, "nvmlDeviceGetCurrentClocksThrottleReasons": lambda _: 0x4},
    ],
    ids=["CUDA 14", "an old driver"],
)
def test_nvidia_throttling_and_a_question_that_the_card_does_not_answer(monkeypatch, reasons):
    library = SimpleNamespace(
        NVMLError=KeyError,
        NVML_CLOCK_SM=1,
        NVML_CLOCK_MEM=2,
        nvmlDeviceGetHandleByUUID=str,
        nvmlDeviceGetClockInfo=lambda _, clock: {1: 1980}[clock],
        **reasons,
        nvmlDeviceGetComputeRunningProcesses=lambda _: ["ours", "a stranger"],
    )
    monkeypatch.setattr(cuda, "_library", lambda: library)
    assert cuda.conditions(GPU) == Conditions(core_mhz=1980, throttled_by=["the power cap"], processes=2)
    with pytest.raises(MachineFault, match="shared"):
        read_conditions(ARCHS["sm_90"], GPU, own_processes=1, is_after_timing=True)
