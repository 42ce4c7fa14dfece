import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from kernelgate.config.archs import ARCHS
from kernelgate.errors import MachineFault
from kernelgate.evidence.cell import Level
from kernelgate.evidence.manifest import Gpu
from kernelgate.executors import cuda, machine
from kernelgate.executors.base import GpuFault, Survey
from kernelgate.executors.machine import Executor, choose_executor


def gpu(arch, index=0):
    return Gpu(arch=arch, name=f"card {index}", driver="1", index=index, identity=f"test-{index}")


@pytest.mark.parametrize(
    ("wanted", "present", "chosen"),
    [
        ("sm_75", ["sm_90", "sm_75"], 1),
        ("sm_70", ["sm_90"], 0),
        ("sm_89", ["sm_120"], 0),
        ("sm_89", ["sm_86"], None),
        ("sm_90", ["sm_120"], None),  # sm_90a runs nowhere else
        ("gfx942", ["gfx950"], None),
    ],
)
def test_the_arch_itself_is_preferred_and_only_newer_nvidia_gpus_stand_in(wanted, present, chosen):
    gpus = tuple(gpu(arch, index) for index, arch in enumerate(present))
    assert choose_executor(ARCHS[wanted], Survey(gpus=gpus)).gpu == (None if chosen is None else gpus[chosen])


@pytest.fixture
def driver_says(monkeypatch, tmp_path):
    monkeypatch.setattr(cuda, "_DEVICE_FILES", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def answer(status):
        monkeypatch.setattr(cuda, "_driver", lambda: SimpleNamespace(cuInit=lambda _: [SimpleNamespace(name=status)]))
        return cuda.survey(ARCHS["sm_90"])

    return answer


def test_no_nvidia_gpu_is_no_fault_unless_its_device_file_is_there(driver_says, tmp_path):
    assert driver_says("CUDA_ERROR_NO_DEVICE").gpus == ()
    (tmp_path / "nvidia0").touch()
    with pytest.raises(MachineFault, match="nvidia0 exists, but the NVIDIA driver finds no GPU"):
        driver_says("CUDA_ERROR_NO_DEVICE")


def test_a_driver_that_cannot_start_is_not_taken_for_an_absent_one(driver_says):
    with pytest.raises(GpuFault, match="CUDA_ERROR_UNKNOWN"):
        driver_says("CUDA_ERROR_UNKNOWN")


def test_one_holder_a_gpu(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "LOCK_FOLDER", tmp_path / "locks")
    events, waiting = [], threading.Event()

    def second():
        with Executor(Level.HARDWARE, (gpu("sm_90"),)).locked(120, lambda _: waiting.set()):
            events.append("second")

    thread = threading.Thread(target=second)
    with Executor(Level.HARDWARE, (gpu("sm_90"),)).locked(120, events.append):
        with Executor(Level.HARDWARE, (gpu("sm_90", index=1),)).locked(0, events.append):
            events.append("another card")
        thread.start()
        assert waiting.wait(120)
        events.append("first")
    thread.join()
    assert events == ["another card", "first", "second"]


def test_a_gpu_that_is_never_released_is_a_machine_fault(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "LOCK_FOLDER", tmp_path / "locks")
    with Executor(Level.HARDWARE, (gpu("sm_90"),)).locked(1, print), ThreadPoolExecutor() as pool:
        attempt = pool.submit(Executor(Level.HARDWARE, (gpu("sm_90"),)).locked(0.01, print).__enter__)
        with pytest.raises(MachineFault, match="another run has held card 0"):
            attempt.result()
