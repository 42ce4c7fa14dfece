"""NVIDIA GPUs. The driver API runs kernels, and the management library tells their clocks, throttling and processes."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from kernelgate.config.archs import Arch, Vendor
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Gpu, Kernel, Role
from kernelgate.evidence.rows import Conditions
from kernelgate.executors import visibility
from kernelgate.executors.base import BaseBackend, Card, GpuFault, Launch, Survey

_DEVICE_FILES = Path("/dev")
_DRIVER_VERSION_FILE = Path("/sys/module/nvidia/version")
# Errors that no kernel can cause.
_MACHINE_ERRORS = {
    "CUDA_ERROR_DEVICE_UNAVAILABLE",
    "CUDA_ERROR_ECC_UNCORRECTABLE",
    "CUDA_ERROR_JIT_COMPILER_NOT_FOUND",
    "CUDA_ERROR_NVLINK_UNCORRECTABLE",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
    "CUDA_ERROR_SYSTEM_NOT_READY",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
}


def _driver() -> Any:
    from cuda.bindings import driver

    return driver


def _call(name: str, *arguments: object) -> Any:
    status, *results = getattr(_driver(), name)(*arguments)
    if status.name in _MACHINE_ERRORS:
        raise MachineFault(f"{name} failed with {status.name}.")
    if status != 0:
        raise GpuFault(name, status.name)
    return results[0] if results else None


def survey(arch: Arch) -> Survey:
    try:
        [status] = _driver().cuInit(0)
    except ImportError:
        return _none_found('cuda-bindings is not installed (kernelgate\'s extra "nvidia")')
    except (RuntimeError, OSError):
        return _none_found("there is no NVIDIA driver")
    if status.name in ("CUDA_ERROR_NO_DEVICE", "CUDA_ERROR_STUB_LIBRARY"):
        return _none_found("the NVIDIA driver finds no GPU")
    if status != 0:
        raise GpuFault("cuInit", status.name)
    return Survey(gpus=tuple(_describe(index) for index in range(_call("cuDeviceGetCount"))))


def _none_found(reason: str) -> Survey:
    if not visibility.hides_all(Vendor.NVIDIA) and (present := next(_DEVICE_FILES.glob("nvidia[0-9]*"), None)):
        raise MachineFault(f"{present} exists, but {reason}. {visibility.advice(Vendor.NVIDIA)}")
    return Survey(absence=reason)


def _describe(index: int) -> Gpu:
    device, attributes = _call("cuDeviceGet", index), _driver().CUdevice_attribute
    major = _call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = _call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    api = _call("cuDriverGetVersion")
    module = f"{_DRIVER_VERSION_FILE.read_text().strip()}, " if _DRIVER_VERSION_FILE.exists() else ""
    return Gpu(
        arch=f"sm_{major}{minor}",
        name=_call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode(),
        driver=f"{module}CUDA {api // 1000}.{api % 1000 // 10}",
        index=index,
        identity=f"GPU-{uuid.UUID(bytes=bytes(_call('cuDeviceGetUuid', device).bytes))}",
    )


class Backend(BaseBackend):
    def __init__(self, arch: Arch, gpu: Gpu) -> None:
        super().__init__(arch)
        self.role = Role.MACHINE_CODE if gpu.arch == arch.name else Role.PTX
        try:
            _call("cuInit", 0)
            _call("cuCtxSetCurrent", _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", gpu.index)))
        except GpuFault as fault:
            raise MachineFault(f"{gpu.name} cannot be opened: {fault}") from None

    def allocate(self, size: int) -> int:
        return int(_call("cuMemAlloc", size))

    def free(self, address: int) -> None:
        _call("cuMemFree", address)

    def write(self, address: int, host: int, size: int) -> None:
        _call("cuMemcpyHtoD", address, host, size)

    def read(self, address: int, host: int, size: int) -> None:
        _call("cuMemcpyDtoH", host, address, size)

    def fill(self, address: int, byte: int, size: int) -> None:
        _call("cuMemsetD8Async", address, byte, size, self.stream)

    def synchronize(self) -> None:
        _call("cuCtxSynchronize")

    def record_event(self) -> Any:
        event = _call("cuEventCreate", 0)
        _call("cuEventRecord", event, self.stream)
        return event

    def has_happened(self, event: Any) -> bool:
        [status] = _driver().cuEventQuery(event)
        return bool(status == 0)

    def seconds_between(self, start: Any, stop: Any) -> float:
        _call("cuEventSynchronize", stop)
        milliseconds: float = _call("cuEventElapsedTime", start, stop)
        _call("cuEventDestroy", start)
        _call("cuEventDestroy", stop)
        return milliseconds / 1e3

    def _load_module(self, path: Path) -> Any:
        return _call("cuModuleLoadData", path.read_bytes() + b"\0")

    def _function(self, module: Any, kernel: Kernel) -> Any:
        function = _call("cuModuleGetFunction", module, kernel.symbol.encode())
        # More than 48 KiB has to be asked for. Each launch is also checked against the arch's own limit.
        device, driver = _call("cuCtxGetDevice"), _driver()
        most = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        allowed = _call("cuDeviceGetAttribute", most, device) - kernel.shared_bytes
        dynamic = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        _call("cuFuncSetAttribute", function, dynamic, allowed)
        return function

    def _launch(self, function: Any, launch: Launch) -> None:
        sizes = *launch.grid, *launch.block, launch.shared_bytes
        _call("cuLaunchKernel", function, *sizes, self.stream, launch.argument_table, 0)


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

    # Drivers before 535 know only the second name, and CUDA 14 only the first.
    names = "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"
    answers = (ask(getattr(nvml, name)) for name in names if hasattr(nvml, name))
    reasons = next((answer for answer in answers if answer is not None), 0)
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
    load = {"used_bytes": used_bytes, "processes": processes}
    return Card(vendor=Vendor.NVIDIA, identity=identity, arch=arch, name=name, **load)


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
