"""AMD GPUs. HIP's module API runs kernels, and Linux describes the cards even where ROCm is not installed.

This back end has met the real runtime library, but no GPU. Linux does not tell why a card is throttled.
"""

import ctypes
import os
import re
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from kernelgate.config.archs import Arch, Vendor
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Gpu, Kernel
from kernelgate.evidence.rows import Conditions
from kernelgate.executors import visibility
from kernelgate.executors.base import BaseBackend, Card, GpuFault, Launch, Node, Survey, card_of

_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"  # makes the runtime report another arch than the card's
_OLDEST_VERSION = 6  # hip-python calls functions that older runtimes lack
# Errors that no kernel can cause.
_MACHINE_ERRORS = {"hipErrorECCNotCorrectable", "hipErrorInsufficientDriver", "hipErrorNoDevice"}


@cache
def _runtime() -> Any:
    """The runtime that this process has loaded, or else PyTorch's own, which it may still load, or else ROCm's."""
    from hip import hip
    from rocm.bindings.util import paths

    if preferred := _loaded_runtimes() or _runtime_of_pytorch():
        usual = paths.get_library_path
        paths.get_library_path = lambda *_: preferred[0]  # hip-python has no option for it
        try:
            hip.has_symbol("hipInit")  # opens the library
        finally:
            paths.get_library_path = usual
    return hip


def _runtime_of_pytorch() -> list[bytes]:
    torch = PathFinder.find_spec("torch")
    return [*map(bytes, Path(torch.origin).parent.glob("lib/libamdhip64.so*"))] if torch and torch.origin else []


def _loaded_runtimes() -> list[bytes]:
    maps = Path("/proc/self/maps").read_bytes()
    return list(dict.fromkeys(re.findall(rb"(?m) (/.*/libamdhip64[-.][^/\n]*)$", maps)))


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
    number = _call("hipRuntimeGetVersion")
    version = f"{number // 10_000_000}.{number // 100_000 % 100}.{number % 100_000}"
    if number // 10_000_000 < _OLDEST_VERSION:
        return _none_found(arch, f"the HIP runtime is version {version}, and {_OLDEST_VERSION}.0 or newer is needed")
    return Survey(gpus=tuple(_describe(arch, index, f"HIP {version}") for index in range(count)))


def _none_found(arch: Arch, reason: str) -> Survey:
    # Many laptops have an AMD GPU and no ROCm. Only a GPU of this very arch makes that a fault.
    if not visibility.hides_all(Vendor.AMD) and arch.name in present_archs():
        raise MachineFault(f"a {arch.name} is present, but {reason}. {visibility.advice(Vendor.AMD)}")
    return Survey(absence=reason)


def _describe(wanted: Arch, index: int, driver: str) -> Gpu:
    """The arch is the one that Linux reports, since the runtime can be told to report another."""
    properties, identity = _call("hipGetDeviceProperties", index), _identity_of(index)
    name, claimed = _field_text(properties.name), _field_text(properties.gcnArchName).partition(":")[0]
    real = next((_arch(node) for _, node in _gpu_nodes() if _identity(node) == identity), None)
    if real is None and claimed == wanted.name and any(key.startswith(_OVERRIDE) for key in os.environ):
        raise MachineFault(f"{_OVERRIDE} is set, and Linux does not tell whether {name} is a {claimed}. Unset it.")
    if real == wanted.name != claimed:
        raise MachineFault(f"{name} is a {real}, but the HIP runtime takes it for a {claimed}. Unset {_OVERRIDE}.")
    name += f", posing as {claimed}" if real not in (None, claimed) else ""
    return Gpu(arch=real or claimed, name=name, driver=driver, index=index, identity=identity)


def _identity_of(index: int) -> str:
    address = _field_text(bytes(_call("hipDeviceGetPCIBusId", 32, index)))
    domain, bus, slot, function = (int(part, 16) for part in re.split("[:.]", address))
    return _identity({"domain": domain, "location_id": bus << 8 | slot << 3 | function})


def _field_text(field: bytes | str) -> str:
    return (field.decode(errors="replace") if isinstance(field, bytes) else field).partition("\0")[0]


class Backend(BaseBackend):
    def __init__(self, arch: Arch, gpu: Gpu) -> None:
        super().__init__(arch)
        self._images: list[bytes] = []  # the runtime may read a module's image long after it was loaded
        if len(loaded := _loaded_runtimes()) > 1:  # neither would know the other's streams, or wait for its work
            both = " and ".join(map(os.fsdecode, loaded))
            raise MachineFault(f"this process has two HIP runtimes, {both}.")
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
    return {_arch(properties) for _, properties in _gpu_nodes()}


def cards() -> list[Card]:
    """By PCI address. The partitions of a card count as one."""
    found: dict[str, list[tuple[Path, dict[str, int]]]] = {}
    for node, properties in _gpu_nodes():
        found.setdefault(card_of(_identity(properties)), []).append((node, properties))
    return [_card(identity, parts) for identity, parts in sorted(found.items())]


def conditions(gpu: Gpu) -> Conditions:
    sensors = _device(gpu.identity) / "hwmon"
    core, memory = (next(map(_number, sensors.glob(f"*/freq{n}_input")), 0) // 10**6 or None for n in (1, 2))
    own = (node for node, properties in _gpu_nodes() if _identity(properties) == gpu.identity)
    return Conditions(core_mhz=core, memory_mhz=memory, processes=next(map(_processes, own), None))


def _identity(properties: dict[str, int]) -> str:
    """The PCI address. The partitions of an MI300 differ only in its last part, the function."""
    domain, place = properties.get("domain", 0), properties.get("location_id", 0)
    return f"PCI-{domain:04x}-{place >> 8:02x}-{place >> 3 & 31:02x}.{place & 7}".removesuffix(".0")


def _card(identity: str, parts: list[tuple[Path, dict[str, int]]]) -> Card:
    device, arch = _device(identity), _arch(parts[0][1])
    files = ["dev/kfd", *sorted(f"dev/dri/renderD{properties.get('drm_render_minor')}" for _, properties in parts)]
    missing = [file for file in files if not (ROOT / file).exists()]
    return Card(
        vendor=Vendor.AMD,
        identity=identity,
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


def _device(identity: str) -> Path:
    return ROOT / "sys/bus/pci/devices" / (card_of(identity).removeprefix("PCI-").replace("-", ":") + ".0")


def _processes(node: Path) -> int:
    """A process has a file for every GPU, and holds memory on those that it uses."""
    held = (ROOT / "sys/class/kfd/kfd/proc").glob(f"*/vram_{_number(node / 'gpu_id')}")
    return sum(_number(file) > 0 for file in held)


def _gpu_nodes() -> Iterator[tuple[Path, dict[str, int]]]:
    for node in (ROOT / "sys/class/kfd/kfd/topology/nodes").glob("*"):
        pairs = (line.partition(" ") for line in _text(node / "properties").splitlines())
        properties = {key: int(value) for key, _, value in pairs if value.isdecimal()}
        if properties.get("gfx_target_version"):  # a CPU is a node too
            yield node, properties


def _number(file: Path) -> int:
    return int(text) if (text := _text(file)).isdecimal() else 0


def _text(file: Path) -> str:
    try:
        return file.read_text().strip()
    except OSError:  # a container is denied the GPUs that are not its own, and a process can end
        return ""
