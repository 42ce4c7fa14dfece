"""What NVIDIA's management library tells: the cards, their clocks, throttling and processes."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from kernelgate.config.archs import Vendor
from kernelgate.evidence.manifest import Gpu
from kernelgate.evidence.rows import Conditions
from kernelgate.executors.base import Card

_DEVICE_FILES = Path("/dev")
_THROTTLES = {0x4: "the power cap", 0x8: "a hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "a power brake"}


def conditions(gpu: Gpu) -> Conditions:
    nvml = _library()
    if nvml is None:
        return Conditions()

    def ask(question: Callable[..., Any], *arguments: int) -> Any:
        try:
            return question(nvml.nvmlDeviceGetHandleByUUID(gpu.identity), *arguments)
        except nvml.NVMLError:  # not every card or container answers every question
            return None

    reasons = ask(nvml.nvmlDeviceGetCurrentClocksThrottleReasons) or 0
    processes = ask(nvml.nvmlDeviceGetComputeRunningProcesses)
    return Conditions(
        core_mhz=ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_SM),
        memory_mhz=ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_MEM),
        throttled_by=tuple(dict.fromkeys(cause for bit, cause in _THROTTLES.items() if reasons & bit)),
        processes=None if processes is None else len(processes),
    )


def cards() -> list[Card]:
    """In the order of nvidia-smi."""
    nvml = _library()
    if nvml is None:
        fault = 'the NVIDIA driver does not answer, or nvidia-ml-py is not installed (kernelgate\'s extra "nvidia")'
        files = sorted(_DEVICE_FILES.glob("nvidia[0-9]*"))
        return [Card(vendor=Vendor.NVIDIA, identity=file.name, fault=fault) for file in files]
    return [_card(nvml, index) for index in range(nvml.nvmlDeviceGetCount())]


def _card(nvml: Any, index: int) -> Card:
    identity, used_bytes, processes = f"nvidia{index}", 0, 0
    try:
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
        identity = nvml.nvmlDeviceGetUUID(handle)
        name, (major, minor) = nvml.nvmlDeviceGetName(handle), nvml.nvmlDeviceGetCudaComputeCapability(handle)
    except nvml.NVMLError as error:
        return Card(vendor=Vendor.NVIDIA, identity=identity, fault=f"the NVIDIA driver says: {error}")
    with suppress(nvml.NVMLError):
        used_bytes = nvml.nvmlDeviceGetMemoryInfo(handle, nvml.nvmlMemory_v2).used  # without the driver's own share
    with suppress(nvml.NVMLError):
        processes = len(nvml.nvmlDeviceGetComputeRunningProcesses(handle))
    arch = f"sm_{major}{minor}"
    return Card(
        vendor=Vendor.NVIDIA, identity=identity, arch=arch, name=name, used_bytes=used_bytes, processes=processes
    )


@cache
def _library() -> Any:
    try:
        import pynvml
    except ImportError:
        return None
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml
