"""Executors run kernels. A GPU vendor is a module with `survey`, `cards`, `conditions` and `Backend`."""

from types import ModuleType

from kernelgate.config.archs import Arch, Vendor
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Gpu
from kernelgate.evidence.rows import Conditions
from kernelgate.executors import cuda, hip, simulator
from kernelgate.executors.base import BaseBackend

VENDORS: dict[Vendor, ModuleType] = {Vendor.AMD: hip, Vendor.NVIDIA: cuda}


def open_backend(arch: Arch, gpu: Gpu | None) -> BaseBackend:
    """The back end for `gpu`, or the simulator where there is none."""
    backend: BaseBackend = VENDORS[arch.vendor].Backend(arch, gpu) if gpu else simulator.Backend(arch)
    return backend


def read_conditions(arch: Arch, gpu: Gpu, *, own_processes: int) -> Conditions:
    """Processes are counted, not named, because a container sees the host's process ids."""
    found: Conditions = VENDORS[arch.vendor].conditions(gpu)
    if (strangers := (found.processes or 0) - own_processes) > 0:
        raise MachineFault(f"{gpu.name} is shared with {strangers} other process(es), so its times would mean nothing.")
    return found
