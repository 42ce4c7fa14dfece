"""AMD GPUs. HIP's module API runs kernels, and Linux describes the cards even where ROCm is not installed.

This back end has met the real runtime library, but no GPU. Linux does not tell why a card is throttled.
"""

import ctypes
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernelgate.config.archs import Arch, Vendor
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Gpu, Kernel
from kernelgate.evidence.rows import Conditions
from kernelgate.executors.base import BaseBackend, Card, GpuFault, Launch, Node, Survey

HIDING_VARIABLE = "HIP_VISIBLE_DEVICES"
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
    if not hidden and arch.name in present_archs():
        raise MachineFault(
            f"a {arch.name} is present, but {reason}. Mend that, or set {HIDING_VARIABLE}=-1 to simulate."
        )
    return Survey(absence=reason)


def _describe(index: int) -> Gpu:
    properties, version = _call("hipGetDeviceProperties", index), _call("hipRuntimeGetVersion")
    return Gpu(
        arch=_field_text(properties.gcnArchName).partition(":")[0],
        name=_field_text(properties.name),
        driver=f"HIP {version // 10_000_000}.{version // 100_000 % 100}.{version % 100_000}",
        index=index,
        identity=f"PCI-{properties.pciDomainID:04x}-{properties.pciBusID:02x}-{properties.pciDeviceID:02x}",
    )


def _field_text(field: bytes | str) -> str:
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
        sizes = *launch.grid, *launch.block, launch.shared_bytes
        _call("hipModuleLaunchKernel", function, *sizes, self.stream, table, None)


ROOT = Path("/")


def present_archs() -> set[str]:
    if not (ROOT / "dev/kfd").exists():
        return set()
    return {_arch(properties) for _, properties in _nodes()}


def cards() -> list[Card]:
    """By PCI address. The partitions of a card count as one."""
    found: dict[tuple[int, int], list[tuple[Path, dict[str, int]]]] = {}
    for node, properties in _nodes():
        if properties.get("gfx_target_version"):  # a CPU is a node too
            address = properties.get("domain", 0), properties.get("location_id", 0) >> 3
            found.setdefault(address, []).append((node, properties))
    return [_card(domain, place >> 5, place & 31, parts) for (domain, place), parts in sorted(found.items())]


def conditions(gpu: Gpu) -> Conditions:
    domain, bus, slot = (int(part, 16) for part in gpu.identity.split("-")[1:])
    sensors = _device(domain, bus, slot) / "hwmon"
    core, memory = (next(map(_number, sensors.glob(f"*/freq{n}_input")), 0) // 10**6 or None for n in (1, 2))
    processes = None
    for node, properties in _nodes():
        if (properties.get("domain"), properties.get("location_id")) == (domain, bus << 8 | slot << 3):
            processes = _processes(node)
    return Conditions(core_mhz=core, memory_mhz=memory, processes=processes)


def _card(domain: int, bus: int, slot: int, parts: list[tuple[Path, dict[str, int]]]) -> Card:
    device, arch = _device(domain, bus, slot), _arch(parts[0][1])
    files = ["dev/kfd", *sorted(f"dev/dri/renderD{properties.get('drm_render_minor')}" for _, properties in parts)]
    missing = [file for file in files if not (ROOT / file).exists()]
    return Card(
        vendor=Vendor.AMD,
        identity=f"PCI-{domain:04x}-{bus:02x}-{slot:02x}",
        arch=arch,
        name=_text(device / "product_name") or arch,
        nodes=() if missing else tuple(Node(path=f"/{file}", group=(ROOT / file).stat().st_gid) for file in files),
        used_bytes=_number(device / "mem_info_vram_used"),
        processes=sum(_processes(node) for node, _ in parts),
        fault=f"/{missing[0]} is missing" if missing else "",
    )


def _arch(properties: dict[str, int]) -> str:
    version = properties.get("gfx_target_version", 0)
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"


def _device(domain: int, bus: int, slot: int) -> Path:
    return ROOT / f"sys/bus/pci/devices/{domain:04x}:{bus:02x}:{slot:02x}.0"


def _processes(node: Path) -> int:
    """A process has a file for every GPU, and holds memory on those that it uses."""
    held = (ROOT / "sys/class/kfd/kfd/proc").glob(f"*/vram_{_number(node / 'gpu_id')}")
    return sum(_number(file) > 0 for file in held)


def _nodes() -> Iterator[tuple[Path, dict[str, int]]]:
    for node in (ROOT / "sys/class/kfd/kfd/topology/nodes").glob("*"):
        pairs = (line.partition(" ") for line in _text(node / "properties").splitlines())
        yield node, {key: int(value) for key, _, value in pairs if value.isdecimal()}


def _number(file: Path) -> int:
    return int(text) if (text := _text(file)).isdecimal() else 0


def _text(file: Path) -> str:
    try:
        return file.read_text().strip()
    except OSError:  # a container is denied the GPUs that are not its own, and a process can end
        return ""
