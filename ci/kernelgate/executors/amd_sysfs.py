"""What Linux tells about AMD GPUs with no ROCm installed. It does not tell why one is throttled."""

from collections.abc import Iterator
from pathlib import Path

from kernelgate.config.archs import Vendor
from kernelgate.evidence.manifest import Gpu
from kernelgate.evidence.rows import Conditions
from kernelgate.executors.base import Card, Node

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
