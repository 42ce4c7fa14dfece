"""AMD GPUs, through HIP's module API. This back end has met the real runtime library, but no GPU."""

import ctypes
import os
from pathlib import Path
from typing import Any

from kernelgate.config.archs import Arch
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Gpu, Kernel
from kernelgate.executors import amd_sysfs
from kernelgate.executors.base import BaseBackend, GpuFault, Launch, Survey

HIDING_VARIABLE = "HIP_VISIBLE_DEVICES"
conditions = amd_sysfs.conditions
# Errors that no kernel can cause.
_MACHINE_ERRORS = {"hipErrorECCNotCorrectable", "hipErrorInsufficientDriver", "hipErrorNoDevice"}


def _runtime() -> Any:
    from hip import hip

    return hip


def _call(name: str, *arguments: object) -> Any:
    status, *results = getattr(_runtime(), name)(*arguments)
    if status.name in _MACHINE_ERRORS:
        raise MachineFault(f"{name} failed with {status.name}.")
    if status != 0:
        raise GpuFault(name, status.name)
    return results[0] if results else None


def survey(arch: Arch) -> Survey:
    try:
        # With no GPU, only this call gives the same answer in every version.
        status, count = _runtime().hipGetDeviceCount()
    except ImportError:
        return _none_found(arch, 'hip-python is not installed (kernelgate\'s extra "amd")')
    except RuntimeError:
        return _none_found(arch, "there is no HIP runtime (libamdhip64.so)")
    if status.name == "hipErrorNoDevice":
        return _none_found(arch, "the HIP runtime finds no GPU")
    if status != 0:
        raise GpuFault("hipGetDeviceCount", status.name)
    return Survey(gpus=tuple(_describe(index) for index in range(count)))


def _none_found(arch: Arch, reason: str) -> Survey:
    # Many laptops have an AMD GPU and no ROCm. Only a GPU of this very arch makes that a fault.
    hidden = os.environ.get(HIDING_VARIABLE) == ""
    if not hidden and arch.name in amd_sysfs.present_archs():
        raise MachineFault(
            f"a {arch.name} is present, but {reason}. Mend that, or set {HIDING_VARIABLE}=-1 to simulate."
        )
    return Survey(absence=reason)


def _describe(index: int) -> Gpu:
    properties, version = _call("hipGetDeviceProperties", index), _call("hipRuntimeGetVersion")
    return Gpu(
        arch=_text(properties.gcnArchName).partition(":")[0],
        name=_text(properties.name),
        driver=f"HIP {version // 10_000_000}.{version // 100_000 % 100}.{version % 100_000}",
        index=index,
        identity=f"PCI-{properties.pciDomainID:04x}-{properties.pciBusID:02x}-{properties.pciDeviceID:02x}",
    )


def _text(field: bytes | str) -> str:
    return (field.decode(errors="replace") if isinstance(field, bytes) else field).partition("\0")[0]


class Backend(BaseBackend):
    def __init__(self, arch: Arch, gpu: Gpu) -> None:
        super().__init__(arch)
        self._images: list[bytes] = []  # the runtime may read a module's image long after it was loaded
        try:
            _call("hipSetDevice", gpu.index)
            self.synchronize()
        except GpuFault as fault:
            raise MachineFault(f"{gpu.name} cannot be opened: {fault}") from None

    def allocate(self, size: int) -> int:
        return int(_call("hipMalloc", size))

    def free(self, address: int) -> None:
        _call("hipFree", address)

    def write(self, address: int, host: int, size: int) -> None:
        _call("hipMemcpyHtoD", address, host, size)

    def read(self, address: int, host: int, size: int) -> None:
        _call("hipMemcpyDtoH", host, address, size)

    def fill(self, address: int, byte: int, size: int) -> None:
        _call("hipMemsetD8Async", address, byte, size, self.stream)

    def synchronize(self) -> None:
        _call("hipDeviceSynchronize")

    def record_event(self) -> Any:
        event = _call("hipEventCreate")
        _call("hipEventRecord", event, self.stream)
        return event

    def has_happened(self, event: Any) -> bool:
        [status] = _runtime().hipEventQuery(event)
        return bool(status == 0)

    def seconds_between(self, start: Any, stop: Any) -> float:
        _call("hipEventSynchronize", stop)
        milliseconds: float = _call("hipEventElapsedTime", start, stop)
        _call("hipEventDestroy", start)
        _call("hipEventDestroy", stop)
        return milliseconds / 1e3

    def _load_module(self, path: Path) -> Any:
        self._images.append(path.read_bytes())
        return _call("hipModuleLoadData", self._images[-1])

    def _function(self, module: Any, kernel: Kernel) -> Any:
        return _call("hipModuleGetFunction", module, kernel.symbol.encode())

    def _launch(self, function: Any, launch: Launch) -> None:
        table = ctypes.c_void_p(launch.argument_table)
        _call(
            "hipModuleLaunchKernel",
            function,
            *launch.grid,
            *launch.block,
            launch.shared_bytes,
            self.stream,
            table,
            None,
        )
