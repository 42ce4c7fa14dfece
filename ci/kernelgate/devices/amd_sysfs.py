"""What Linux tells about AMD GPUs with no ROCm installed. It does not tell why one is throttled."""

from collections.abc import Iterator
from pathlib import Path

from kernelgate.evidence.manifest import Gpu
from kernelgate.evidence.rows import Conditions

ROOT = Path("/")


def present_archs() -> set[str]:
    if not (ROOT / "dev/kfd").exists():
        return set()
    versions = (properties.get("gfx_target_version", 0) for _, properties in _nodes())
    return {f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" for version in versions}


def conditions(gpu: Gpu) -> Conditions:
    domain, bus, slot = (int(part, 16) for part in gpu.identity.split("-")[1:])
    sensors = ROOT / f"sys/bus/pci/devices/{domain:04x}:{bus:02x}:{slot:02x}.0/hwmon"
    core, memory = (next(map(_number, sensors.glob(f"*/freq{n}_input")), 0) // 10**6 or None for n in (1, 2))
    processes = None
    for node, properties in _nodes():
        if (properties.get("domain"), properties.get("location_id")) == (domain, bus << 8 | slot << 3):
            # A process has a file for every GPU, and holds memory on those that it uses.
            held = (ROOT / "sys/class/kfd/kfd/proc").glob(f"*/vram_{_number(node / 'gpu_id')}")
            processes = sum(_number(file) > 0 for file in held)
    return Conditions(core_mhz=core, memory_mhz=memory, processes=processes)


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
