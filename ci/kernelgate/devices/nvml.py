"""Clocks, throttling and processes of an NVIDIA GPU."""

from collections.abc import Callable
from functools import cache
from typing import Any

from kernelgate.evidence.manifest import Gpu
from kernelgate.evidence.rows import Conditions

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
